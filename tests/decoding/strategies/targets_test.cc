// The samplers of a target, against enumeration. Each fit has a false-alarm rate of 1e-6.
#include "targets.h"
#include "decodelab/decoding/strategies/frontier.h"
#include "decodelab/decoding/strategies/mcmc.h"
#include "decodelab/decoding/strategies/stochastic_beam.h"
#include "decodelab/results/findings/target_messages.h"
#include "decodelab/results/measure/normalizer.h"
#include "decodelab/results/stats/inference.h"

namespace decodelab {
namespace {

constexpr double kTargetFalseAlarm = 1e-6;
constexpr size_t kTargetRepeats = 8000;

class Target : public testing::TestWithParam<TargetCase> {
 protected:
  [[nodiscard]] Settings Cell(const std::string& strategy, int64_t samples) const {
    return WithStrategy(GetParam().settings, strategy, samples);
  }

  const ToyBench toy = TargetBench();
  const Masses true_masses = EnumerateTarget(toy, GetParam().settings);
  const double normalizer = TotalOf(true_masses);
};
INSTANTIATE_TEST_SUITE_P(Toy, Target, testing::ValuesIn(TargetCases()),
                         [](const auto& info) { return info.param.name; });

TEST_P(Target, AStarDrawsIndependentlyFromIt) {
  const std::vector<SetResult> sets = toy.Run(Cell("astar", 2), kTargetRepeats);
  EXPECT_GT(FitToTarget(sets, true_masses, 1, false), kTargetFalseAlarm);
  EXPECT_GT(FitToTarget(sets, true_masses, 2, false), kTargetFalseAlarm);
  // So does a late draw, which is more often a repeat.
  const std::vector<SetResult> large = toy.Run(Cell("astar", kTargetRepeats));
  std::vector<SetResult> each;
  for (const Sample& sample : large[0].samples) each.push_back({{sample}});
  EXPECT_GT(FitToTarget(each, true_masses, 1, false), kTargetFalseAlarm);
}

TEST_P(Target, AStarDistinctDrawsFromItWithoutReplacement) {
  const std::vector<SetResult> sets = toy.Run(Cell("astar_distinct", 2), kTargetRepeats);
  EXPECT_GT(FitToTarget(sets, true_masses, 1, true), kTargetFalseAlarm);
  EXPECT_GT(FitToTarget(sets, true_masses, 2, true), kTargetFalseAlarm);
}

// Failed sequences are left out, which is the most that can be done for these.
TEST_P(Target, MaskingAndAPrunedStochasticBeamDoNotDrawFromIt) {
  Registry registry = BuiltinRegistry();
  // It keeps the best keys of the target's own tree at each level, as if none could be lost.
  const auto pruned = [](Search& search) -> Task<Prefixes> {
    Prefixes beam(1, KeyedRoot(search));
    while (!beam.empty() && !beam[0].finished()) {
      const auto children = [&](size_t, const Distribution& next) {
        return KeyedTargetChildren(search, beam[0], next, 1);
      };
      const std::vector<Extension> best = co_await search.Best(beam, 1, children);
      if (best.empty()) co_return Prefixes();
      beam[0] = KeyedExtend(search, beam[0], {best[0].candidate, best[0].score});
    }
    co_return beam;
  };
  registry.Add(Strategy{.name = "pruned", .run = pruned});
  const ToyBench bench = TargetBench(registry);
  for (const char* strategy : {"ancestral", "stochastic_beam", "pruned"}) {
    std::vector<SetResult> sets = bench.Run(Cell(strategy, 2), kTargetRepeats);
    std::erase_if(sets, [](const SetResult& set) {
      return set.samples.empty() || set.samples[0].finish == Finish::kFailed;
    });
    EXPECT_LT(FitToTarget(sets, true_masses, 1, true), kTargetFalseAlarm) << strategy;
  }
}

TEST_P(Target, EveryStrategyRecordsItsMassOrFails) {
  const double power = GetParam().settings.Get(option::kPower);
  for (const Strategy& strategy : Builtin().strategies()) {
    if (strategy.follows_text()) continue;
    SCOPED_TRACE(strategy.name);
    for (const SetResult& set : toy.Run(Cell(strategy.name, 4), 40)) {
      ASSERT_FALSE(set.samples.empty());
      for (const Sample& sample : set.samples) {
        const double log_target = sample.log_target.value();
        if (sample.finish == Finish::kFailed) {
          EXPECT_NE(strategy.aim, Aim::kExact);
          EXPECT_EQ(log_target, -INFINITY);
          EXPECT_EQ(sample.log_weight.value_or(-INFINITY), -INFINITY);
          continue;
        }
        ASSERT_TRUE(true_masses.contains(sample.tokens)) << sample.text;
        EXPECT_NEAR(log_target, std::log(true_masses.at(sample.tokens)), 1e-5);
        if (strategy.aim == Aim::kStepByStep) {
          EXPECT_EQ(sample.log_weight, log_target - sample.sampler_logprob);
        } else {
          EXPECT_NEAR(sample.sampler_logprob, log_target / power, 1e-12);
          EXPECT_EQ(sample.log_weight.has_value(), strategy.name == "smc");
        }
      }
    }
  }
}

// Five standard errors are a false-alarm rate of 6e-7.
TEST_P(Target, EstimatorsOfTheNormalizerAreUnbiased) {
  const Settings always = Cell("smc", 4).Set("ess_threshold", 1.0);
  for (const Settings& settings : {Cell("ancestral", 4), Cell("arithmetic", 4), Cell("astar", 6),
                                   Cell("astar_distinct", 6), Cell("smc", 4), always}) {
    const Strategy& strategy = Builtin().FindStrategy(settings.Get(option::kStrategy));
    SCOPED_TRACE(strategy.name);
    const std::vector<Estimator> estimators =
        ParseEstimators(EstimatorsFor(strategy, settings, true));
    const Sampling sampling = strategy.name == "astar_distinct"
                                  ? Sampling::kArrivals
                                  : SamplingOf(strategy.guarantee, false);
    Moments moments;
    for (const SetResult& set : toy.Run(settings, kTargetRepeats)) {
      const WeightedSet weighted(set.samples, sampling, settings.Get(option::kSamples));
      const std::vector<Estimate> estimates =
          EstimateNormalizer(set, weighted, {.target = CellTarget{strategy.aim}}, estimators);
      moments.Add(estimates.at(0).value);
      ASSERT_EQ(estimates.size(), 3);
      ASSERT_LE(estimates[1].value, normalizer * (1 + 1e-5));
      ASSERT_GE(estimates[2].value, normalizer * (1 - 1e-5));
    }
    const double error = moments.sd() / std::sqrt(kTargetRepeats);
    EXPECT_NEAR(moments.mean(), normalizer, 5 * error);
    EXPECT_LT(error, 0.02 * normalizer) << "too noisy to show a bias";
  }
}

TEST_P(Target, BestFirstBoundsHoldAtEveryBudgetAndMeet) {
  std::vector<double> ordered;
  for (const auto& [tokens, mass] : true_masses) ordered.push_back(mass);
  std::ranges::sort(ordered, std::greater());

  double lower = 0;
  double upper = 1;
  SetResult set;
  for (int64_t rows = 0; rows == 0 || set.outcome.out_of_rows; ++rows) {
    set = toy.Run(Cell("best_first", 2000).Set(kMaxRows, rows))[0];
    ASSERT_EQ(set.model_rows, rows);
    const double next_lower = std::exp(set.outcome.log_lower_bound.value());
    const double next_upper = std::exp(set.outcome.log_upper_bound.value());
    ASSERT_GE(next_lower, lower);
    ASSERT_LE(next_upper, upper * (1 + 1e-12));
    lower = next_lower;
    upper = next_upper;
    ASSERT_LE(lower, normalizer * (1 + 1e-5));
    ASSERT_GE(upper, normalizer * (1 - 1e-5));
    for (size_t i = 0; i < set.samples.size(); ++i) {
      ASSERT_NEAR(set.samples[i].log_target.value(), std::log(ordered[i]), 1e-5);
    }
  }
  EXPECT_EQ(lower, upper);
  EXPECT_EQ(set.samples.size(), true_masses.size());
}

TEST_P(Target, UntilGapStopsAtTheFirstRowThatClosesIt) {
  const auto gap = [](const SetResult& set) {
    return -std::expm1(set.outcome.log_lower_bound.value() - set.outcome.log_upper_bound.value());
  };
  const Settings cell = Cell("best_first", 2).Set("until_gap", 0.2);
  const SetResult set = toy.Run(cell)[0];
  EXPECT_FALSE(set.outcome.out_of_rows);
  EXPECT_LE(gap(set), 0.2);
  EXPECT_LE(set.samples.size(), 2);
  const SetResult before = toy.Run(Settings(cell).Set(kMaxRows, set.model_rows - 1))[0];
  EXPECT_TRUE(before.outcome.out_of_rows);
  EXPECT_GT(gap(before), 0.2);
}

// Exact draws from the target, and then one Metropolis-Hastings step from each.
Task<Prefixes> StepFromTarget(Search& search, bool length_factor) {
  const Prefixes exact = co_await Builtin().FindStrategy("astar").run(search);
  std::map<uint64_t, Trajectory> trajectories;  // By the id of the sequence.
  std::vector<Trajectory> chains;
  std::vector<Noise> noises;
  for (const Prefix& sequence : exact) {
    const std::vector<Token> tokens = sequence.tokens();
    Trajectory& chain = trajectories[sequence.id()];
    while (chain.size() <= tokens.size()) {
      chain.push_back(co_await search.Follow(std::span(tokens).first(chain.size())));
    }
    chains.push_back(chain);
    noises.push_back(search.noise("step").Fork(noises.size()));
  }
  const auto acceptance = [&](const Trajectory& current, const Trajectory& proposed) {
    const double lengths = std::log(current.size() - 1) - std::log(proposed.size() - 1);
    return LogAcceptance(current, proposed) - (length_factor ? 0 : lengths);
  };
  chains = co_await MetropolisStep(search, chains, noises, acceptance);
  Prefixes states;
  for (const Trajectory& chain : chains) states.push_back(chain.back());
  co_return states;
}

Registry WithOneStep() {
  Registry registry = BuiltinRegistry();
  for (const bool length_factor : {true, false}) {
    registry.Add(Strategy{.name = length_factor ? "step" : "careless_step",
                          .run = [=](Search& s) { return StepFromTarget(s, length_factor); },
                          .width = [](const Settings&) { return 64; },
                          .aim = Aim::kApproximate});
  }
  return registry;
}

double FitOfEach(const std::vector<Sample>& samples, const Masses& masses) {
  std::vector<SetResult> each;
  for (const Sample& sample : samples) each.push_back({{sample}});
  return FitToTarget(each, masses, 1, false);
}

double FitAfterOneStep(const ToyBench& bench, const Settings& target, const std::string& step) {
  const SetResult set = bench.Run(WithStrategy(target, step, kTargetRepeats))[0];
  return FitOfEach(set.samples, EnumerateTarget(bench, target));
}

// tests/decoding/constraints/test_real_targets.py holds best_first's masses to those of
// transformers.
TEST(Library, OneMcmcStepStaysOnATargetOfGpt2AndNeedsItsLengthFactor) {
  const LanguageModel model("openai-community/gpt2", {.quiet = true}, WithOneStep());
  const Settings target = Settings()
                              .Set(option::kTopK, 3)
                              .Set(option::kMaxNewTokens, 4)
                              .Set(option::kStop, {".", ","})
                              .Set(option::kForbid, "(?i)the")
                              .Set(option::kPower, 1.2);
  const auto generate = [&](const std::string& strategy, int64_t samples) {
    return model.Generate("My favourite colour is", WithStrategy(target, strategy, samples));
  };
  Masses masses;
  for (const Sample& sample : generate("best_first", 100)) {
    masses[sample.tokens] = std::exp(sample.log_target.value());
  }
  EXPECT_GT(FitOfEach(generate("step", kTargetRepeats), masses), kTargetFalseAlarm);
  EXPECT_LT(FitOfEach(generate("careless_step", kTargetRepeats), masses), kTargetFalseAlarm);
}

TEST_P(Target, OneMcmcStepStaysOnIt) {
  const Registry registry = WithOneStep();
  EXPECT_GT(FitAfterOneStep(TargetBench(registry), GetParam().settings, "step"), kTargetFalseAlarm);
}

// The factor matters as much as lengths vary, so this model ends often.
TEST(Mcmc, LeavesTheTargetWithoutItsLengthFactor) {
  const Registry registry = WithOneStep();
  const ToyBench bench(registry, Fixed({0.4, 0.3, 0.3}));
  const Settings target =
      Settings().Set(option::kMaxNewTokens, 5).Set(option::kForbid, "bb").Set(option::kPower, 1.2);
  EXPECT_GT(FitAfterOneStep(bench, target, "step"), kTargetFalseAlarm);
  EXPECT_LT(FitAfterOneStep(bench, target, "careless_step"), kTargetFalseAlarm);
}

TEST(Mcmc, StartsAsAncestralAndReachesTheTarget) {
  const ToyBench bench = TargetBench();
  const Settings target = TargetCases()[2].settings;
  const Settings cell = WithStrategy(target, "mcmc", 3000);
  const SetResult start = bench.Run(Settings(cell).Set("mcmc_steps", int64_t{0}))[0];
  EXPECT_EQ(TextsOf(start), TextsOf(bench.Run(WithStrategy(target, "ancestral", 3000))[0]));

  const SetResult end = bench.Run(Settings(cell).Set("mcmc_steps", int64_t{100}))[0];
  EXPECT_GT(FitOfEach(end.samples, EnumerateTarget(bench, target)), kTargetFalseAlarm);
}

TEST(Mcmc, CountsTheTokensOfEveryProposal) {
  const ToyBench bench(Builtin(), Fixed({0.5, 0.3, 0.2}));
  const Settings cell = CellSettings("mcmc", 3, 1).Set("mcmc_steps", int64_t{7});
  EXPECT_EQ(bench.Run(cell)[0].outcome.drawn_tokens, 3 * (1 + 7));
}

TEST(BestFirst, SaysSoIfItGivesUpOnTheGapAmongTooManySequences) {
  const ToyBench bench(Builtin(), Fixed(std::vector<float>(400, 1 / 400.F)), Strings(400, "a"));
  const Settings cell = CellSettings("best_first", 1, 2).Set("until_gap", 0.01);
  const SetResult cut = bench.Run(Settings(cell).Set(kMaxRows, 500))[0];
  EXPECT_TRUE(cut.outcome.out_of_rows);
  EXPECT_LT(cut.model_rows, 500);
  EXPECT_FALSE(bench.Run(cell)[0].outcome.out_of_rows);
}

TEST(Smc, WithoutResamplingIsImportanceSampling) {
  const ToyBench bench = TargetBench();
  const Settings target = TargetCases()[7].settings;
  const SetResult plain = bench.Run(WithStrategy(target, "ancestral", 64))[0];
  const SetResult never = bench.Run(WithStrategy(target, "smc", 64).Set("ess_threshold", 0.0))[0];
  ASSERT_EQ(TextsOf(never), TextsOf(plain));
  for (size_t i = 0; i < plain.samples.size(); ++i) {
    EXPECT_NEAR(std::exp(never.samples[i].log_weight.value()),
                std::exp(plain.samples[i].log_weight.value()), 1e-12);
  }
  const SetResult always = bench.Run(WithStrategy(target, "smc", 64).Set("ess_threshold", 1.0))[0];
  EXPECT_NE(TextsOf(always), TextsOf(plain));
}

TEST(AStar, ATargetThatTruncationEmptiesGivesAnEmptySetAndANormalizerOfZero) {
  const ToyBench bench(Builtin(), Fixed({0.5, 0.3, 0.15, 0.05}));
  const Settings target =
      Settings().Set(option::kMaxNewTokens, 3).Set(option::kTopK, 2).Set(option::kConstraint, ".c");
  for (const char* strategy : {"astar", "astar_distinct", "best_first"}) {
    const SetResult set = bench.Run(WithStrategy(target, strategy, 4))[0];
    EXPECT_TRUE(set.samples.empty());
    EXPECT_EQ(set.outcome, SearchOutcome(false, -INFINITY, -INFINITY));
    EXPECT_EQ(set.model_rows, 2);
  }
}

// Its probability is 1e-400, which no double holds.
TEST(AStar, RarityCostsNothing) {
  const ToyBench bench(Builtin(), Fixed({1, 1e-20F, 1e-20F, 1e-20F}));
  const Settings cell = CellSettings("astar", 400, 20).Set(option::kConstraint, "b{19}[bc]");
  const SetResult set = bench.Run(cell)[0];
  EXPECT_EQ(set.model_rows, 19);
  EXPECT_NEAR(set.outcome.log_lower_bound.value(), std::log(2) + 20 * std::log(1e-20), 1e-3);
  const Strings texts = TextsOf(set);
  EXPECT_NEAR(std::ranges::count(texts, std::string(20, 'b')), 200, 50);  // Five sigma.
  EXPECT_EQ(DescribeNormalizer(NAN, set.outcome), "certainly between 2e-400 and 2e-400");
}

// The one child that leads anywhere is among hundreds, so children must be fetched several times.
TEST(AStar, FindsAChildFarDownTheList) {
  constexpr size_t kTokens = 400;
  Strings pieces;
  for (size_t i = 0; i < kTokens; ++i) pieces.push_back(fmt::format("{:03}", i));
  const auto logits = [](std::span<const Token> history) {
    std::vector<float> row(kTokens);
    if (history.size() == 3) row[0] = history.back() < 2 ? 6 + history.back() : -30;
    return row;
  };
  const ToyBench bench(Builtin(), ToyModel(kTokens, logits), pieces);
  const Settings cell = CellSettings("astar", 1, 2).Set(option::kConstraint, "...000");
  const auto mass = [](double logit) { return std::exp(logit) / (std::exp(logit) + kTokens - 1); };
  const Masses masses{{{0, 0}, mass(6)}, {{1, 0}, mass(7)}};
  EXPECT_GT(FitToTarget(bench.Run(cell, 400), masses, 1, false), kTargetFalseAlarm);

  const SetResult cut = bench.Run(WithStrategy(cell, "best_first", 1).Set(kMaxRows, 1))[0];
  EXPECT_NEAR(std::exp(cut.outcome.log_upper_bound.value()), (kTokens - 2 + mass(6)) / kTokens,
              1e-6);
}

}  // namespace
}  // namespace decodelab
