// The step-by-step distribution, and constraints as plug-ins.
#include "targets.h"

namespace decodelab {
namespace {

// Every outcome of a cell, with its probability step by step.
std::map<std::string, double> StepByStep(const ToyBench& bench, const Settings& target) {
  std::map<std::string, double> outcomes;
  const SetResult set = bench.Run(WithStrategy(target, "stochastic_beam", 500))[0];
  for (const Sample& sample : set.samples) {
    const std::array marks{"", " eos", " stop", " failed"};
    outcomes[sample.text + marks.at(static_cast<size_t>(sample.finish))] +=
        std::exp(sample.sampler_logprob);
  }
  return outcomes;
}

void ExpectOutcomes(const std::map<std::string, double>& got,
                    const std::map<std::string, double>& wanted) {
  EXPECT_EQ(got.size(), wanted.size()) << testing::PrintToString(got);
  for (const auto& [outcome, probability] : wanted) {
    ASSERT_TRUE(got.contains(outcome)) << outcome;
    EXPECT_NEAR(got.at(outcome), probability, 1e-6) << outcome;
  }
}

Settings Constrained(const std::string& pattern, int64_t length) {
  return Settings().Set(option::kConstraint, pattern).Set(option::kMaxNewTokens, length);
}

TEST(Masks, AllowWhatCanGrowWhateverRoomIsLeftAndEndOnlyOnAMatch) {
  const ToyBench bench(Builtin(), Fixed({0.4, 0.3, 0.2, 0.1}));
  ExpectOutcomes(StepByStep(bench, Constrained("ab?|bbb", 2)),
                 {{"a eos", 4 / 7. * 0.25}, {"ab", 4 / 7. * 0.75}, {"b failed", 3 / 7.}});
}

TEST(Masks, ComeBeforeOrAfterTruncationAndBeforeThePower) {
  const ToyBench bench(Builtin(), Fixed({0.4, 0.3, 0.2, 0.1}));
  Settings cell = Constrained("[bc]|", 1).Set(option::kTopK, 3).Set(option::kPower, 2);
  ExpectOutcomes(StepByStep(bench, cell), {{"b", 9 / 14.}, {"c", 4 / 14.}, {" eos", 1 / 14.}});
  cell.Set(option::kMaskFirst, false);
  ExpectOutcomes(StepByStep(bench, cell), {{"b", 9 / 13.}, {"c", 4 / 13.}});
}

TEST(Masks, NeverReviveAForbiddenToken) {
  const ToyBench bench(Builtin(), Fixed({0.4, 0.3, 0.2, 0.1}));
  Settings cold = Constrained("ab", 2).Set(option::kTemperature, 0);
  ExpectOutcomes(StepByStep(bench, cold), {{"ab", 1}});
  ExpectOutcomes(StepByStep(bench, cold.Set(option::kMaskFirst, false)), {{"a failed", 1}});
  const Settings narrow =
      WithStrategy(Constrained("c+", 3), "mirostat", 1).Set("mirostat_tau", 1e-9);
  EXPECT_EQ(bench.Run(narrow)[0].samples[0].text.find_first_not_of('c'), std::string::npos);
}

TEST(Masks, LetATokenCompleteAStopStringOnlyWhereTheTextThenMatches) {
  const ToyBench bench(Builtin(), Fixed({0.25, 0.25, 0.25, 0.25}), {"a", "b", "bc", "<end>"});
  // After "a", the token "b" could grow into "abc", but it would stop there.
  ExpectOutcomes(StepByStep(bench, Constrained("abc", 3).Set(option::kStop, {"ab"})),
                 {{"abc stop", 1}});
}

TEST(Masks, DoNotTakeAnEndTokenForItsSpelling) {
  const ToyBench bench(Builtin(), Fixed({0.5, 0.5}), {"<end>", "<end>"});
  ExpectOutcomes(StepByStep(bench, Constrained("<end>", 1)), {{"<end>", 1}});
  ExpectOutcomes(StepByStep(bench, Settings().Set(option::kForbid, "end")), {{" eos", 1}});
  // One that ends nothing is saved as its spelling, and a pattern sees the text as it is saved.
  EXPECT_EQ(bench
                .Run(CellSettings("best_first", 4, 1)
                         .Set(option::kConstraint, "<end>")
                         .Set(option::kStopAtEos, false))[0]
                .samples.size(),
            2);
}

TEST(Masks, BeamSearchRanksAFailedSequenceLast) {
  const ToyBench bench(Builtin(), Fixed({0.6, 0.2, 0.1, 0.1}));
  const SetResult set = bench.Run(WithStrategy(Constrained("aaa|bb", 2), "beam", 2))[0];
  EXPECT_EQ(TextsOf(set), Strings({"bb", "a"}));
}

const Option<int64_t> kMostAs{"most_as", -1, "The most that a text may have of the letter a."};

// It has only the methods that a constraint must have.
class FewAs : public ConstraintState {
 public:
  FewAs(std::shared_ptr<const Vocabulary> vocabulary, int64_t left)
      : vocabulary_(std::move(vocabulary)), left_(left) {}

  [[nodiscard]] bool accepts() const override { return true; }
  [[nodiscard]] TokenMask Allowed() const override {
    TokenMask mask(vocabulary_->size());
    const auto step = [](int64_t left, uint8_t byte) -> std::optional<int64_t> {
      if (byte != 'a') return left;
      return left > 0 ? std::optional(left - 1) : std::nullopt;
    };
    vocabulary_->Walk(left_, step, [&](Token token, int64_t) { mask.Add(token); });
    return mask;
  }
  [[nodiscard]] Pointer After(Token token) const override {
    const int64_t left = left_ - std::ranges::count(vocabulary_->Bytes(token), 'a');
    return left >= 0 ? std::make_shared<FewAs>(vocabulary_, left) : nullptr;
  }

 private:
  std::shared_ptr<const Vocabulary> vocabulary_;
  int64_t left_;
};

ConstraintState::Pointer StartFewAs(const ConstraintContext& context) {
  return std::make_shared<FewAs>(context.vocabulary, context.settings.Get(kMostAs));
}

TEST(ConstraintPlugIn, GivesWhatThePatternOfTheSameTextsDoes) {
  Registry registry = BuiltinRegistry();
  registry.AddConstraint({{kMostAs}, StartFewAs});
  const ToyBench bench = TargetBench(registry);
  for (const char* strategy : {"ancestral", "astar", "smc", "beam"}) {
    // Beside a pattern, a text must satisfy both.
    const Settings cell = CellSettings(strategy, 6, 4).Set(option::kStop, {"bc"});
    EXPECT_EQ(bench.Run(Settings(cell).Set(kMostAs, 1).Set(option::kForbid, "cc"), 10),
              bench.Run(Settings(cell).Set(option::kForbid, "a.*a|cc"), 10));
  }
  for (const CheckResult& result : CheckStrategy(registry, "astar", Settings().Set(kMostAs, 1))) {
    EXPECT_TRUE(result.passed) << result.detail;
  }
}

TEST(ConstraintPlugIn, ReplacesOneOfItsNameAndIsRefusedWithoutAStartOrWithAKeysName) {
  Registry registry = BuiltinRegistry();
  EXPECT_THROW(registry.AddConstraint({{kMostAs}}), UserError);
  EXPECT_THROW(Keys(BuiltinRegistry().AddConstraint({{option::kTopK}, StartFewAs})), UserError);
  registry.AddConstraint({{kMostAs}, StartFewAs}).AddConstraint({{kMostAs}, StartFewAs});
  EXPECT_EQ(registry.constraints().size(), Builtin().constraints().size() + 1);
  EXPECT_THROW(Keys(registry.Add(Transform(kMostAs, [](auto...) {}))), UserError);
}

}  // namespace
}  // namespace decodelab
