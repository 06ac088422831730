#include "decodelab/results/stats/inference.h"

#include "decodelab/base/system/thread_pool.h"
#include "support.h"

namespace decodelab {
namespace {

constexpr size_t kTrials = 4000;  // The standard error of a rate near 5% is then 0.0034.

// The share of trials in which `holds` does, on n values of mean 1.
template <class F>
double Rate(bool exponential, size_t n, F holds) {
  std::atomic<int> count = 0;
  ParallelFor(2, kTrials, [&](size_t trial) {
    std::vector<double> values;
    for (size_t i = 0; i < n; ++i) {
      const Noise noise = Noise(trial, 0).Fork(i);
      const double e = -std::log(noise.Uniform(0));
      values.push_back(exponential ? e
                                   : 1 + std::sqrt(2 * e) * std::cos(2 * M_PI * noise.Uniform(1)));
    }
    count += holds(values) ? 1 : 0;
  });
  return count / double{kTrials};
}

TEST(Interval, CoversTheTruthAt50Prompts) {  // False alarms: below 1e-4.
  for (const bool exponential : {false, true}) {
    const double coverage = Rate(exponential, 50, [](const std::vector<double>& values) {
      const Interval interval = MeanInterval(values, 0);
      return interval.low <= 1 && 1 <= interval.high;
    });
    RecordProperty(exponential ? "exponential" : "normal", std::to_string(coverage));
    EXPECT_NEAR(coverage, 0.95, 0.02);
  }
}

TEST(Interval, HandlesFewAndRareValues) {
  EXPECT_TRUE(std::isnan(MeanInterval(std::vector{1.0, 2.0, 4.0}, 0).low));
  EXPECT_TRUE(std::isnan(MeanInterval(std::vector<double>(10, 3), 0).high));
  std::vector<double> rare(50);
  rare[0] = 1;
  const Interval interval = MeanInterval(rare, 0);
  EXPECT_NEAR(interval.low, 0.0005, 1e-4);  // Clopper and Pearson's ends.
  EXPECT_NEAR(interval.high, 0.1065, 1e-3);
}

TEST(Interval, CoversTheTruthAt5SkewedPrompts) {  // It covers 94%, so false alarms are below 1e-9.
  const double coverage = Rate(true, 5, [](const std::vector<double>& values) {
    const Interval interval = MeanInterval(values, 0);
    return interval.low <= 1 && 1 <= interval.high;
  });
  RecordProperty("coverage", std::to_string(coverage));
  EXPECT_GT(coverage, 0.9);
}

TEST(Interval, IsStudentsForManyValues) {
  std::vector<double> values(10000, 1);
  std::fill_n(values.begin(), 5000, -1);
  EXPECT_NEAR(MeanInterval(values, 0).high, 0.019603, 1e-6);
}

TEST(SignFlip, KeepsItsFalseAlarmRateAndFindsAShift) {  // False alarms: below 1e-4.
  const auto alarms = [](double shift) {
    return Rate(true, 60, [&](const std::vector<double>& values) {
      std::vector<double> differences;
      for (size_t i = 0; i < 30; ++i) differences.push_back(values[i] - values[30 + i] + shift);
      return SignFlipTest(differences, 1999, 0) <= 0.05;
    });
  };
  RecordProperty("false_alarms", std::to_string(alarms(0)));
  EXPECT_NEAR(alarms(0), 0.05, 0.015);
  EXPECT_GT(alarms(1), 0.9);
}

TEST(SignFlip, CountsTiesAndNeverGivesZero) {
  EXPECT_EQ(SignFlipTest(std::vector{0.0, 0.0}, 1999, 0), 1);
  EXPECT_NEAR(SignFlipTest(std::vector{0.1, 0.2, 0.7}, 99999, 0), 0.25, 0.007);
  EXPECT_EQ(SignFlipTest(std::vector<double>(60, 1), 1999, 0), 1 / 2000.0);
}

// Over all choices of signs.
double ExactSignFlipP(const std::vector<double>& differences) {
  const double observed = std::abs(std::accumulate(differences.begin(), differences.end(), 0.0));
  const size_t choices = size_t{1} << differences.size();
  double extreme = 0;
  for (size_t signs = 0; signs < choices; ++signs) {
    double sum = 0;
    for (size_t i = 0; i < differences.size(); ++i) {
      sum += ((signs >> i) & 1) != 0 ? differences[i] : -differences[i];
    }
    if (std::abs(sum) >= observed - 1e-11) ++extreme;
  }
  return extreme / static_cast<double>(choices);
}

TEST(SignFlip, TheBoundLiesBetweenTheExactValueAndHoeffdings) {
  for (size_t trial = 0; trial < 200; ++trial) {
    std::vector<double> differences;
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < 1 + trial % 12; ++i) {
      double difference = -std::log(Noise(trial, 0).Uniform(i)) - 0.3;
      if (trial % 5 == 0) difference = std::round(difference);  // With ties and zeros.
      differences.push_back(difference);
      sum += difference;
      squares += difference * difference;
    }
    const double hoeffding = squares > 0 ? 2 * std::exp(-sum * sum / (2 * squares)) : 1;
    EXPECT_GE(SignFlipBound(differences), ExactSignFlipP(differences)) << trial;
    EXPECT_LE(SignFlipBound(differences), hoeffding * (1 + 1e-9)) << trial;
  }
}

TEST(SignFlip, TheBoundIsExactWhenAllSignsAgreeAndIsNeverZero) {
  std::vector<double> differences(20);
  std::iota(differences.begin(), differences.end(), -20);
  EXPECT_NEAR(SignFlipBound(differences) / std::ldexp(2, -20), 1, 1e-6);
  EXPECT_GT(SignFlipBound(std::vector<double>(5000, 1e200)), 0);
}

TEST(SignFlip, TheFlipsStopGrowingAtAHundredComparisons) {
  const std::vector<double> clear(60, 1);
  EXPECT_EQ(PairedPValue(clear, 1, 0), 1 / 2000.0);
  EXPECT_EQ(PairedPValue(clear, 100, 0), 1 / 20001.0);
  EXPECT_EQ(PairedPValue(clear, 101, 0), SignFlipBound(clear));
  const std::vector<double> unclear{3, -1, 2, 1, -2, 4, 1};
  EXPECT_EQ(PairedPValue(unclear, 1'000'000'000, 0), SignFlipTest(unclear, 20000, 0));
}

TEST(RatioInterval, ResamplesPairs) {
  // The last pair is left out of 32% of the resamples, whose ratio is then 2.
  const std::vector tops{2.0, 2.0, 2.0, 2.0};
  const Interval interval = RatioInterval(tops, std::vector{1.0, 1.0, 1.0, 1.01}, 0);
  EXPECT_DOUBLE_EQ(interval.mean, 8 / 4.01);
  // Student's interval for the log ratio reaches further, since the pairs are few.
  EXPECT_NEAR(interval.high, 8 / 4.01 * std::exp(3.1824 * 0.0025 / 1.0025), 1e-5);
  // A resample without the first pair has no bottom, so the percentiles have no bound.
  EXPECT_EQ(RatioInterval(tops, std::vector{1.0, 0.0, 0.0, 0.0}, 0).high, INFINITY);
  EXPECT_TRUE(
      std::isnan(RatioInterval(std::vector{6.0, 2.0, 1.0}, std::vector{3.0, 2.0, 2.0}, 0).low));
}

TEST(Holm, StepsDownAndStaysMonotone) {
  EXPECT_THAT(Holm(std::vector{0.04, 0.01, 0.03, 0.6}),
              testing::Pointwise(testing::DoubleEq(), {0.09, 0.04, 0.09, 0.6}));
}

// Both methods estimate the same interval, and 9,999 resamples fix its ends to about 2% of its
// width.
TEST(RatioInterval, TheFormulaForManyPromptsContinuesTheBootstrap) {
  std::mt19937_64 random = Seeded(3);
  std::exponential_distribution<double> exponential;
  std::vector<double> tops;
  std::vector<double> bottoms;
  for (size_t i = 0; i <= kMostToBootstrap; ++i) {
    bottoms.push_back(exponential(random));
    tops.push_back(bottoms.back() + exponential(random));
  }
  const Interval formula = RatioInterval(tops, bottoms, 0);
  tops.pop_back();
  bottoms.pop_back();
  const Interval bootstrap = RatioInterval(tops, bottoms, 0);
  const double width = bootstrap.high - bootstrap.low;
  EXPECT_NEAR(formula.low, bootstrap.low, 0.06 * width);
  EXPECT_NEAR(formula.high, bootstrap.high, 0.06 * width);
}

TEST(Moments, HaveASpreadAtAnyScale) {
  for (const double scale : {1e-300, 1e-170, 1e-90, 1.0, 1e100}) {
    Moments moments;
    for (const double x : {1, 2, 3}) moments.Add(x * scale);
    EXPECT_NEAR(moments.sd() / scale, 1, 1e-12);
  }
}

}  // namespace
}  // namespace decodelab
