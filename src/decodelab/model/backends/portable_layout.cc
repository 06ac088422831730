#include "decodelab/model/backends/portable_layout.h"

#include <algorithm>

#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/cpu/kernels/product.h"

namespace decodelab {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// While one worker's batch is on the GPU, the other chooses tokens and plans its next one. More
// would only make the batches smaller.
constexpr int kGpuWorkers = 2;

// The weights as they are held: in the types of their stacks, and on a CPU packed.
int64_t HeldBytes(const StoredWeights& weights, Precision precision) {
  std::map<std::string, MatrixStack> stacks = LayerMatrices(weights);
  stacks["embedding"] = {weights.embedding};
  if (weights.head) stacks["head"] = {*weights.head};
  size_t floats = 0;
  for (const auto& [name, stack] : stacks) {
    const NumberType type = HeldType(stack, precision);
    floats += stack.size() * PackedWeights::Floats(type, stack[0].inputs, stack[0].outputs());
  }
  return weights.Bytes() - weights.MatrixBytes() + static_cast<int64_t>(floats) * kFloatBytes;
}

// Charges `needs` to the memory in which the model runs, and LibTorch itself to the host's.
void ChargeModel(const MemoryCost& needs, ModelInfo& info) {
  constexpr int64_t kLibraryBytes = 256 << 20;
  constexpr int64_t kGpuLibraryBytes = 1536 << 20;
  constexpr int64_t kGpuWorkspaceBytes = 33 << 20;  // cuBLAS has one for each thread.
  constexpr size_t kGpuFullBatch = 512;
  info.pass_bytes = kLeastPassBytes;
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
  std::map<std::string, MatrixStack> stacks;
  for (const StoredLayer& layer : weights.layers) {
    stacks["qkv"].push_back(layer.qkv);
    stacks["attention_out"].push_back(layer.attention_out);
    std::vector<StoredOutputs>& up = stacks["up"].emplace_back(layer.up).parts;
    if (layer.gate) up.insert(up.begin(), layer.gate->parts.begin(), layer.gate->parts.end());
    stacks["down"].push_back(layer.down);
  }
  return stacks;
}

NumberType HeldType(const MatrixStack& stack, Precision precision) {
  if (precision == Precision::kBfloat16) return NumberType::kBfloat16;
  for (const StoredLinear& matrix : stack) {
    if (matrix.type() != stack[0].type()) return NumberType::kFloat32;
  }
  return stack[0].type();
}

HeadShape HeadShapeOf(const Architecture& architecture) {
  const CachedHead head{NumberType::kFloat32, architecture.head_size};
  return {static_cast<int64_t>(architecture.heads), static_cast<int64_t>(architecture.kv_heads),
          static_cast<int64_t>(head.padded())};
}

// A key is gathered with its value, into a buffer that may be twice as large as is needed. A pair
// has its queries, its outputs twice, and a few numbers for each head with which to merge those.
RunCost RunCostOf(const HeadShape& shape, int64_t number_bytes) {
  constexpr int64_t kBytesToMerge = 64;
  return {.key_bytes = 4 * shape.kv_heads * shape.size * number_bytes,
          .pair_bytes = shape.heads * (3 * shape.size * number_bytes + kBytesToMerge)};
}

// A key or its value is gathered, and then widened into a copy. A pair has a score and a weight for
// each head, and at most as many bytes again for the mask.
GatheringCost GatheringCostOf(const HeadShape& shape) {
  constexpr int64_t kIndexBytes = 64;
  return {.key_bytes = 2 * shape.kv_heads * shape.size * kFloatBytes + kIndexBytes,
          .pair_bytes = 3 * shape.heads * kFloatBytes};
}

void SetTreeMemory(const MemoryCost& needs, const HeadShape& widest, int64_t number_bytes,
                   ModelInfo& info) {
  // For its Place, and the pool's record of what is free.
  constexpr int64_t kHostBytesOfPosition = 256;
  ChargeModel(needs, info);
  info.cost.position_bytes += kHostBytesOfPosition;
  info.kept_hidden_bytes = static_cast<int64_t>(info.hidden_size) * kFloatBytes;
  info.row_position_bytes = sizeof(PlaceRun);  // At worst, each position is a run of its own.

  // A pass has room for one row in place, or for one group of the reference.
  const RunCost in_place = RunCostOf(widest, info.gpu ? number_bytes : kFloatBytes);
  const GatheringCost reference = GatheringCostOf(widest);
  info.pass_position_bytes = std::max(
      in_place.key_bytes + in_place.pair_bytes / kShortestRunInPlace,
      2 * (reference.key_bytes + static_cast<int64_t>(kMostRowsInGroup) * reference.pair_bytes));
}

void SetPortableMemory(const Architecture& architecture, const StoredWeights& weights,
                       Precision precision, NumberType kv_type, ModelInfo& info) {
  const Architecture& a = architecture;
  const HeadShape shape = HeadShapeOf(a);
  const auto number_bytes = static_cast<int64_t>(BytesOf(kv_type));
  const int64_t layer_bytes = 2 * shape.kv_heads * shape.size * number_bytes;
  // Each operator makes a new tensor.
  const auto row_floats =
      static_cast<int64_t>((6 + kRecentBatches) * a.width + 12 * a.qkv_width() + 5 * a.inner);
  const int64_t widened_bytes = WidenedAtOnce(info.gpu.has_value()) * kFloatBytes;
  // While the cache grows, one layer of it is held twice.
  SetTreeMemory({.fixed_bytes = HeldBytes(weights, precision) + widened_bytes,
                 .position_bytes = PlacesFor((std::ssize(a.layers) + 1) * layer_bytes),
                 .row_bytes = row_floats * kFloatBytes},
                shape, number_bytes, info);
  if (!info.gpu) return;

  // On a GPU it also has room for a full batch of long branches, since a second one takes more
  // operators. Each has its first few positions gathered.
  constexpr int64_t kPartsOfLongBranch = 12;
  const RunCost in_place = RunCostOf(shape, number_bytes);
  const int64_t branch_bytes =
      kShortestRunInPlace * in_place.key_bytes + kPartsOfLongBranch * in_place.pair_bytes;
  info.pass_bytes = std::max(info.pass_bytes, static_cast<int64_t>(info.full_batch) * branch_bytes);
  info.most_runners = kGpuWorkers;
  info.queues_work = true;

  // A second batch is worth queueing if that takes less time than choosing the step's tokens.
  // Beside an H100, queueing one layer took 0.55 ms, in which 16 cores fetched and read this many
  // logits.
  constexpr size_t kLogitsPerLayer = 2'300'000;
  constexpr size_t kFewestRows = 64;
  info.rows_to_take_turns = std::max(kFewestRows, a.layers.size() * kLogitsPerLayer / a.vocabulary);
}

void SetSequenceMemory(MemoryCost needs, int64_t state_bytes, SequenceTraits traits,
                       ModelInfo& info) {
  // A model with only a recurrent state still needs a unit in which to count it.
  constexpr int64_t kLeastPositionBytes = 1024;
  constexpr int64_t kHostBytesOfPosition = 128;
  const int64_t position_bytes = std::max(needs.position_bytes, kLeastPositionBytes);
  traits.state_positions = static_cast<int64_t>(CeilDiv(state_bytes, position_bytes));
  // A batch has at most half of the positions, or one sequence, and is held twice as it grows.
  needs.position_bytes = position_bytes * 3 / 2;
  needs.fixed_bytes += 2 * state_bytes;
  // The logits of a pass, as the model gives them and as float32.
  needs.row_bytes += 2 * static_cast<int64_t>(info.vocabulary) * kFloatBytes;
  ChargeModel(needs, info);
  info.cost.position_bytes += kHostBytesOfPosition + std::ssize(info.extras) * kFloatBytes;
  info.kept_hidden_bytes = static_cast<int64_t>(info.hidden_size) * kFloatBytes;
  info.pass_position_bytes = position_bytes / 2 + traits.pair_bytes;
  info.sequences = traits;
  info.shares_positions = false;
}

}  // namespace decodelab
