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

// These fill in the memory of `info`. If it has a `gpu`, the model is to run there.
void SetPortableMemory(const Architecture& architecture, const StoredWeights& weights,
                       Precision precision, NumberType kv_type, ModelInfo& info);
// For another's model on our attention. `needs` has its keys and values as the pools hold them.
void SetTreeMemory(const MemoryCost& needs, const HeadShape& widest, int64_t number_bytes,
                   ModelInfo& info);
// For a model that runs by sequences. Each has a cache of `state_bytes`, and of
// needs.position_bytes for each position.
void SetSequenceMemory(MemoryCost needs, int64_t state_bytes, SequenceTraits traits,
                       ModelInfo& info);

}  // namespace decodelab
