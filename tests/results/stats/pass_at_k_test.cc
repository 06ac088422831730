#include "decodelab/results/stats/at_k.h"

#include "support.h"

namespace decodelab {
namespace {

using Answers = std::vector<std::optional<std::string>>;

std::vector<Sample> DistinctSamples(const std::vector<double>& logprobs) {
  std::vector<Sample> samples;
  for (const double logprob : logprobs) {
    samples.push_back({.tokens = {static_cast<Token>(samples.size())}, .sampler_logprob = logprob});
  }
  return samples;
}

WeightedSet IndependentDraws(size_t size) {
  return {DistinctSamples(std::vector<double>(size, -20)), Sampling::kIndependent, size};
}

// 1 - C(n - c, k) / C(n, k).
double ChenFormula(size_t n, size_t c, size_t k) {
  if (n - c < k) return 1;
  long double missed = 1;
  for (size_t i = n - c + 1; i <= n; ++i) missed *= 1 - static_cast<long double>(k) / i;
  return static_cast<double>(1 - missed);
}

TEST(PassAtK, EqualsChensFormulaOnIndependentDraws) {
  std::mt19937_64 random = Seeded(1);
  for (const size_t n : {1, 2, 5, 16, 200, 4096}) {
    const WeightedSet set = IndependentDraws(n);
    for (const size_t c : {size_t{0}, size_t{1}, n / 7, n / 2, n - 1, n}) {
      std::vector<double> correct(n);
      std::fill_n(correct.begin(), c, 1);
      std::ranges::shuffle(correct, random);
      for (const size_t k : {size_t{1}, (n + 2) / 3, (n + 1) / 2, n}) {
        EXPECT_NEAR(PassAtK(set, correct, k), ChenFormula(n, c, k), 1e-12)
            << "n " << n << ", c " << c << ", k " << k;
      }
    }
  }
}

// The mean and the variance of an estimate over every ordered sample of four, so with no noise.
std::pair<double, double> ExactMomentsOfPassAt4(Sampling sampling) {
  const std::vector<double> p{0.45, 0.2, 0.15, 0.1, 0.06, 0.04};
  double mean = 0;
  double square = 0;
  for (size_t code = 0; code < size_t{6} * 6 * 6 * 6; ++code) {
    std::vector<Sample> samples;
    std::vector<double> correct;
    std::vector<double> left = p;
    double chance = 1;
    for (size_t rest = code; samples.size() < 4; rest /= 6) {
      const size_t drawn = rest % 6;
      chance *= Normalized(left)[drawn];
      if (sampling == Sampling::kWithoutReplacement) left[drawn] = 0;
      samples.push_back(
          {.tokens = {static_cast<Token>(drawn)}, .sampler_logprob = std::log(p[drawn])});
      correct.push_back(drawn == 1 || drawn == 4 ? 1 : 0);
    }
    if (chance == 0) continue;
    const double estimate = PassAtK(WeightedSet(samples, sampling, 4), correct, 4);
    mean += chance * estimate;
    square += chance * estimate * estimate;
  }
  return {mean, square - mean * mean};
}

TEST(PassAtK, IsUnbiasedAndVariesLessWithoutReplacement) {
  const double truth = 1 - std::pow(1 - 0.26, 4);
  const auto [mean_with, variance_with] = ExactMomentsOfPassAt4(Sampling::kIndependent);
  const auto [mean, variance] = ExactMomentsOfPassAt4(Sampling::kWithoutReplacement);
  EXPECT_NEAR(mean_with, truth, 1e-12);
  EXPECT_NEAR(mean, truth, 1e-12);
  EXPECT_NEAR(variance_with, 0.210, 5e-4);
  EXPECT_NEAR(variance, 0.076, 5e-4);
}

// Sequences this unlikely would never repeat, so the set is as good as independent draws.
TEST(PassAtK, KeepsItsDigitsAtTinyProbabilities) {
  constexpr size_t kSize = 1024;
  const WeightedSet set(DistinctSamples(std::vector<double>(kSize, -2000)),
                        Sampling::kWithoutReplacement, kSize);
  for (const size_t c : {0, 1, 300, 1024}) {
    std::vector<double> correct(kSize);
    std::fill_n(correct.rbegin(), c, 1);
    EXPECT_NEAR(set.Mean(correct), static_cast<double>(c) / kSize, 1e-9);
    for (size_t k = 1; k <= kSize; k *= 2) {
      EXPECT_NEAR(PassAtK(set, correct, k), ChenFormula(kSize, c, k), 1e-12) << c << " " << k;
    }
  }
}

TEST(PassAtK, StaysAProbabilityWhateverTheProbabilities) {
  constexpr size_t kSize = 1024;
  std::mt19937_64 random = Seeded(2);
  for (int trial = 0; trial < 12; ++trial) {
    // A few sequences hold nearly everything, and the others fall away to -2,000.
    std::vector<double> logprobs;
    std::vector<double> correct;
    for (size_t i = 0; i < kSize; ++i) {
      const double halving = -std::log(2) * static_cast<double>(i + 1);
      logprobs.push_back(std::cmp_less(i, 5 * trial) ? halving : -2000);
      correct.push_back(random() % 3 == 0 ? 1 : 0);
    }
    const WeightedSet set(DistinctSamples(logprobs), Sampling::kWithoutReplacement, kSize);
    double at_smaller_k = 0;
    for (size_t k = 1; k <= kSize; k *= 2) {
      const double pass = PassAtK(set, correct, k);
      EXPECT_THAT(pass, testing::AllOf(testing::Ge(at_smaller_k), testing::Le(1)));
      at_smaller_k = pass;
    }
  }
}

TEST(PassAtK, IsExactOnceEverySequenceIsDrawn) {
  const WeightedSet set(DistinctSamples({std::log(0.7), std::log(0.3)}),
                        Sampling::kWithoutReplacement, 8);
  EXPECT_NEAR(PassAtK(set, std::vector{0.0, 1.0}, 8), 1 - std::pow(0.7, 8), 1e-12);
}

TEST(VoteAtK, IsTheMeanOverSubsetsWithTiesShared) {
  const Answers answers{"x", "y", "x", std::nullopt};
  const std::vector<double> correct{1, 0, 1, 0};
  const std::vector<size_t> ks{1, 2, 3, 4};
  // Of the six pairs, x wins three and ties two. Of the four triples, it wins two and ties two.
  EXPECT_THAT(VotesAtK(IndependentDraws(4), answers, correct, ks, 0),
              testing::Pointwise(testing::DoubleEq(), {2 / 4.0, 4 / 6.0, 3 / 4.0, 1.0}));
}

TEST(VoteAtK, DoesNotDependOnTheOrderOfIndependentDraws) {
  Answers answers;
  for (int i = 0; i < 40; ++i) answers.emplace_back(std::to_string(i * i % 7));
  const auto votes = [&] {
    std::vector<double> correct;
    for (const auto& answer : answers) correct.push_back(answer == "1" ? 1 : 0);
    return VotesAtK(IndependentDraws(40), answers, correct, std::vector<size_t>{2, 8, 40}, 5);
  };
  const std::vector<double> before = votes();
  std::ranges::reverse(answers);
  EXPECT_EQ(votes(), before);
  EXPECT_GT(before[1], 0);
}

}  // namespace
}  // namespace decodelab
