#include "decodelab/results/stats/total_variation.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "decodelab/results/stats/inference.h"

namespace decodelab {
namespace {

using Probabilities = std::vector<double>;

FoldedDistribution DrawSets(const Probabilities& probabilities, size_t repeats, size_t size,
                            std::mt19937_64& random) {
  std::discrete_distribution<uint64_t> draw(probabilities.begin(), probabilities.end());
  FoldedDistribution folded;
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    folded.StartSet(repeat);
    for (size_t i = 0; i < size; ++i) folded.Add(draw(random), 1 / static_cast<double>(size));
  }
  return folded;
}

struct MeansOfDistance {
  MeansOfDistance(const Probabilities& a, const Probabilities& b, size_t size) {
    std::mt19937_64 random(size);
    for (int trial = 0; trial < 2000; ++trial) {
      const FoldedDistribution of_a = DrawSets(a, 3, size, random);
      const FoldedDistribution of_b = DrawSets(b, 6, size, random);
      const TotalVariation distance = EstimateTotalVariation(of_a, of_b).value();
      held_out.Add(distance.held_out);
      plain.Add(distance.plain);
    }
  }

  Moments held_out;
  Moments plain;
};

// A mean is this far from its expectation about once in two million times.
double FiveErrorsOf(const Moments& moments) { return 5 * moments.sd() / std::sqrt(moments.n()); }

TEST(TotalVariation, OnlyTheHeldOutEstimateIsZeroForEqualDistributions) {
  const Probabilities same{0.4, 0.3, 0.2, 0.1};
  const MeansOfDistance means(same, same, 8);
  EXPECT_NEAR(means.held_out.mean(), 0, FiveErrorsOf(means.held_out));
  EXPECT_GT(means.plain.mean(), FiveErrorsOf(means.plain));
}

TEST(TotalVariation, TheTwoEstimatesEncloseTheTruthAndCloseOnIt) {
  const Probabilities a{0.4, 0.3, 0.2, 0.1};
  const Probabilities b{0.2, 0.4, 0.4, 0};
  const double truth = 0.3;
  const MeansOfDistance few(a, b, 4);
  EXPECT_LT(few.held_out.mean() + FiveErrorsOf(few.held_out), truth);
  EXPECT_GT(few.plain.mean() - FiveErrorsOf(few.plain), truth);
  const MeansOfDistance many(a, b, 400);
  EXPECT_NEAR(many.held_out.mean(), truth, FiveErrorsOf(many.held_out));
  EXPECT_NEAR(many.plain.mean(), truth, FiveErrorsOf(many.plain));
}

TEST(TotalVariation, NeedsTwoRepeatsOfEach) {
  std::mt19937_64 random(std::hash<int>()(0));
  const FoldedDistribution once = DrawSets({1}, 1, 4, random);
  const FoldedDistribution twice = DrawSets({1}, 2, 4, random);
  EXPECT_FALSE(EstimateTotalVariation(once, twice));
  EXPECT_EQ(EstimateTotalVariation(twice, twice).value().plain, 0);
}

}  // namespace
}  // namespace decodelab
