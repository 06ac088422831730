// From sets to tables, on sets that are made up here.
#include "decodelab/base/strings.h"
#include "decodelab/results/compare/compare.h"
#include "decodelab/results/findings/conclude.h"
#include "decodelab/results/measure/marking.h"
#include "support.h"

namespace decodelab {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Measures sets, and reads the tables back.
class MadeUpRun {
 public:
  MadeUpRun(const Strings& labels, size_t repeats) {
    for (const std::string& label : labels) {
      design.cells.push_back({.label = label,
                              .repeats = repeats,
                              .estimators = {"mean", "lower_bound", "upper_bound"}});
    }
    options.events = {{"a", "a"}};
  }

  // A set of one sample with `length` tokens, or an empty set if that is 0.
  void Add(size_t cell, const std::string& id, uint64_t hash, size_t repeat, size_t length) {
    SavedSet set{cell, id, repeat, {.model_rows = 5}, references_, hash};
    if (length > 0) {
      set.result.samples.push_back(
          {.text = "a", .tokens = std::vector<Token>(length), .sampler_logprob = std::log(0.25)});
    }
    sets_.push_back(set);
  }

  // Returns the warnings.
  std::string Analyze() {
    const std::vector<PromptInfo> prompts{{.references = references_}};
    const TaskPlan plan(design, prompts, nullptr, options, registry);
    for (SavedSet& set : sets_) MarkSet(design, plan, set);
    Measurer measurer(folder_.path, design, plan, 2);
    measurer.Add(sets_);
    const Measurements measured = measurer.Finish();
    testing::internal::CaptureStderr();
    Conclude(folder_.path, design, measured, plan, options, 2);
    return testing::internal::GetCapturedStderr();
  }

  [[nodiscard]] std::string File(const std::string& name) const {
    return ReadFile(folder_.path / name);
  }
  [[nodiscard]] Strings Rows(const std::string& name, const std::string& holding) const {
    Strings rows = Split(File(name), '\n');
    std::erase_if(rows, [&](const std::string& row) { return row.find(holding) == row.npos; });
    return rows;
  }

  Design design;
  AnalysisOptions options;
  Registry registry = Builtin();

 private:
  TempFolder folder_;
  Strings references_{"a"};
  std::vector<SavedSet> sets_;
};

TEST(Pairing, PromptsThatShareOnlyAnIdAreNotPaired) {
  MadeUpRun run({"x", "y"}, 1);
  run.Add(0, "1", 11, 0, 1);
  run.Add(0, "2", 12, 0, 2);
  run.Add(1, "1", 21, 0, 3);
  run.Add(1, "2", 22, 0, 4);
  EXPECT_THAT(run.Analyze(), HasSubstr("'y' against 'x', the cells share no prompt"));
  EXPECT_THAT(run.Rows("comparisons.csv", "y,x"), IsEmpty());
  EXPECT_THAT(run.File("findings.txt"), HasSubstr("share no prompt"));
  EXPECT_THAT(run.File("findings.txt"), Not(HasSubstr("paired comparison")));
  EXPECT_THAT(run.File("findings.json"), HasSubstr("share no prompt"));
}

TEST(Pairing, OnlyTheSharedPromptsArePaired) {
  MadeUpRun run({"x", "y"}, 1);
  run.Add(0, "1", 11, 0, 1);
  run.Add(0, "2", 12, 0, 2);
  run.Add(1, "2", 12, 0, 9);
  run.Add(1, "1", 21, 0, 4);
  EXPECT_THAT(run.Analyze(), HasSubstr("share only some"));
  EXPECT_THAT(run.Rows("comparisons.csv", ",length,"), ElementsAre("y,x,length,7,,,1,1,1"));
}

TEST(Pairing, RepeatsArePairedOnlyWithinTheSamePrompt) {
  MadeUpRun run({"x", "same", "other", "several"}, 2);
  for (size_t repeat = 0; repeat < 2; ++repeat) run.Add(0, "1", 11, repeat, 1 + repeat);
  for (size_t repeat = 0; repeat < 2; ++repeat) run.Add(1, "1", 11, repeat, 4 + repeat);
  for (size_t repeat = 0; repeat < 2; ++repeat) run.Add(2, "1", 21, repeat, 4 + repeat);
  run.Add(3, "1", 11, 0, 1);
  run.Add(3, "2", 12, 0, 1);
  const std::string warnings = run.Analyze();
  EXPECT_THAT(warnings, HasSubstr("'other' against 'x', the cells share no prompt"));
  EXPECT_THAT(warnings, HasSubstr("'several' against 'x', one cell has a single prompt"));
  EXPECT_THAT(run.Rows("comparisons.csv", ",length,"),
              ElementsAre(testing::StartsWith("same,x,length,3,,,")));
}

TEST(EmptySets, AreCountedAndNeverGivenToAMetric) {
  MadeUpRun run({"x"}, 3);
  run.registry.Add(Metric{.name = "guard", .compute = [](const SampleSet& set) {
                            EXPECT_FALSE(set.samples.empty());
                            return 1.0;
                          }});
  const std::vector<std::vector<size_t>> lengths{{0, 2, 4}, {0, 0, 0}, {6, 6, 6}};
  for (size_t prompt = 0; prompt < 3; ++prompt) {
    for (size_t repeat = 0; repeat < 3; ++repeat) {
      run.Add(0, std::to_string(prompt), prompt, repeat, lengths[prompt][repeat]);
    }
  }
  EXPECT_THAT(run.Analyze(), HasSubstr("returned nothing for 4 of 9 sets"));
  EXPECT_THAT(run.File("findings.txt"), HasSubstr("returned nothing for 4 of 9 sets"));

  for (const auto& [metric, mean, n] : {std::tuple("hit_rate", 5 / 9.0, "3"),
                                        {"unique_sequences", 5 / 9.0, "3"},
                                        {"mass_covered", 5 / 36.0, "3"},
                                        {"model_rows", 5, "3"},
                                        {"failure_rate", 4 / 9.0, "3"},
                                        {"length", 4.5, "2"}}) {
    const Strings fields = Split(run.Rows("summary.csv", metric).at(0), ',');
    EXPECT_NEAR(std::stod(fields.at(2)), mean, 1e-12) << metric;
    EXPECT_EQ(fields.at(5), n) << metric;
  }
  EXPECT_THAT(run.Rows("per_prompt.csv", "failure_rate"), Contains("x,1,failure_rate,1"));
  EXPECT_THAT(run.Rows("estimates.csv", "length,mean"),
              ElementsAre("x,0,length,mean,3,1.4142135623730951,2", "x,1,length,mean,,,0",
                          "x,2,length,mean,6,0,3"));
  EXPECT_THAT(run.Rows("estimates.csv", "x,1,event:a"),
              ElementsAre("x,1,event:a,mean,,,0", "x,1,event:a,lower_bound,0,0,3",
                          "x,1,event:a,upper_bound,1,0,3"));
}

TEST(EmptySets, LetAnIntervalReachBelowItsMetricsRange) {
  MadeUpRun run({"x"}, 1);
  for (size_t prompt = 0; prompt < 4; ++prompt) {
    run.Add(0, std::to_string(prompt), prompt, 0, prompt % 2);
  }
  run.Analyze();
  EXPECT_EQ(Split(run.Rows("summary.csv", "unique_sequences").at(0), ',').at(3), "0");
}

TEST(EmptySets, FailureRateAppearsOnlyWithThemAndCanBeReplaced) {
  MadeUpRun run({"x"}, 2);
  run.Add(0, "1", 1, 0, 3);
  EXPECT_EQ(run.Analyze(), "");
  EXPECT_THAT(run.Rows("summary.csv", "failure_rate"), IsEmpty());

  run.Add(0, "1", 1, 1, 0);
  run.Analyze();
  EXPECT_THAT(run.Rows("per_prompt.csv", "failure_rate"), ElementsAre("x,1,failure_rate,0.5"));

  run.registry.Add(Metric{.name = "failure_rate", .compute = [](const SampleSet&) { return 7.0; }});
  run.Analyze();
  EXPECT_THAT(run.Rows("summary.csv", "failure_rate"), ElementsAre("x,failure_rate,7,,,1"));
}

TEST(Tables, ASettingReplacesTheColumnOfItsName) {
  MadeUpRun run({"x"}, 2);
  run.design.columns = {"worth"};
  run.design.cells[0].columns.Set("worth", int64_t{42});
  run.Add(0, "1", 1, 0, 3);
  run.Add(0, "1", 1, 1, 4);
  run.Analyze();
  EXPECT_THAT(Split(run.File("efficiency.csv"), '\n'),
              ElementsAre("cell,worth,baseline,quantity,estimator,ci_low,ci_high,n,bias,bias_se",
                          "x,42,x,length,mean,,,1,,", ""));
}

// The rule, as the docs state it.
bool AgreeWhereBothAreActive(const Cell& a, const Cell& b) {
  return std::ranges::all_of(a.columns.values(), [&](const auto& setting) {
    const auto& [name, value] = setting;
    const bool idle = std::ranges::count(a.idle, name) + std::ranges::count(b.idle, name) > 0;
    const Value* other = b.columns.Find(name);
    return name == option::kStrategy.name || idle || other == nullptr || *other == value;
  });
}

TEST(Baselines, TheIndexFindsWhatASearchOfAllPairsFinds) {
  std::mt19937_64 random = Seeded(0);
  Design design{{"strategy", "z", "b", "m"}, std::vector<Cell>(120)};
  for (size_t c = 0; c < design.cells.size(); ++c) {
    Cell& cell = design.cells[c];
    cell.columns.Set(option::kStrategy, c % 2 == 0 ? "first" : "second");
    for (const char* name : {"z", "b", "m"}) {
      const auto value = static_cast<int64_t>(random() % 5);
      if (value > 0) cell.columns.Set(name, value);
      if (value == 1) cell.idle.emplace_back(name);
    }
  }
  std::vector<std::pair<size_t, size_t>> expected;
  for (size_t c = 1; c < design.cells.size(); c += 2) {
    for (size_t b = 0; b < design.cells.size(); b += 2) {
      if (AgreeWhereBothAreActive(design.cells[c], design.cells[b])) expected.emplace_back(c, b);
    }
  }
  std::vector<std::pair<size_t, size_t>> found;
  AnalysisOptions options;
  options.baseline.Set(option::kStrategy, "first");
  for (const Comparison& pair : PairCells(design, options)) {
    found.emplace_back(pair.cell, pair.baseline);
  }
  EXPECT_GT(expected.size(), 1000);
  EXPECT_LT(expected.size(), 3000);
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace decodelab
