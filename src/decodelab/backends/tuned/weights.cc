#include "decodelab/backends/tuned/weights.h"

#include <algorithm>

namespace decodelab {
namespace {

size_t PackedFloats(const Gpt2Checkpoint& c) {
  constexpr auto kFloats = PackedWeights::Floats;
  return kFloats(c.width, c.info.vocabulary) * (c.tied() ? 1 : 2) +
         c.layers * (kFloats(c.width, 3 * c.width) + kFloats(c.width, c.width) +
                     kFloats(c.width, c.inner) + kFloats(c.inner, c.width));
}

// A range of a stored matrix's rows, to be read and packed by one thread.
struct PackingTask {
  const StoredTensor* stored;
  PackedWeights packed;
  bool rows_are_outputs;
  size_t first;
  size_t last;

  void Do() const {
    const size_t columns = stored->shape[1];
    const size_t step = rows_are_outputs ? PackedWeights::kPanel : 16;  // Stays in the L2 cache.
    std::vector<float> values;
    for (size_t row = first; row < last; row += step) {
      values.resize(std::min(step, last - row) * columns);
      stored->Read(row * columns, values);
      if (rows_are_outputs) {
        packed.SetOutputs(row, values);
      } else {
        packed.SetInputs(row, values);
      }
    }
  }
};

}  // namespace

TunedWeights::TunedWeights(const Gpt2Checkpoint& checkpoint, int threads)
    : storage(PackedFloats(checkpoint)), positions(checkpoint.tensor("wpe.weight").ReadAll()) {
  std::vector<PackingTask> tasks;
  float* unused = storage.data();
  const auto matrix = [&](const StoredTensor& stored, bool rows_are_outputs) {
    const size_t inputs = stored.shape[rows_are_outputs ? 1 : 0];
    const size_t outputs = stored.shape[rows_are_outputs ? 0 : 1];
    const PackedWeights packed(unused, inputs, outputs);
    unused += PackedWeights::Floats(inputs, outputs);
    constexpr size_t kRows = 3072;
    for (size_t row = 0; row < stored.shape[0]; row += kRows) {
      tasks.push_back(
          {&stored, packed, rows_are_outputs, row, std::min(row + kRows, stored.shape[0])});
    }
    return packed;
  };
  std::vector<std::pair<const StoredTensor*, float*>> biases;
  const auto linear = [&](size_t layer, const std::string& name) {
    const PackedWeights packed = matrix(checkpoint.tensor(layer, name + ".weight"), false);
    biases.emplace_back(&checkpoint.tensor(layer, name + ".bias"), packed.bias());
    return packed;
  };
  const auto norm = [&](const std::string& name) {
    return Norm{checkpoint.tensor(name + ".weight").ReadAll(),
                checkpoint.tensor(name + ".bias").ReadAll()};
  };

  tokens = matrix(checkpoint.tensor("wte.weight"), true);
  for (size_t i = 0; i < checkpoint.layers; ++i) {
    const std::string prefix = "h." + std::to_string(i);
    layers.push_back({norm(prefix + ".ln_1"), linear(i, "attn.c_attn"), linear(i, "attn.c_proj"),
                      norm(prefix + ".ln_2"), linear(i, "mlp.c_fc"), linear(i, "mlp.c_proj")});
  }
  final_norm = norm("ln_f");
  head = checkpoint.tied() ? tokens : matrix(checkpoint.tensor("lm_head.weight"), true);

  ParallelFor(threads, tasks.size(), [&](size_t i) { tasks[i].Do(); });
  // Last, so that the first touch of each huge page, which zeroes it, is spread over the threads.
  for (const auto& [stored, to] : biases) stored->Read(0, {to, stored->size});
}

}  // namespace decodelab
