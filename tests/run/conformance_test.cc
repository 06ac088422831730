#include "decodelab/decoding/strategies/stochastic_beam.h"
#include "support.h"

namespace decodelab {
namespace {

Strings StrategyNames() {
  Strings names;
  for (const Strategy& strategy : Builtin().strategies()) names.push_back(strategy.name);
  return names;
}

class Conformance : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Registered, Conformance, testing::ValuesIn(StrategyNames()),
                         [](const auto& info) { return info.param; });

TEST_P(Conformance, Passes) {
  for (const CheckResult& result : CheckStrategy(Builtin(), GetParam())) {
    EXPECT_TRUE(result.passed) << result.name << ": " << result.detail;
  }
}

TEST(ConformanceWithSettings, Passes) {
  for (const auto& [strategy, settings] :
       {std::pair("mirostat", Settings().Set("mirostat_tau", 1.2)),
        std::pair("diverse_beam", Settings().Set("num_beam_groups", int64_t{2})),
        std::pair("diverse_beam", Settings().Set("num_beam_groups", int64_t{3})),
        std::pair("diverse_beam", Settings().Set("num_beam_groups", int64_t{8})),
        std::pair("stochastic_beam", Settings().Set(option::kDistinctUntil, "1")),
        std::pair("stochastic_beam", Settings().Set(option::kDistinctUntil, "2")),
        std::pair("stochastic_beam", Settings().Set(option::kDistinctUntil, "b")),
        std::pair("fork", Settings().Set(option::kForkAt, "entropy").Set(option::kForks, 1)),
        std::pair("incremental", Settings().Set("until_mass", 0.3))}) {
    for (const CheckResult& result : CheckStrategy(Builtin(), strategy, settings)) {
      EXPECT_TRUE(result.passed) << strategy << ": " << result.detail;
    }
  }
}

enum class Bug : uint8_t { kNone, kWrongParent, kNoShift, kNoRenormalisation };

// Stochastic beam search, as it is often written.
Task<Prefixes> Planted(Search& search, Bug bug) {
  const size_t k = search.samples();
  Prefixes beam{KeyedRoot(search)};
  while (true) {
    Prefixes live;
    Prefixes next;
    std::ranges::partition_copy(beam, std::back_inserter(next), std::back_inserter(live),
                                &Prefix::finished);
    if (live.empty()) co_return beam;
    const auto children = [&](size_t i, const Distribution& d) {
      std::vector<Scored> scored = bug == Bug::kNoShift
                                       ? d.GumbelTop(search.noise("x").Fork(live[i].id()), k)
                                       : KeyedChildren(search, live[i], d, k);
      for (Scored& child : scored) {
        if (bug == Bug::kNoShift) child.score += live[i].logprob();
        if (bug == Bug::kNoRenormalisation) child.candidate.logprob = child.candidate.model_logprob;
      }
      return scored;
    };
    size_t place = 0;
    for (const Extension& best : co_await search.Best(live, k, children)) {
      const size_t parent = bug == Bug::kWrongParent ? place % live.size() : best.parent;
      ++place;
      next.push_back(KeyedExtend(search, live[parent], {best.candidate, best.score}));
    }
    std::ranges::stable_sort(next, std::greater(), &Prefix::gumbel);
    next.resize(std::min(next.size(), k));
    beam = next;
  }
}

Strings Failures(const Strategy& strategy) {
  Registry registry = Builtin();
  Strings failed;
  for (const CheckResult& result : CheckStrategy(registry.Add(strategy), strategy.name)) {
    if (!result.passed) failed.push_back(result.name);
  }
  return failed;
}

Strings Failures(Bug bug) {
  return Failures({.name = "planted",
                   .run = [bug](Search& s) { return Planted(s, bug); },
                   .guarantee = Guarantee::kWithoutReplacement});
}

TEST(PlantedBugs, AreCaught) {
  EXPECT_THAT(Failures(Bug::kNone), testing::IsEmpty());
  EXPECT_THAT(Failures(Bug::kWrongParent), testing::IsSupersetOf({"rescoring", "guarantee"}));
  EXPECT_THAT(Failures(Bug::kNoShift), testing::ElementsAre("guarantee"));
  EXPECT_THAT(Failures(Bug::kNoRenormalisation), testing::ElementsAre("rescoring", "guarantee"));
}

TEST(PlantedBugs, AFalseGuaranteeIsCaught) {
  for (const auto& [name, claim] : {std::pair("arithmetic", Guarantee::kIndependent),
                                    std::pair("stochastic_beam", Guarantee::kMarginal),
                                    std::pair("ancestral", Guarantee::kDeterministic)}) {
    Strategy strategy = Builtin().FindStrategy(name);
    strategy.name = "boastful";
    strategy.guarantee = claim;
    EXPECT_THAT(Failures(strategy), testing::ElementsAre("guarantee")) << name;
  }
}

TEST(PlantedBugs, MaskingThatClaimsTheTargetIsCaught) {
  for (const char* name : {"ancestral", "stochastic_beam"}) {
    Strategy strategy = Builtin().FindStrategy(name);
    strategy.name = "boastful";
    strategy.aim = Aim::kExact;
    EXPECT_THAT(Failures(strategy), testing::ElementsAre("target")) << name;
  }
}

TEST(PlantedBugs, WrongWeightsBoundsAndTimesAreCaught) {
  const auto failures = [](const char* name, void (*spoil)(Search&, Prefix&)) {
    Strategy strategy = Builtin().FindStrategy(name);
    strategy.name = "spoiled";
    strategy.run = [run = strategy.run, spoil](Search& search) -> Task<Prefixes> {
      Prefixes sequences = co_await run(search);
      for (Prefix& sequence : sequences) spoil(search, sequence);
      co_return sequences;
    };
    return Failures(strategy);
  };
  EXPECT_THAT(failures("smc", [](Search&, Prefix& p) { p.log_weight = 0; }),
              testing::ElementsAre("target"));
  EXPECT_THAT(failures("smc", [](Search&, Prefix& p) { p.log_weight = NAN; }),
              testing::IsSupersetOf({"guarantee", "target"}));
  EXPECT_THAT(failures("smc", [](Search&, Prefix& p) { p.log_weight = -INFINITY; }),
              testing::ElementsAre("guarantee", "target"));
  EXPECT_THAT(failures("astar", [](Search&, Prefix& p) { p.gumbel = p.gumbel.value_or(0) + 0.2; }),
              testing::ElementsAre("target"));
  EXPECT_THAT(failures("best_first", [](Search& s, Prefix&) { s.ReportOutcome({false, -9, -8}); }),
              testing::ElementsAre("target"));
}

// The built-in strategy of this name, with `spoil` applied to each set.
Strings FailuresOfSpoiled(const char* name, void (*spoil)(Prefixes&),
                          const Settings& settings = {}) {
  Strategy strategy = Builtin().FindStrategy(name);
  strategy.run = [run = strategy.run, spoil](Search& search) -> Task<Prefixes> {
    Prefixes set = co_await run(search);
    spoil(set);
    co_return set;
  };
  Registry registry = Builtin();
  Strings failed;
  for (const CheckResult& result : CheckStrategy(registry.Add(strategy), name, settings)) {
    if (!result.passed) failed.push_back(result.name);
  }
  return failed;
}

TEST(PlantedBugs, InForksOpeningsAndChoicesAreCaught) {
  const auto repeat_an_ending = [](Prefixes& set) {
    if (set.size() > 2) set.back() = set[set.size() - 2];
  };
  const auto misplace_the_forks = [](Prefixes& set) {
    for (Prefix& ending : std::span(set).subspan(1)) ending.fork_position = 0;
  };
  EXPECT_THAT(FailuresOfSpoiled("fork", repeat_an_ending), testing::ElementsAre("guarantee"));
  EXPECT_THAT(FailuresOfSpoiled("fork", misplace_the_forks), testing::ElementsAre("guarantee"));

  const auto sort_by_likelihood = [](Prefixes& set) {
    std::ranges::sort(set, std::greater(), &Prefix::logprob);
  };
  EXPECT_THAT(FailuresOfSpoiled("stochastic_beam", sort_by_likelihood,
                                Settings().Set(option::kDistinctUntil, "2")),
              testing::ElementsAre("guarantee"));

  const auto number_by_rank = [](Prefixes& set) {
    for (size_t i = 0; i < set.size(); ++i) set[i].choice_index = i;
  };
  EXPECT_THAT(FailuresOfSpoiled("choices", number_by_rank), testing::ElementsAre("stopping"));
}

// With probabilities this small, no outcome is expected often enough to be tested.
TEST(PlantedBugs, RecordedProbabilitiesThatAreFarTooSmallAreCaught) {
  const auto run = [](Search& search) {
    return search.Unroll(search.samples(), [](size_t, const Prefix&, const Distribution& next) {
      Candidate best = next.Best();
      best.logprob = -20;
      return best;
    });
  };
  EXPECT_THAT(Failures({.name = "planted",
                        .run = run,
                        .guarantee = Guarantee::kIndependent,
                        .size = Size::kOne,
                        .own_distribution = true}),
              testing::ElementsAre("guarantee"));
}

TEST(GoodnessOfFit, PassesNothingThatItCannotTest) {
  using Outcomes = std::vector<std::pair<size_t, double>>;
  EXPECT_TRUE(std::isnan(GoodnessOfFit(Outcomes{{40, 0.5}})));
  EXPECT_TRUE(std::isnan(GoodnessOfFit(Outcomes{})));
  // One common outcome, and others that are too rare for Pearson's test even together.
  EXPECT_LT(GoodnessOfFit(Outcomes{{500, 0.99}, {500, 0.01}}), 1e-100);
  EXPECT_NEAR(GoodnessOfFit(Outcomes{{1000, 0.99}}), 2 * std::pow(0.99, 1000), 1e-12);
  EXPECT_EQ(GoodnessOfFit(Outcomes{{1000, 1}}), 1);
}

}  // namespace
}  // namespace decodelab
