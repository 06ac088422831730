#include "decodelab/stats/inference.h"

#include "decodelab/system/thread_pool.h"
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
  EXPECT_TRUE(std::isnan(MeanInterval(std::vector{3.0}, 0).low));
  EXPECT_EQ(MeanInterval(std::vector{3.0, 3.0}, 0).high, 3);
  std::vector<double> rare(50);
  rare[0] = 1;
  const Interval interval = MeanInterval(rare, 0);
  EXPECT_EQ(interval.low, 0);
  EXPECT_NEAR(interval.high, 0.06, 0.021);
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

TEST(Holm, StepsDownAndStaysMonotone) {
  EXPECT_THAT(Holm(std::vector{0.04, 0.01, 0.03, 0.6}),
              testing::Pointwise(testing::DoubleEq(), {0.09, 0.04, 0.09, 0.6}));
}

}  // namespace
}  // namespace decodelab
