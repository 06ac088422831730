// How the portable backend holds a model, and the memory that takes. Planning needs this before
// any weights are loaded.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "decodelab/model/architecture.h"
#include "decodelab/model/backends/run_passes.h"
#include "decodelab/model/backends/tree_passes.h"
#include "decodelab/model/model.h"
#include "decodelab/model/stored_weights.h"

namespace decodelab {

// A pass of a TorchScript file holds the past this many times: gathered, split by layer, and
// extended by the module.
constexpr int64_t kCopiesOfPast = 3;

// The most elements of a 16-bit matrix that are held as float32 at one time. A CPU's number fits
// in its cache, and a GPU needs more to stay busy.
constexpr int64_t WidenedAtOnce(bool on_gpu) { return on_gpu ? 1 << 25 : 1 << 20; }
// The most elements of a stored matrix that one thread holds while it loads.
constexpr size_t kLoadedAtOnce = 1 << 19;

constexpr int64_t kLeastPassBytes = 192 << 20;

// The cache keeps the final hidden vectors of this many of the latest batches.
constexpr size_t kRecentBatches = 16;

// The matrices that play one part, such as `qkv`, in each layer. They are held in one type.
using MatrixStack = std::vector<StoredLinear>;

// The stacks by name. If the MLP has a gate, its outputs come first in `up`.
std::map<std::string, MatrixStack> LayerMatrices(const StoredWeights& weights);
// The type in which a stack is held: bfloat16 with Precision::kBfloat16; otherwise the stored type
// of its matrices, or float32 if their types differ.
NumberType HeldType(const MatrixStack& stack, Precision precision);

// The heads of attention, as the cache holds them.
struct HeadShape {
  int64_t heads;
  int64_t kv_heads;
  int64_t size;  // Padded with zeros to what every kernel takes.
};

HeadShape HeadShapeOf(const Architecture& architecture);
// For attention that works in numbers of this size.
RunCost RunCostOf(const HeadShape& shape, int64_t number_bytes);
GatheringCost GatheringCostOf(const HeadShape& shape);

// These two fill in the memory of `info`. If it has a `gpu`, the model is to run there.
void SetPortableMemory(const Architecture& architecture, const StoredWeights& weights,
                       Precision precision, NumberType kv_type, ModelInfo& info);
// For a TorchScript file. Each position keeps `cache_bytes` of keys and values, and a hidden vector
// or logits of `head_floats`.
void SetScriptMemory(int64_t weight_bytes, int64_t cache_bytes, int64_t head_floats,
                     ModelInfo& info);

}  // namespace decodelab
