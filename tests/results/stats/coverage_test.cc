// How often intervals hold the truth, and how often equal means are called clearly different.
#include <fmt/format.h>

#include <functional>

#include "decodelab/results/stats/paired.h"
#include "support.h"

namespace decodelab {
namespace {

constexpr double kAlike = INFINITY;
constexpr double kAllOrNothing = 0;

// Prompts whose chances of a right answer have a beta distribution.
struct Population {
  size_t prompts;
  double accuracy;
  double concentration;

  [[nodiscard]] double DrawChance(std::mt19937_64& random) const {
    if (concentration == kAlike) return accuracy;
    if (concentration == kAllOrNothing) {
      return std::bernoulli_distribution(accuracy)(random) ? 1 : 0;
    }
    const double right = std::gamma_distribution(accuracy * concentration)(random);
    return right / (right + std::gamma_distribution((1 - accuracy) * concentration)(random));
  }
};

struct Sampler {
  int samples;
  bool is_greedy = false;  // Whether all its draws for a prompt are the same.

  [[nodiscard]] double DrawShare(double chance, std::mt19937_64& random) const {
    const int draws = is_greedy ? 1 : samples;
    int right = 0;
    for (int i = 0; i < draws; ++i) right += std::bernoulli_distribution(chance)(random) ? 1 : 0;
    return right / static_cast<double>(draws);
  }
};

struct Grid {
  std::vector<size_t> prompts;
  std::vector<double> accuracies;
  std::vector<double> concentrations;
  // A place is left once it has had the fewest trials and is within the limit, or has had the most.
  int fewest_trials;
  int most_trials;
  double lower_limit = 1;  // Takes the place of a higher limit, to measure the worst rates well.
};

const Grid kQuickGrid{
    {5, 8, 30, 100}, {0.02, 0.1, 0.5, 0.95}, {kAlike, 1, kAllOrNothing}, 200, 8000};
const Grid kFullGrid{{5, 6, 8, 12, 20, 30, 50, 100},
                     {0.02, 0.05, 0.1, 0.3, 0.5, 0.8, 0.95},
                     {kAlike, 10, 1, kAllOrNothing},
                     2000,
                     10000,
                     0.05};
const Grid kRareEvents{{30}, {0.02}, {kAlike}, 200, 200};

struct WorstPlace {
  double rate = 0;
  std::string place{};
};

using ErrorTrial = std::function<bool(const Population&, std::mt19937_64&)>;

// The highest rate at which `errs` returns true.
WorstPlace WorstErrorRate(const Grid& grid, double limit, const ErrorTrial& errs) {
  std::mt19937_64 random = Seeded(0);
  WorstPlace worst;
  for (const size_t prompts : grid.prompts) {
    for (const double accuracy : grid.accuracies) {
      for (const double concentration : grid.concentrations) {
        double errors = 0;
        int trials = 0;
        while (trials < grid.fewest_trials ||
               (errors > std::min(limit, grid.lower_limit) * trials && trials < grid.most_trials)) {
          for (int i = 0; i < 200; ++i, ++trials) {
            errors += errs({prompts, accuracy, concentration}, random) ? 1 : 0;
          }
        }
        if (errors / trials <= worst.rate) continue;
        worst = {errors / trials, fmt::format("{} prompts, accuracy {}, concentration {}", prompts,
                                              accuracy, concentration)};
      }
    }
  }
  return worst;
}

using Shares = std::vector<double>;

ErrorTrial Misses(Sampler sampler, const std::function<Interval(const Shares&)>& interval_of) {
  return [=](const Population& population, std::mt19937_64& random) {
    Shares shares;
    for (size_t i = 0; i < population.prompts; ++i) {
      shares.push_back(sampler.DrawShare(population.DrawChance(random), random));
    }
    const Interval interval = interval_of(shares);
    return !(interval.low <= population.accuracy && population.accuracy <= interval.high);
  };
}

// `judge` gets the shares of two cells of equal accuracy, and the step of one draw in the first.
ErrorTrial ErrsOnPair(Sampler own, Sampler baseline,
                      const std::function<bool(const Shares&, const Shares&, double)>& judge) {
  return [=](const Population& population, std::mt19937_64& random) {
    Shares own_shares;
    Shares baseline_shares;
    for (size_t i = 0; i < population.prompts; ++i) {
      const double chance = population.DrawChance(random);
      own_shares.push_back(own.DrawShare(chance, random));
      baseline_shares.push_back(baseline.DrawShare(chance, random));
    }
    return judge(own_shares, baseline_shares, 1.0 / own.samples);
  };
}

Interval OfShare(const Shares& shares) { return BoundedInterval(shares, 0, 1); }

bool IsClear(const Shares& own, const Shares& baseline, double step) {
  return CompareShares(own, baseline, step, 1, 0).p_value < kSignificanceLevel;
}

bool ExcludesZero(const Shares& own, const Shares& baseline, double step) {
  const Interval interval = CompareShares(own, baseline, step, 1, 0).interval;
  return !(interval.low <= 0 && 0 <= interval.high);
}

// One draw is also greedy decoding. The last stands for sampling at a temperature near 0.
const std::vector<std::pair<Sampler, Sampler>> kPairsOfSamplers{
    {{1}, {64}}, {{4}, {64}}, {{4}, {4}}, {{64}, {64}}, {{64, true}, {64}}};

void ExpectAtMost(double limit, const Grid& grid, const std::string& what, const ErrorTrial& errs) {
  const WorstPlace worst = WorstErrorRate(grid, limit, errs);
  testing::Test::RecordProperty(what, fmt::format("{:.4f} at {}", worst.rate, worst.place));
  EXPECT_LE(worst.rate, limit) << what << " at " << worst.place;
}

std::string NameOf(Sampler own, Sampler baseline) {
  return fmt::format("{}{}_against_{}", own.is_greedy ? "greedy_" : "", own.samples,
                     baseline.samples);
}

void ExpectCoverage(const Grid& grid) {
  for (const int samples : {1, 4, 64}) {
    ExpectAtMost(0.1, grid, fmt::format("misses_{}", samples), Misses({samples}, OfShare));
  }
}

void ExpectFewFalseAlarms(const Grid& grid) {
  for (const auto& [own, baseline] : kPairsOfSamplers) {
    ExpectAtMost(0.06, grid, "clear_" + NameOf(own, baseline), ErrsOnPair(own, baseline, IsClear));
  }
}

// As for two models: each cell has chances of its own, and in the second all prompts are alike.
void ExpectFewFalseAlarmsBetweenModels(const Grid& grid) {
  for (const int samples : {4, 64}) {
    const ErrorTrial errs = [samples](const Population& population, std::mt19937_64& random) {
      Shares own;
      Shares baseline;
      for (size_t i = 0; i < population.prompts; ++i) {
        own.push_back(Sampler{samples}.DrawShare(population.DrawChance(random), random));
        baseline.push_back(Sampler{64}.DrawShare(population.accuracy, random));
      }
      return IsClear(own, baseline, 1.0 / samples);
    };
    ExpectAtMost(0.06, grid, fmt::format("clear_between_models_{}", samples), errs);
  }
}

void ExpectCoverageOfDifferences(const Grid& grid) {
  for (const auto& [own, baseline] : kPairsOfSamplers) {
    ExpectAtMost(0.1, grid, "misses_" + NameOf(own, baseline),
                 ErrsOnPair(own, baseline, ExcludesZero));
  }
}

// A place whose true rate is 5% is still above 6% after 8,000 trials with a chance of 3e-5, and
// most rates are far lower. So each of these four tests has false alarms below 1e-2.
TEST(Coverage, AnIntervalForAShareCoversAtLeast90Percent) { ExpectCoverage(kQuickGrid); }
TEST(Coverage, EqualSharesAreClearAtMost6Percent) { ExpectFewFalseAlarms(kQuickGrid); }
TEST(Coverage, EqualSharesOfUnlikeModelsAreClearAtMost6Percent) {
  ExpectFewFalseAlarmsBetweenModels(kQuickGrid);
}
TEST(Coverage, AnIntervalForADifferenceCoversAtLeast90Percent) {
  ExpectCoverageOfDifferences(kQuickGrid);
}

// It takes minutes. docs/statistics.md has its command and its results.
TEST(Coverage, DISABLED_OnTheFullGrid) {
  ExpectCoverage(kFullGrid);
  ExpectFewFalseAlarms(kFullGrid);
  ExpectFewFalseAlarmsBetweenModels(kFullGrid);
  ExpectCoverageOfDifferences(kFullGrid);
}

// The true rates are about 0.55, 0.55 and 0.17, so false alarms are below 1e-3.
TEST(Coverage, ResamplingAndSignsAloneFail) {
  const auto resampled = [](const Shares& shares) { return MeanInterval(shares, 0); };
  EXPECT_GT(WorstErrorRate(kRareEvents, 0.1, Misses({1}, resampled)).rate, 0.1);
  const auto by_signs = [](const Shares& own, const Shares& baseline, double /*step*/) {
    Shares differences(own.size());
    std::ranges::transform(own, baseline, differences.begin(), std::minus());
    return PairedPValue(differences, 1, 0) < kSignificanceLevel;
  };
  EXPECT_GT(WorstErrorRate(kRareEvents, 0.06, ErrsOnPair({1}, {64}, by_signs)).rate, 0.06);
  const Grid rarer{{12}, {0.02}, {kAlike}, 400, 400};
  EXPECT_GT(WorstErrorRate(rarer, 0.06, ErrsOnPair({4}, {64}, by_signs)).rate, 0.06);
}

// Its true rate is above 0.97, so false alarms are below 1e-6.
TEST(Coverage, ASmallGainOnManyDrawsIsFound) {
  const ErrorTrial misses_gain = [](const Population& population, std::mt19937_64& random) {
    Shares own;
    Shares baseline;
    for (size_t i = 0; i < population.prompts; ++i) {
      const double chance = population.DrawChance(random);
      own.push_back(Sampler{64}.DrawShare(chance + 0.2 * chance * (1 - chance), random));
      baseline.push_back(Sampler{64}.DrawShare(chance, random));
    }
    return !IsClear(own, baseline, 1 / 64.0);
  };
  EXPECT_LT(WorstErrorRate({{150}, {0.5}, {1}, 200, 200}, 0.1, misses_gain).rate, 0.1);
}

// One skewed draw for each prompt, against the mean of 64. With the made-up pair the true rate is
// below 0.04, and without it above 0.08, so false alarms are below 1e-3.
TEST(Coverage, EqualMeansOfSkewedDrawsAreClearAtMost6Percent) {
  const auto rate = [](bool adds_pair) {
    const ErrorTrial errs = [&](const Population& population, std::mt19937_64& random) {
      std::vector<double> own;
      std::vector<double> baseline;
      Skew skew;
      for (size_t i = 0; i < population.prompts; ++i) {
        std::exponential_distribution<double> exponential;
        Skew of_prompt;
        Moments moments;
        for (int j = 0; j < 64; ++j) {
          const double draw = std::pow(exponential(random), 2);
          of_prompt.Add(draw);
          moments.Add(draw);
        }
        skew.Pool(of_prompt);
        own.push_back(std::pow(exponential(random), 2));
        baseline.push_back(moments.mean());
      }
      const double step = adds_pair ? skew.size() * 63 / 64 : 0;
      return CompareMeans(own, baseline, step, 1, 0).p_value < kSignificanceLevel;
    };
    return WorstErrorRate({{10}, {0}, {kAlike}, 2000, 2000}, 0.06, errs).rate;
  };
  const double with_pair = rate(true);
  const double without_pair = rate(false);
  RecordProperty("rates", fmt::format("{} and {}", with_pair, without_pair));
  EXPECT_LE(with_pair, 0.06);
  EXPECT_GT(without_pair, 0.06);
}

// Clopper and Pearson's ends, and McNemar's exact test, are known in closed form here.
TEST(MadeUpValue, GivesTheExactMethodsForRightOrWrong) {
  Shares shares(30);
  EXPECT_EQ(OfShare(shares).low, 0);
  EXPECT_NEAR(OfShare(shares).high, 1 - std::pow(0.025, 1 / 30.0), 1e-3);
  shares[0] = 1;
  EXPECT_NEAR(OfShare(shares).low, 1 - std::pow(0.975, 1 / 30.0), 1e-4);
  std::fill_n(shares.begin(), 8, 1);
  EXPECT_NEAR(CompareShares(shares, Shares(30), 1, 1, 0).p_value, 2 / 256.0, 0.005);
}

TEST(MadeUpValue, WorksAtAnyScale) {
  for (const double scale : {1e-300, 1e-17, 1e100}) {
    std::vector<double> rare(30);
    rare[0] = scale;
    EXPECT_NEAR(MeanInterval(rare, 0).high / scale, 0.172, 1e-3);
  }
}

TEST(Skew, IsTheThirdMomentOverTheSecond) {
  Skew skew;
  for (const double draw : {1e6, 1e6, 1e6 + 8, 1e6}) skew.Add(draw);
  EXPECT_NEAR(skew.size(), (216.0 - 24) / (36 + 12), 1e-6);
}

}  // namespace
}  // namespace decodelab
