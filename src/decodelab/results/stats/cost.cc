// Which K sequences of a set a strategy would have given alone, and what they cost.
#include <algorithm>
#include <numeric>

#include "decodelab/results/stats/at_k.h"

namespace decodelab {

std::optional<std::vector<size_t>> SubsetOfSize(size_t k, size_t size, Subsets subsets) {
  const bool spaced = subsets == Subsets::kEvenlySpaced;
  if (spaced && size % k != 0) return std::nullopt;
  const size_t stride = spaced ? size / k : 1;
  std::vector<size_t> subset(std::min(k, size));
  for (size_t i = 0; i < subset.size(); ++i) subset[i] = i * stride;
  return subset;
}

Cost CostOfSubset(std::span<const Sample> samples, std::span<const size_t> subset) {
  Cost cost;
  std::vector<std::span<const Token>> inputs;  // The last token never goes into the model.
  for (const size_t i : subset) {
    const std::span<const Token> tokens = samples[i].tokens;
    const size_t steps = StepsOf(samples[i]);
    cost.tokens += static_cast<double>(steps);
    if (steps > 0) inputs.push_back(tokens.first(steps - 1));
  }
  if (inputs.empty()) return cost;

  // In this order, a sequence shares no more with any earlier one than with the one just before.
  std::ranges::sort(inputs, std::ranges::lexicographical_compare);
  std::span<const Token> previous;
  cost.rows = 1;
  for (const std::span<const Token> input : inputs) {
    const auto first_new = std::ranges::mismatch(input, previous).in1;
    cost.rows += static_cast<double>(input.end() - first_new);
    previous = input;
  }
  return cost;
}

Cost CostOfSet(std::span<const Sample> samples, int64_t model_rows) {
  std::vector<size_t> all(samples.size());
  std::iota(all.begin(), all.end(), 0);
  const Cost returned = CostOfSubset(samples, all);
  // `model_rows` leaves out the empty prefix, which is a row unless nothing was generated.
  const bool generated = model_rows > 0 || returned.tokens > 0;
  const double rows = generated ? static_cast<double>(model_rows) + 1 : 0;
  return {rows, returned.tokens + std::max(0.0, rows - returned.rows)};
}

}  // namespace decodelab
