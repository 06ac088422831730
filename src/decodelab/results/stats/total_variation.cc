#include "decodelab/results/stats/total_variation.h"

#include <cmath>
#include <map>
#include <vector>

namespace decodelab {
namespace {

using ByFold = FoldedDistribution::ByFold;

// Gaps that are smaller than this are the rounding of equal weights.
constexpr double kNoGap = 1e-12;

// An outcome's mean weight over the sets of every fold but `left_out`. Pass kFolds to use them all.
double MeanWeight(const ByFold& weights, const ByFold& sets, size_t left_out) {
  double weight = 0;
  double count = 0;
  for (size_t fold = 0; fold < weights.size(); ++fold) {
    if (fold == left_out) continue;
    weight += weights[fold];
    count += sets[fold];
  }
  return weight / count;
}

}  // namespace

void FoldedDistribution::StartSet(size_t repeat) {
  fold_ = repeat % kFolds;
  ++sets_[fold_];
}

std::optional<TotalVariation> EstimateTotalVariation(const FoldedDistribution& a,
                                                     const FoldedDistribution& b) {
  std::vector<size_t> shared_folds;
  for (size_t fold = 0; fold < FoldedDistribution::kFolds; ++fold) {
    if (a.sets()[fold] > 0 && b.sets()[fold] > 0) shared_folds.push_back(fold);
  }
  if (shared_folds.size() < 2) return std::nullopt;

  // In the order of the outcomes, so that the sums have the same bits on every platform.
  std::map<uint64_t, std::pair<ByFold, ByFold>> outcomes;
  for (const auto& [outcome, weights] : a.weights()) outcomes[outcome].first = weights;
  for (const auto& [outcome, weights] : b.weights()) outcomes[outcome].second = weights;

  TotalVariation distance;
  for (const auto& [outcome, weights] : outcomes) {
    const ByFold& in_a = weights.first;
    const ByFold& in_b = weights.second;
    const auto gap_without = [&](size_t fold) {
      return MeanWeight(in_a, a.sets(), fold) - MeanWeight(in_b, b.sets(), fold);
    };
    distance.plain += std::abs(gap_without(FoldedDistribution::kFolds)) / 2;
    for (const size_t fold : shared_folds) {
      const double expected = gap_without(fold);
      if (std::abs(expected) < kNoGap) continue;
      const double gap = in_a[fold] / a.sets()[fold] - in_b[fold] / b.sets()[fold];
      distance.held_out += expected > 0 ? gap : -gap;
    }
  }
  distance.held_out /= 2 * static_cast<double>(shared_folds.size());
  return distance;
}

}  // namespace decodelab
