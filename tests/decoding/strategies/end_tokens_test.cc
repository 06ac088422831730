// Models with several end tokens, as chat models have, and with ids that stand for no text.
#include "support.h"

namespace decodelab {
namespace {

// Of its six tokens, 3, 4 and 5 end a text.
ToyBench WithThreeEnds(const ToyModel& model) { return {Builtin(), model.WithEndTokens(3)}; }
bool IsEnd(Token token) { return token >= 3; }

TEST(EndTokens, EveryStrategyStopsAtEachAndLeavesItOutOfTheText) {
  for (const Token end : {3, 4, 5}) {
    // After two tokens, only `end` is possible.
    ToyBench bench = WithThreeEnds({6, [end](std::span<const Token> history) {
                                      std::vector<float> p{0.5, 0.3, 0.2, 0, 0, 0};
                                      if (history.size() != 4) return LogsOf(p);
                                      std::ranges::fill(p, 0);
                                      p[end] = 1;
                                      return LogsOf(p);
                                    }});
    bench.reference = {0, 1, end, 0};
    for (const Strategy& strategy : Builtin().strategies()) {
      if (strategy.needs_choices) continue;
      SCOPED_TRACE(strategy.name);
      Settings cell = CellSettings(strategy.name, 3, 4);
      const SetResult stopped = bench.Run(cell)[0];
      ASSERT_FALSE(stopped.samples.empty());
      for (const Sample& sample : stopped.samples) {
        EXPECT_THAT(sample.tokens, testing::ElementsAre(testing::_, testing::_, end));
        EXPECT_EQ(sample.finish, Finish::kEos);
        EXPECT_EQ(sample.text.size(), 2);
      }
      const SetResult unstopped = bench.Run(cell.Set(option::kStopAtEos, false))[0];
      ASSERT_FALSE(unstopped.samples.empty());
      for (const Sample& sample : unstopped.samples) {
        EXPECT_THAT(sample.tokens, testing::ElementsAre(testing::_, testing::_, end, testing::_));
        EXPECT_EQ(sample.finish, Finish::kLength);
      }
    }
  }
}

TEST(EndTokens, MinNewTokensRemovesEachInEveryStrategy) {
  const ToyBench bench = WithThreeEnds(Fixed({0.03, 0.02, 0.01, 0.32, 0.31, 0.31}));
  for (const Strategy& strategy : Builtin().strategies()) {
    if (strategy.follows_text()) continue;
    SCOPED_TRACE(strategy.name);
    const SetResult set =
        bench.Run(CellSettings(strategy.name, 4, 5).Set(option::kMinNewTokens, 3))[0];
    ASSERT_FALSE(set.samples.empty());
    for (const Sample& sample : set.samples) {
      ASSERT_GT(sample.tokens.size(), 3);
      EXPECT_TRUE(std::ranges::none_of(std::span(sample.tokens).first(3), IsEnd));
    }
  }
}

// Beam search that looks at every extension of every beam, with a length penalty of 1.
std::vector<std::vector<Token>> PlainBeam(const ToyBench& bench, size_t width, size_t length) {
  using Sequence = std::vector<Token>;
  const auto mean_logprob = [&](const Sequence& tokens) {
    const std::vector<double> logprobs = bench.Rescore(tokens);
    return std::reduce(logprobs.begin(), logprobs.end()) / static_cast<double>(tokens.size());
  };
  std::vector<Sequence> live(1);
  std::vector<Sequence> pool;
  while (!live.empty()) {
    std::vector<Sequence> all;
    for (const Sequence& parent : std::exchange(live, {})) {
      for (Token token = 0; token < 6; ++token) all.emplace_back(parent).push_back(token);
    }
    std::ranges::sort(all, std::greater(), mean_logprob);
    for (size_t i = 0; i < all.size(); ++i) {
      const bool finished = IsEnd(all[i].back()) || all[i].size() == length;
      if (finished && i < width) pool.push_back(all[i]);
      if (!finished && live.size() < width) live.push_back(all[i]);
    }
    std::ranges::sort(pool, std::greater(), mean_logprob);
    pool.resize(std::min(pool.size(), width));
    if (pool.size() == width && !live.empty() &&
        mean_logprob(live[0]) <= mean_logprob(pool.back())) {
      break;
    }
  }
  return pool;
}

// With only twice the width in candidates, a beam would lose members that would have won.
TEST(EndTokens, ABeamTakesEnoughCandidatesToStayFull) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const ToyBench bench = WithThreeEnds(ToyModel::Random(6, seed, 4));
    const Settings beam = CellSettings("beam", 3, 6).Set("length_penalty", 1.0);
    const Settings diverse =
        Settings(beam).Set(option::kStrategy, "diverse_beam").Set("num_beam_groups", int64_t{1});
    const std::vector<Sample> samples = bench.Run(beam)[0].samples;
    EXPECT_TRUE(std::ranges::equal(samples, PlainBeam(bench, 3, 6), {}, &Sample::tokens)) << seed;
    EXPECT_EQ(bench.Run(diverse)[0].samples, samples) << seed;
  }
}

}  // namespace
}  // namespace decodelab
