// Thinking budgets, against sequences that are enumerated from the definition.
#include "targets.h"

namespace decodelab {
namespace {

// Of TargetBench's tokens, "b" "c" and "ab" "c" both spell the end of the thought.
Settings Budgeted(const std::string& strategy, int64_t samples, int64_t budget) {
  return CellSettings(strategy, samples, 5)
      .Set(option::kThinkingBudget, budget)
      .Set(option::kThinkingEnd, "bc")
      .Set(option::kForce, ".ca")
      .Set(option::kTopK, 4)
      .Set(option::kTemperature, 1.2);
}

const std::vector<Token> kForce{4, 0};

enum class Slip : uint8_t { kNone, kOneTokenLate, kIgnoresTheEnd };

Masses EnumerateBudgeted(const ToyBench& bench, const Settings& cell, Slip slip = Slip::kNone) {
  const size_t budget = cell.Get(option::kThinkingBudget) + (slip == Slip::kOneTokenLate ? 1 : 0);
  Masses masses;
  std::vector<std::pair<std::vector<Token>, double>> open{{{}, 1}};
  while (!open.empty()) {
    auto [tokens, mass] = open.back();
    open.pop_back();
    std::string text;
    for (const Token token : tokens) text += bench.pieces()[token];
    const bool has_ended = text.ends_with("<end>");
    const bool has_thought = text.find("bc") != std::string::npos && slip != Slip::kIgnoresTheEnd;
    if (!has_ended && tokens.size() == budget && !has_thought) {
      tokens.insert(tokens.end(), kForce.begin(), kForce.end());
    }
    if (has_ended || tokens.size() >= 5) {
      tokens.resize(std::min<size_t>(tokens.size(), 5));
      masses[tokens] = mass;
      continue;
    }
    std::vector<Token> history = bench.prompt;
    history.insert(history.end(), tokens.begin(), tokens.end());
    const std::vector<double> p = PlainProbabilities(bench.model(), history, cell);
    for (Token token = 0; token < std::ssize(p); ++token) {
      if (p[token] == 0) continue;
      open.emplace_back(tokens, mass * p[token]).first.push_back(token);
    }
  }
  return masses;
}

TEST(ThinkingBudget, GivesEachSequenceTheProbabilityOfTheDefinition) {
  const ToyBench bench = TargetBench();
  for (const int64_t budget : {0, 1, 2, 3, 4, 9}) {
    SCOPED_TRACE(budget);
    const Settings cell = Budgeted("stochastic_beam", 1024, budget);
    const Masses masses = EnumerateBudgeted(bench, cell);
    const SetResult all = bench.Run(cell)[0];
    ASSERT_EQ(all.samples.size(), masses.size());
    for (const Sample& sample : all.samples) {
      ASSERT_TRUE(masses.contains(sample.tokens)) << sample.text;
      EXPECT_NEAR(sample.sampler_logprob, std::log(masses.at(sample.tokens)), 1e-5);
      EXPECT_THAT(sample.token_model_logprobs,
                  testing::Pointwise(testing::DoubleNear(1e-5), bench.Rescore(sample.tokens)));
      const auto is_certain = [](double logprob) { return logprob == 0; };
      EXPECT_EQ(sample.forced_tokens.value_or(0),
                std::ranges::count_if(sample.token_sampler_logprobs, is_certain));
    }
  }
}

// Each fit has a false-alarm rate of 1e-6.
TEST(ThinkingBudget, SamplersFitItsDefinitionAndNoOther) {
  const ToyBench bench = TargetBench();
  for (const char* strategy :
       {"ancestral", "stochastic_beam", "incremental", "arithmetic", "astar"}) {
    SCOPED_TRACE(strategy);
    const Settings cell = Budgeted(strategy, 2, 3);
    const std::vector<SetResult> sets = bench.Run(cell, 8000);
    EXPECT_GT(FitToTarget(sets, EnumerateBudgeted(bench, cell), 1, false), 1e-6);
    for (const Slip slip : {Slip::kOneTokenLate, Slip::kIgnoresTheEnd}) {
      EXPECT_LT(FitToTarget(sets, EnumerateBudgeted(bench, cell, slip), 1, false), 1e-6);
    }
  }
}

TEST(ThinkingBudget, AConstraintJudgesTheForcedTextToo) {
  const ToyBench bench = TargetBench();
  const Settings cell = Budgeted("astar", 1, 2).Set(option::kForbid, "a\\.c");
  Masses masses = EnumerateBudgeted(bench, cell);
  const size_t forbidden = std::erase_if(masses, [&](const auto& entry) {
    std::string text;
    for (const Token token : entry.first) text += bench.pieces()[token];
    return text.find("a.c") != std::string::npos;
  });
  ASSERT_GT(forbidden, 0);
  EXPECT_GT(FitToTarget(bench.Run(cell, 8000), masses, 1, false), 1e-6);
}

TEST(ThinkingBudget, EveryStrategyKeepsItsGuarantee) {
  const Settings budget = Settings()
                              .Set(option::kThinkingBudget, 1)
                              .Set(option::kThinkingEnd, "b")
                              .Set(option::kForce, "c");
  for (const Strategy& strategy : Builtin().strategies()) {
    for (const CheckResult& result : CheckStrategy(Builtin(), strategy.name, budget)) {
      EXPECT_TRUE(result.passed) << strategy.name << ", " << result.name << ": " << result.detail;
    }
  }
}

TEST(ThinkingBudget, ASweepOfBudgetsIsBranchesOfOneTrace) {
  const ToyBench bench(Builtin(), ToyModel::Random(4, 5));
  std::vector<Settings> cells;
  for (const int64_t budget : {10, 20, 30, 40}) {
    cells.push_back(CellSettings("ancestral", 1, 99)
                        .Set(option::kAnswerBudget, 2)
                        .Set(option::kStopAtEos, false)
                        .Set(option::kThinkingBudget, budget)
                        .Set(option::kForce, "aa"));
  }
  const ToyBench::Outcome together = bench.Run(cells, 1, {});
  for (size_t c = 0; c < cells.size(); ++c) EXPECT_EQ(together.sets[c], bench.Run(cells[c]));
  EXPECT_LE(together.work.model_rows, bench.Run({cells.back()}, 1, {}).work.model_rows + 3 * 3);
}

TEST(ThinkingBudget, APromptThatEndsItsThoughtLeavesNoneToLimit) {
  ToyBench bench = TargetBench();
  const auto is_forced = [&](std::vector<Token> prompt) {
    bench.prompt = std::move(prompt);
    return bench.Run(Budgeted("greedy", 1, 0))[0].samples[0].forced_tokens.has_value();
  };
  EXPECT_FALSE(is_forced({0, 1, 2}));
  EXPECT_TRUE(is_forced({1, 2, 0}));
}

}  // namespace
}  // namespace decodelab
