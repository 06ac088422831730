// The strategies that finish prefixes by ancestral sampling: forks, and distinct openings.
#include "targets.h"

namespace decodelab {
namespace {

// What the definition calls the opening of a whole sequence.
std::vector<Token> OpeningOf(const std::vector<Token>& tokens, const std::string& until,
                             const ToyBench& bench) {
  std::vector<Token> opening;
  std::string text;
  for (const Token token : tokens) {
    if (std::to_string(opening.size()) == until || text.find(until) != std::string::npos) break;
    opening.push_back(token);
    text += bench.pieces()[token];
  }
  return opening;
}

// The p-value of the first two samples, if their openings up to `until` are distinct draws.
double FitToOpenings(std::span<const SetResult> sets, const Masses& masses,
                     const std::string& until, const ToyBench& bench) {
  Masses of_openings;
  for (const auto& [tokens, mass] : masses) of_openings[OpeningOf(tokens, until, bench)] += mass;
  std::map<std::pair<std::vector<Token>, std::vector<Token>>, size_t> counts;
  for (const SetResult& set : sets) ++counts[{set.samples.at(0).tokens, set.samples.at(1).tokens}];
  std::vector<std::pair<size_t, double>> outcomes;
  for (const auto& [pair, count] : counts) {
    const std::vector<Token> first = OpeningOf(pair.first, until, bench);
    const double chance = masses.at(pair.first) * masses.at(pair.second) / (1 - of_openings[first]);
    outcomes.emplace_back(count, first == OpeningOf(pair.second, until, bench) ? 0 : chance);
  }
  return GoodnessOfFit(outcomes);
}

// Each fit has a false-alarm rate of 1e-6.
TEST(DistinctOpenings, FitTheirDefinitionAndNoOther) {
  const ToyBench bench(Builtin(), ToyModel::Random(4, 7), {"a", "b.", ".a", "<end>"});
  const Settings whole = CellSettings("stochastic_beam", 2, 3);
  const Masses masses = EnumerateTarget(bench, whole);
  const std::vector<SetResult> of_whole_sequences = bench.Run(whole, 20000);
  for (const char* until : {"1", "2", ".", ".."}) {
    SCOPED_TRACE(until);
    const std::vector<SetResult> sets =
        bench.Run(Settings(whole).Set(option::kDistinctUntil, until), 20000);
    for (const Sample& sample : sets[0].samples) {
      EXPECT_EQ(sample.opening_length, OpeningOf(sample.tokens, until, bench).size());
    }
    EXPECT_GT(FitToOpenings(sets, masses, until, bench), 1e-6);
    EXPECT_LT(FitToOpenings(of_whole_sequences, masses, until, bench), 1e-6);
  }
}

TEST(DistinctOpenings, ASmallSetIsTheStartOfALargeOne) {
  const ToyBench bench(Builtin(), ToyModel::Random(4, 7));
  const auto run = [&](int64_t samples) {
    return bench
        .Run(CellSettings("stochastic_beam", samples, 8).Set(option::kDistinctUntil, "2"))[0]
        .samples;
  };
  std::vector<Sample> large = run(8);
  large.resize(3);
  EXPECT_EQ(large, run(3));
}

TEST(Fork, SharesItsTraceAndItsFirstEndingsWithAncestralSampling) {
  const ToyBench bench(Builtin(), ToyModel::Random(4, 7));
  const Settings cell =
      CellSettings("fork", 3, 12).Set(option::kStopAtEos, false).Set(option::kForkAt, "5");
  const SetResult forks = bench.Run(cell)[0];
  const SetResult draws =
      bench.Run(Settings(cell).Set(option::kStrategy, "ancestral").Set(option::kSamples, 4))[0];
  ASSERT_EQ(forks.samples.size(), 1 + 3 * 3);
  for (size_t i = 0; i < 4; ++i) EXPECT_EQ(forks.samples[i].tokens, draws.samples[i].tokens);
  for (size_t i = 1; i < 10; ++i) EXPECT_EQ(forks.samples[i].fork_position, (i - 1) / 3 * 5);
}

TEST(Fork, ByEntropyTakesTheMostUncertainPlaces) {
  const auto uncertain_at_two_places = [](std::span<const Token> history) {
    const size_t place = history.size() - 2;
    return place == 3 || place == 7 ? LogsOf({0.4, 0.3, 0.3, 0}) : LogsOf({0.9, 0.05, 0.05, 0});
  };
  const ToyBench bench(Builtin(), {4, uncertain_at_two_places});
  const Settings cell =
      CellSettings("fork", 1, 10).Set(option::kForkAt, "entropy").Set(option::kForks, 2);
  const SetResult set = bench.Run(cell)[0];
  ASSERT_EQ(set.samples.size(), 3);
  EXPECT_EQ(set.samples[1].fork_position, 3);
  EXPECT_EQ(set.samples[2].fork_position, 7);
}

}  // namespace
}  // namespace decodelab
