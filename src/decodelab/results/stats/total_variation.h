// The total variation between two distributions, each known only from several weighted sets.
// docs/targets.md explains the two estimates.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>

namespace decodelab {

// The mean weight of each outcome over sets. The sets are kept in folds by their repeat. Cells
// share their noise within a repeat, so only different repeats are independent.
class FoldedDistribution {
 public:
  static constexpr size_t kFolds = 4;
  using ByFold = std::array<double, kFolds>;

  // The weights that are added next are those of a new set, and sum to 1.
  void StartSet(size_t repeat);
  void Add(uint64_t outcome, double weight) { weights_[outcome][fold_] += weight; }

  [[nodiscard]] const ByFold& sets() const { return sets_; }
  // By outcome: the sum of its weights in each fold.
  [[nodiscard]] const std::unordered_map<uint64_t, ByFold>& weights() const { return weights_; }

 private:
  ByFold sets_{};
  std::unordered_map<uint64_t, ByFold> weights_;
  size_t fold_ = 0;
};

// The true distance lies between the expectations of these two.
struct TotalVariation {
  // Some folds say which outcomes are likelier in which distribution, and another says by how much.
  // Its expectation is 0 if the distributions are equal, so it can be negative.
  double held_out = 0;
  // The distance between the two sets of mean weights, which their noise makes too large.
  double plain = 0;
};

// Empty unless two folds have sets of both.
std::optional<TotalVariation> EstimateTotalVariation(const FoldedDistribution& a,
                                                     const FoldedDistribution& b);

}  // namespace decodelab
