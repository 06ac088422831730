// How the portable backend holds a checkpoint, and the memory that takes. Planning needs this
// before LibTorch is opened.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "decodelab/model/checkpoint.h"

namespace decodelab {

// The memory for what goes into a module and comes out of it in one pass. Batches are cut to fit in
// it, but a batch of one long sequence may take more.
constexpr int64_t kPassBytes = 192 << 20;
// A pass holds the past this many times: gathered, split by layer, and extended by the module.
constexpr int64_t kCopiesOfPast = 3;
// The most elements of a 16-bit matrix that are held as float32 at one time.
constexpr int64_t kWidenedAtOnce = 1 << 20;

// The matrices that play one part, such as `qkv`, in each layer. They are held as one tensor.
using MatrixStack = std::vector<const StoredLinear*>;

// The stacks by name. That of `gate` is empty if the MLP has none.
std::map<std::string, MatrixStack> LayerMatrices(const StoredWeights& weights);
// The type of all the matrices, or float32 if they differ.
NumberType CommonType(const MatrixStack& stack);

ModelInfo PortableInfo(const Checkpoint& checkpoint);
// Adds what it takes to run any TorchScript module, beside its weights. Each position keeps
// `cache_bytes` of keys and values, and a hidden vector or logits of `head_floats`.
void AddScriptMemory(int64_t cache_bytes, int64_t head_floats, ModelInfo& info);

}  // namespace decodelab
