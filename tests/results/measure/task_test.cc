// The task's metrics, from strategies on toy models, against what enumeration gives.
#include <ranges>

#include "results/measure/toy_task.h"

namespace decodelab {
namespace {

// Goes through every way to cast `draws` more votes.
// NOLINTNEXTLINE(misc-no-recursion)
double TrueVote(const AnswerChances& chances, size_t draws, std::map<std::string, int> votes = {}) {
  if (draws == 0) {
    votes.erase("");
    if (!votes.contains("b")) return 0;
    const auto counts = votes | std::views::values;
    if (std::ranges::max(counts) > votes["b"]) return 0;
    return 1 / static_cast<double>(std::ranges::count(counts, votes["b"]));
  }
  double total = 0;
  for (const auto& [answer, chance] : chances) {
    std::map<std::string, int> with_it = votes;
    ++with_it[answer];
    total += chance * TrueVote(chances, draws - 1, with_it);
  }
  return total;
}

Metrics TrueMetrics(const AnswerChances& chances, std::span<const size_t> ks) {
  Metrics truth{{"accuracy", chances.at("b")}};
  for (const size_t k : ks) {
    truth[NameAtK("pass", k)] = 1 - std::pow(1 - chances.at("b"), k);
    truth[NameAtK("vote", k)] = TrueVote(chances, k);
  }
  return truth;
}

const std::vector<size_t> kValuesOfK{1, 2, 3, 6};
// Enough to show the bias of a plain vote, which is the smallest of those planted below.
constexpr size_t kRepeatsForBias = 12000;

TEST(Task, AccuracyPassAndVoteAreUnbiased) {
  const Settings truncated =
      Settings().Set(option::kTemperature, 0.7).Set(option::kTopK, int64_t{3});
  for (const char* strategy :
       {"ancestral", "coupled_ancestral", "stochastic_beam", "incremental"}) {
    for (const Settings& transforms : {Settings(), truncated}) {
      Settings cell = CellSettings(strategy, 6, 3);
      for (const auto& [name, value] : transforms.values()) cell.Set(name, value);
      ToyTask task(ToyModel::Random(4, 3), cell);
      task.options.task.at = kValuesOfK;
      const std::map<std::string, Moments> estimates = task.Repeat(kRepeatsForBias);
      for (const auto& [name, truth] : TrueMetrics(task.TrueAnswers(), kValuesOfK)) {
        EXPECT_LT(BiasOf(estimates.at(name), truth), 5) << strategy << " " << name;
      }
    }
  }
}

Settings TargetTask(const std::string& strategy, int64_t samples) {
  return CellSettings(strategy, samples, 3).Set(option::kForbid, "ca|aa").Set(option::kPower, 1.5);
}

TEST(Task, ExactSamplersOfATargetAreUnbiasedForIt) {
  // The last set holds every allowed sequence.
  for (const Settings& cell : {TargetTask("astar", 6), TargetTask("astar_distinct", 6),
                               TargetTask("astar_distinct", 50)}) {
    ToyTask task(ToyModel::Random(4, 3), cell);
    task.options.task.at = kValuesOfK;
    const bool exhaustive = cell.Get(option::kSamples) == 50;
    const std::map<std::string, Moments> estimates = task.Repeat(exhaustive ? 200 : 4000);
    for (const auto& [name, truth] : TrueMetrics(task.TrueAnswers(), kValuesOfK)) {
      if (exhaustive && !name.starts_with("vote")) {
        EXPECT_NEAR(estimates.at(name).mean(), truth, 1e-6) << name;
      } else {
        EXPECT_LT(BiasOf(estimates.at(name), truth), 5) << cell.Get(option::kStrategy) << name;
      }
    }
    EXPECT_FALSE(estimates.contains("certified"));
  }
}

TEST(Task, SmcHasAWeightedAccuracyAndHitsOnlyForItsWholeSet) {
  ToyTask task(ToyModel::Random(4, 3), TargetTask("smc", 512).Set("ess_threshold", 0.0));
  task.options.task.at = {4, 512};
  const std::map<std::string, Moments> estimates = task.Repeat(200);
  using testing::Key;
  EXPECT_THAT(estimates, testing::ElementsAre(Key("accuracy"), Key("hit_at_512"), Key("normalizer"),
                                              Key("rows_at_512"), Key("tokens_at_512")));
  const double truth = task.TrueAnswers().at("b");
  EXPECT_LT(BiasOf(estimates.at("accuracy"), truth), 5);
  // The same sequences without their weights.
  const ToyTask masked(ToyModel::Random(4, 3), TargetTask("ancestral", 512));
  EXPECT_GT(BiasOf(masked.Repeat(200).at("accuracy"), truth), 5);
}

TEST(Task, AFailedSequenceIsAWrongDrawThatCostItsLastStep) {
  for (const char* strategy : {"ancestral", "smc"}) {
    const Settings cell =
        CellSettings(strategy, 2, 3).Set(option::kTopK, 1).Set(option::kConstraint, "bbc");
    const Metrics metrics = ToyTask(Fixed({0.2, 0.5, 0.2, 0.1}), cell).RunOnce();
    EXPECT_EQ(metrics.at("accuracy"), 0);
    EXPECT_EQ(metrics.at("hit_at_2"), 0);
    EXPECT_EQ(metrics.at("rows_at_2"), 3);
    EXPECT_EQ(metrics.at("tokens_at_2"), 6);
  }
}

TEST(Task, TheUsualFormulaAndAPlainCountAreBiasedOnADistinctSample) {
  ToyTask task(ToyModel::Random(4, 3), CellSettings("stochastic_beam", 6, 3));
  task.options.task.at = kValuesOfK;
  task.design.cells[0].guarantee = Guarantee::kIndependent;
  const std::map<std::string, Moments> estimates = task.Repeat(kRepeatsForBias);
  const Metrics truth = TrueMetrics(task.TrueAnswers(), kValuesOfK);
  for (const char* name : {"accuracy", "pass_at_6", "vote_at_6"}) {
    EXPECT_GT(BiasOf(estimates.at(name), truth.at(name)), 5) << name;
  }
}

TEST(Task, ASetThatHoldsEverySequenceStandsForAllTheDrawsAskedFor) {
  ToyTask task(ToyModel::Random(4, 3), CellSettings("stochastic_beam", 6, 1));
  task.options.task.at = kValuesOfK;
  const std::map<std::string, Moments> estimates = task.Repeat(300);
  for (const auto& [name, truth] : TrueMetrics(task.TrueAnswers(), kValuesOfK)) {
    if (name.starts_with("vote")) {
      EXPECT_LT(BiasOf(estimates.at(name), truth), 5) << name;
    } else {
      EXPECT_NEAR(estimates.at(name).mean(), truth, 1e-6) << name;
    }
  }
}

TEST(Task, TheGainAndCostOfKAreThoseOfARunOfK) {
  for (const char* strategy : {"stochastic_beam", "incremental", "arithmetic", "mirostat"}) {
    const ToyModel model = ToyModel::Random(4, 5);
    const auto large = ToyTask(model, CellSettings(strategy, 8, 4)).Repeat(1500);
    const auto small = ToyTask(model, CellSettings(strategy, 2, 4)).Repeat(1500);
    for (const char* name : {"hit_at_2", "rows_at_2", "tokens_at_2"}) {
      const double error = std::hypot(large.at(name).sd(), small.at(name).sd()) / std::sqrt(1500);
      EXPECT_LT(std::abs(large.at(name).mean() - small.at(name).mean()), 5 * error)
          << strategy << " " << name;
    }
  }
}

TEST(Task, CostsAreDistinctPrefixesAndTokens) {
  ToyTask(ToyModel::Random(4, 5), CellSettings("ancestral", 8, 4))
      .Run(50, [](const SavedSet& set, const MeasuredSet&, const Metrics& metrics) {
        std::set<std::vector<Token>> prefixes;
        double tokens = 0;
        for (size_t k = 1; k <= 8; ++k) {
          std::vector<Token> prefix;
          for (const Token token : set.result.samples[k - 1].tokens) {
            prefixes.insert(prefix);
            prefix.push_back(token);
            ++tokens;
          }
          if (!std::has_single_bit(k)) continue;
          EXPECT_EQ(metrics.at(NameAtK("rows", k)), prefixes.size());
          EXPECT_EQ(metrics.at(NameAtK("tokens", k)), tokens);
        }
        EXPECT_EQ(metrics.at("rows_at_8"), set.result.model_rows + 1);
      });
}

TEST(Task, ASearchPaysForTheWorkThatItRejects) {
  ToyTask(ToyModel::Random(4, 5), CellSettings("beam", 4, 5).Set(option::kBeamWidth, int64_t{4}))
      .Run(1, [](const SavedSet& set, const MeasuredSet&, const Metrics& metrics) {
        EXPECT_EQ(metrics.at("rows_at_4"), set.result.model_rows + 1);
        EXPECT_GE(metrics.at("tokens_at_4"), metrics.at("rows_at_4"));
      });
}

TEST(Task, AMetricThatIsNotValidForAStrategyIsLeftOut) {
  const auto names = [](const Settings& cell) {
    ToyTask task(ToyModel::Random(4, 3), cell);
    task.options.task.at = {3, 4};
    std::string joined;
    for (const auto& [name, value] : task.RunOnce()) joined += name + ' ';
    return joined;
  };
  const std::string all =
      "accuracy certified hit_at_3 hit_at_4 pass_at_3 pass_at_4 rows_at_3 rows_at_4 "
      "tokens_at_3 tokens_at_4 vote_at_3 vote_at_4 ";
  EXPECT_EQ(names(CellSettings("ancestral", 4, 3)), all);
  EXPECT_EQ(names(CellSettings("incremental", 4, 3)), all);
  EXPECT_EQ(names(CellSettings("arithmetic", 4, 3)),
            "accuracy certified hit_at_4 rows_at_4 tokens_at_4 ");
  EXPECT_EQ(names(CellSettings("beam", 4, 3)),
            "accuracy certified hit_at_3 hit_at_4 rows_at_4 tokens_at_4 ");
  EXPECT_EQ(names(CellSettings("incremental", 4, 3).Set("until_mass", 0.1)),
            "certified hit_at_4 rows_at_4 tokens_at_4 ");
}

std::string LikeliestOf(AnswerChances chances) {
  chances.erase("");
  return std::ranges::max_element(chances, {}, &AnswerChances::value_type::second)->first;
}

std::string LeaderOf(const AnswerDistribution& distribution) {
  return std::ranges::max(distribution.answers, {}, &AnswerProbability::lower_bound).answer;
}

TEST(Task, BoundsHoldAndACertificateIsNeverWrong) {
  const Strings strategies{"ancestral",   "coupled_ancestral", "stochastic_beam",
                           "incremental", "arithmetic",        "beam"};
  std::mt19937_64 random = Seeded(7);
  std::array<size_t, 2> sets_by_certificate{};
  for (uint64_t seed = 0; seed < 240; ++seed) {
    const auto samples = static_cast<int64_t>(1 + random() % 24);
    const auto length = static_cast<int64_t>(1 + random() % 3);
    const auto spread = static_cast<float>(1 + random() % 8);
    Settings cell = CellSettings(strategies[seed % strategies.size()], samples, length);
    if (random() % 2 == 0) cell.Set(option::kTopP, 0.9);
    const ToyTask task(ToyModel::Random(4, seed, spread), cell);
    const AnswerChances truth = task.TrueAnswers();
    task.Run(5, [&](const SavedSet&, const MeasuredSet& result, const Metrics& metrics) {
      // The model's logits are floats, and the truth is worked out in doubles.
      for (const AnswerProbability& row : result.distribution.answers) {
        EXPECT_LE(row.lower_bound, truth.at(row.answer) + 1e-6) << seed;
        EXPECT_GE(row.upper_bound, truth.at(row.answer) - 1e-6) << seed;
      }
      const bool certified = metrics.at("certified") > 0;
      ++sets_by_certificate[certified ? 1 : 0];
      if (certified) {
        EXPECT_EQ(LeaderOf(result.distribution), LikeliestOf(truth)) << seed;
      }
    });
  }
  EXPECT_THAT(sets_by_certificate, testing::Each(testing::Gt(200)));
}

TEST(Task, LevelAnswersAreNeverCertified) {
  const ToyTask task(Fixed({0.4, 0.4, 0.1, 0.1}), CellSettings("stochastic_beam", 8, 1));
  EXPECT_EQ(task.RunOnce().at("certified"), 0);
}

TEST(Task, UntilCertifiedFindsTheAnswerOfFullEnumerationAndStopsThere) {
  size_t drawn = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Settings cell = CellSettings("incremental", 40, 3);  // There are 40 sequences.
    cell.Set("until_certified", true).Set(option::kAnswer, kLastLetter);
    ToyTask task(ToyModel::Random(4, seed, 5), cell);
    task.options.task.select = {"vote"};
    const std::string likeliest = LikeliestOf(task.TrueAnswers());
    task.Run(3, [&](const SavedSet& set, const MeasuredSet& result, const Metrics& metrics) {
      EXPECT_EQ(metrics.at("certified"), 1) << seed;
      EXPECT_EQ(set.marks.answers[result.selections[0].sample.value()], likeliest) << seed;

      const std::span<const Sample> samples = set.result.samples;
      const size_t fewer = samples.size() - 1;
      const WeightedSet earlier(samples.first(fewer), Sampling::kStopped, 40);
      const auto answers = std::span(set.marks.answers).first(fewer);
      EXPECT_EQ(DistributionOfAnswers(earlier, answers, true).certified, false) << seed;
      drawn += samples.size();
    });
  }
  EXPECT_LT(drawn, 60 * 3 * 40 / 2);
}

TEST(Task, TheEstimatesOfAnswersAreUnbiased) {
  const ToyTask task(ToyModel::Random(4, 3), CellSettings("stochastic_beam", 4, 3));
  std::map<std::string, Moments> estimates;
  task.Run(3000, [&](const SavedSet&, const MeasuredSet& result, const Metrics&) {
    AnswerChances found{{"a", 0}, {"b", 0}, {"c", 0}};
    for (const AnswerProbability& row : result.distribution.answers) {
      found.at(row.answer) = row.estimate;
    }
    for (const auto& [answer, estimate] : found) estimates[answer].Add(estimate);
  });
  const AnswerChances truth = task.TrueAnswers();
  for (const auto& [answer, moments] : estimates) {
    EXPECT_LT(BiasOf(moments, truth.at(answer)), 5) << answer;
  }
}

}  // namespace
}  // namespace decodelab
