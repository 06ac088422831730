#include "decodelab/model/backends/portable_layout.h"

#include <set>

namespace decodelab {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// While one worker's batch is on the GPU, the others choose tokens and plan their next ones.
constexpr int kGpuWorkers = 4;

// The weights as they are held: in the types of their stacks, and with zeros for missing biases.
int64_t HeldBytes(const StoredWeights& weights, Precision precision) {
  std::map<std::string, MatrixStack> stacks = LayerMatrices(weights);
  stacks["embedding"] = {&weights.embedding};
  if (weights.head) stacks["head"] = {&*weights.head};
  size_t bytes = weights.Bytes() - weights.MatrixBytes();
  for (const auto& [name, stack] : stacks) {
    const size_t element_bytes = BytesOf(HeldType(stack, precision));
    for (const StoredLinear* matrix : stack) {
      bytes += matrix->outputs() * (matrix->inputs * element_bytes + sizeof(float));
    }
  }
  return static_cast<int64_t>(bytes);
}

// Charges `needs` to the memory in which the model runs, and LibTorch itself to the host's.
void ChargeModel(const MemoryCost& needs, ModelInfo& info) {
  constexpr int64_t kLibraryBytes = 256 << 20;
  constexpr int64_t kGpuLibraryBytes = 1536 << 20;
  constexpr int64_t kGpuWorkspaceBytes = 33 << 20;  // cuBLAS has one for each thread.
  constexpr size_t kGpuFullBatch = 512;
  info.pass_bytes = 192 << 20;
  info.most_runners = 1;  // LibTorch has threads of its own, so workers would compete.
  if (info.gpu) {
    info.gpu->cost = needs;
    info.gpu->cost.fixed_bytes += kGpuWorkers * kGpuWorkspaceBytes;
    info.cost = {.fixed_bytes = kGpuLibraryBytes};
    info.full_batch = kGpuFullBatch;
  } else {
    info.cost = needs;
    info.cost.fixed_bytes += kLibraryBytes;
  }
}

}  // namespace

std::map<std::string, MatrixStack> LayerMatrices(const StoredWeights& weights) {
  std::map<std::string, MatrixStack> stacks{{"gate", {}}};
  for (const StoredLayer& layer : weights.layers) {
    stacks["qkv"].push_back(&layer.qkv);
    stacks["attention_out"].push_back(&layer.attention_out);
    if (layer.gate) stacks["gate"].push_back(&*layer.gate);
    stacks["up"].push_back(&layer.up);
    stacks["down"].push_back(&layer.down);
  }
  return stacks;
}

NumberType HeldType(const MatrixStack& stack, Precision precision) {
  if (precision == Precision::kBfloat16) return NumberType::kBfloat16;
  for (const StoredLinear* matrix : stack) {
    if (matrix->type() != stack[0]->type()) return NumberType::kFloat32;
  }
  return stack.empty() ? NumberType::kFloat32 : stack[0]->type();
}

// A key takes three times its size, since it is gathered with its value and may be widened. Each
// size of window has a mask, with a row for each head that shares a key, and one more mask's worth
// of memory is needed while they are made.
AttentionCost AttentionCostOf(const Architecture& architecture) {
  constexpr size_t kIndexBytes = 64;
  std::set<size_t> windows;
  for (const LayerAttention& layer : architecture.layers) windows.insert(layer.window);
  const size_t masks = (windows.size() + 1) * (architecture.heads / architecture.kv_heads);
  return {
      .key_bytes = static_cast<int64_t>(3 * architecture.key_width() * sizeof(float) + kIndexBytes),
      .pair_bytes = static_cast<int64_t>(masks * sizeof(float))};
}

void SetPortableMemory(const Architecture& architecture, const StoredWeights& weights,
                       Precision precision, NumberType kv_type, ModelInfo& info) {
  const Architecture& a = architecture;
  const auto layer_bytes = static_cast<int64_t>(2 * a.key_width() * BytesOf(kv_type));
  const auto hidden_bytes = static_cast<int64_t>(a.width) * kFloatBytes;
  // Each operator makes a new tensor, and the queries are padded to whole groups.
  const auto row_floats = static_cast<int64_t>(6 * a.width + 12 * a.qkv_width() + 5 * a.inner);
  const int64_t widened_bytes = 2 * WidenedAtOnce(info.gpu.has_value()) * kFloatBytes;
  // While the cache grows, one layer of it is held twice.
  ChargeModel({.fixed_bytes = HeldBytes(weights, precision) + widened_bytes,
               .position_bytes = (std::ssize(a.layers) + 1) * layer_bytes + 2 * hidden_bytes,
               .row_bytes = row_floats * kFloatBytes},
              info);
  info.cost.position_bytes += hidden_bytes;  // A strategy may ask for a copy.
  info.row_position_bytes = sizeof(Slot);
  const AttentionCost attention = AttentionCostOf(a);
  const int64_t group_key_bytes =
      attention.key_bytes + static_cast<int64_t>(kMostRowsInGroup) * attention.pair_bytes;
  info.pass_position_bytes = 2 * group_key_bytes;
  if (info.gpu) info.most_runners = kGpuWorkers;
}

void SetScriptMemory(int64_t weight_bytes, int64_t cache_bytes, int64_t head_floats,
                     ModelInfo& info) {
  constexpr int64_t kModuleBytes = 196 << 20;  // The tensors that a module makes within a pass.
  constexpr int64_t kTensorOverhead = 1024;
  ChargeModel({.fixed_bytes = weight_bytes + kModuleBytes, .position_bytes = cache_bytes}, info);
  info.cost.position_bytes += head_floats * kFloatBytes + kTensorOverhead;
  // A pass's outputs come back from a GPU whole.
  if (info.gpu) info.cost.row_bytes = head_floats * kFloatBytes;
  info.pass_position_bytes = kCopiesOfPast * cache_bytes;
  info.shares_positions = false;
}

}  // namespace decodelab
