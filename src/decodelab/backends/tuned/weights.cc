#include "decodelab/backends/tuned/weights.h"

#include <algorithm>

namespace decodelab {
namespace {

// How a checkpoint stores a matrix. GPT-2's layers have a row for each input, and its embedding
// and output layer have a row for each token, which is an output.
enum class StoredRows : uint8_t { kInputs, kOutputs };

size_t PackedFloats(const Gpt2Checkpoint& checkpoint) {
  const size_t width = checkpoint.width;
  const size_t embedding = PackedWeights::Floats(width, checkpoint.info.vocabulary);
  const size_t head = checkpoint.tied() ? 0 : embedding;
  const size_t attention =
      PackedWeights::Floats(width, 3 * width) + PackedWeights::Floats(width, width);
  const size_t mlp = PackedWeights::Floats(width, checkpoint.inner) +
                     PackedWeights::Floats(checkpoint.inner, width);
  return embedding + head + checkpoint.layers * (attention + mlp);
}

// The rows [begin, end) of a stored matrix, which one thread reads and packs.
struct RowRange {
  const StoredTensor* stored;
  StoredRows stored_rows;
  PackedWeights packed;
  size_t begin;
  size_t end;
};

void ReadAndPack(const RowRange& range) {
  // Few enough rows that they are still in the L2 cache when they are packed.
  constexpr size_t kRowsPerRead = PackedWeights::kPanel;
  const size_t columns = range.stored->shape[1];
  std::vector<float> values;  // [rows, columns]
  for (size_t row = range.begin; row < range.end; row += kRowsPerRead) {
    values.resize(std::min(kRowsPerRead, range.end - row) * columns);
    range.stored->Read(row * columns, values);
    if (range.stored_rows == StoredRows::kOutputs) {
      range.packed.SetOutputs(row, values);
    } else {
      range.packed.SetInputs(row, values);
    }
  }
}

}  // namespace

TunedWeights::TunedWeights(const Gpt2Checkpoint& checkpoint, int threads)
    : storage(PackedFloats(checkpoint)), positions(checkpoint.tensor("wpe.weight").ReadAll()) {
  // First each matrix is given its place in `storage`, and the reads that will fill it are listed.
  std::vector<RowRange> ranges;
  float* next_free = storage.data();
  const auto place_matrix = [&](const StoredTensor& stored, StoredRows stored_rows) {
    const size_t rows = stored.shape[0];
    const size_t columns = stored.shape[1];
    const PackedWeights packed = stored_rows == StoredRows::kInputs
                                     ? PackedWeights(next_free, rows, columns)
                                     : PackedWeights(next_free, columns, rows);
    next_free += PackedWeights::Floats(packed.inputs(), packed.outputs());
    constexpr size_t kRowsPerRange = 3072;
    for (size_t row = 0; row < rows; row += kRowsPerRange) {
      ranges.push_back({&stored, stored_rows, packed, row, std::min(row + kRowsPerRange, rows)});
    }
    return packed;
  };
  std::vector<std::pair<const StoredTensor*, float*>> biases;
  const auto place_linear = [&](size_t layer, const std::string& name) {
    const PackedWeights packed =
        place_matrix(checkpoint.tensor(layer, name + ".weight"), StoredRows::kInputs);
    biases.emplace_back(&checkpoint.tensor(layer, name + ".bias"), packed.bias());
    return packed;
  };
  const auto read_norm = [&](const std::string& name) {
    return Norm{checkpoint.tensor(name + ".weight").ReadAll(),
                checkpoint.tensor(name + ".bias").ReadAll()};
  };

  tokens = place_matrix(checkpoint.tensor("wte.weight"), StoredRows::kOutputs);
  for (size_t i = 0; i < checkpoint.layers; ++i) {
    const std::string prefix = "h." + std::to_string(i);
    layers.push_back({.attention_norm = read_norm(prefix + ".ln_1"),
                      .qkv = place_linear(i, "attn.c_attn"),
                      .attention_out = place_linear(i, "attn.c_proj"),
                      .mlp_norm = read_norm(prefix + ".ln_2"),
                      .mlp_in = place_linear(i, "mlp.c_fc"),
                      .mlp_out = place_linear(i, "mlp.c_proj")});
  }
  final_norm = read_norm("ln_f");
  if (checkpoint.tied()) {
    head = tokens;
  } else {
    head = place_matrix(checkpoint.tensor("lm_head.weight"), StoredRows::kOutputs);
  }

  ParallelFor(threads, ranges.size(), [&](size_t i) { ReadAndPack(ranges[i]); });
  // The system zeroes a huge page when it is first touched. The biases are read last, so that this
  // work falls to the threads above and not to this one alone.
  for (const auto& [stored, to] : biases) stored->Read(0, {to, stored->size});
}

}  // namespace decodelab
