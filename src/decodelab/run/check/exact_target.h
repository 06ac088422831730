// A target on a toy model, enumerated, and the checks of what a strategy records about it.
#pragma once

#include <fmt/format.h>

#include <map>
#include <span>
#include <stdexcept>
#include <vector>

#include "decodelab/run/check/toy_bench.h"

namespace decodelab {

// Fails a check unless `holds`.
template <class... Args>
void Expect(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

class ExactTarget {
 public:
  // `cell` has no stop strings, and few enough tokens to enumerate.
  ExactTarget(const ToyBench& bench, const Settings& cell);

  [[nodiscard]] double normalizer() const { return normalizer_; }

  // Each throws if it fails.
  void CheckRecords(const Strategy& strategy, const SetResult& set) const;
  // For each allowed sequence, the weights of its samples must be unbiased for its mass.
  void CheckWeights(std::span<const SetResult> sets) const;
  // The first arrival must come at the rate of the whole mass.
  void CheckArrivals(std::span<const SetResult> sets) const;

 private:
  std::map<std::vector<Token>, double> log_masses_;  // Of the allowed sequences.
  double normalizer_ = 0;
};

}  // namespace decodelab
