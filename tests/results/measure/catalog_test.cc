#include "decodelab/results/measure/catalog.h"

#include "decodelab/base/strings.h"
#include "decodelab/results/findings/shown.h"
#include "support.h"

namespace decodelab {
namespace {

// A plan under which there is a metric of every kind, though some are missing.
TaskPlan PlanWith(const Registry& registry) {
  const Strings references{"a"};
  const std::vector<PromptInfo> prompts{{.references = references}};
  AnalysisOptions options;
  options.events = {{"a", "a"}};
  options.task.select = {"vote"};
  const Design design{{}, {{.columns = CellSettings("ancestral", 4, 3), .target = CellTarget()}}};
  return {design, prompts, nullptr, options, registry};
}

// Every trait that a user cannot declare.
auto TraitsOf(const MetricSpec& m) {
  return std::tuple(m.takes_article, m.missing, m.needs_probabilities, m.takes_empty_sets,
                    m.only_with_failures, m.out_of_rows, m.log_scale, m.is_share, m.decided_by,
                    m.quantity, m.distinct_estimator, m.role, m.shown.rank, m.note, m.misleading,
                    m.family, m.k, m.worth_of);
}

TEST(Catalog, EachMetricHasItsOwnNameAndOneSourceOfValues) {
  std::set<std::string> names;
  for (const MetricSpec& m : DeclareMetrics(PlanWith(Builtin()), Builtin())) {
    EXPECT_TRUE(names.insert(m.name).second) << m.name;
    const std::array sources{m.compute != nullptr,   m.of_set != nullptr,  m.is_family(),
                             m.of_prompt != nullptr, m.of_cell != nullptr, !m.worth_of.empty()};
    EXPECT_EQ(std::ranges::count(sources, true), 1) << m.name;
    EXPECT_NE(m.summary, "") << m.name;
  }
}

TEST(Catalog, AUsersMetricOrScorerTakesOnNothingOfTheOneItReplaces) {
  const auto seven = [](const auto&...) { return 7.0; };
  const std::vector<MetricSpec> builtin = DeclareMetrics(PlanWith(Builtin()), Builtin());
  for (const bool as_scorer : {false, true}) {
    Registry registry = Builtin();
    Strings names;
    for (const MetricSpec& metric : builtin) {
      const std::string& name = metric.name;
      if (Lowercase(name) != name) continue;  // It has K or NAME in it.
      const bool is_column =
          name.starts_with("token_") || name.ends_with("_logprob") || name == "model_rows";
      if (as_scorer && is_column) continue;
      names.push_back(name);
      if (as_scorer) {
        registry.AddScorer({name, "Mine.", seven});
      } else {
        registry.Add(Metric{name, "Mine.", seven});
      }
    }
    EXPECT_THAT(names, testing::IsSupersetOf({"accuracy", "zipf", "failure_rate", "cut_rate",
                                              "pass_at_4", "unjudged_rate", "worth_entropy"}));
    const TaskPlan plan = PlanWith(registry);
    for (const std::string& name : names) {
      ASSERT_EQ(std::ranges::count(plan.metrics, name, &MetricSpec::name), 1) << name;
      const MetricSpec& mine = *plan.Find(name);
      EXPECT_EQ(mine.summary, "Mine.");
      EXPECT_EQ(mine.phrase, ReplaceAll(name, "_", " "));
      EXPECT_EQ(mine.draws, as_scorer ? Draws::kEachSample : Draws::kWholeSet) << name;
      EXPECT_TRUE(TraitsOf(mine) == TraitsOf(MetricSpec())) << name;
      EXPECT_NO_THROW(CheckShow({name}, plan)) << name;
    }
  }
}

TEST(Catalog, ACopyOfABuiltInMetricUnderAnotherNameIsAUsers) {
  Metric copy = *std::ranges::find(Builtin().metrics(), "distinct_2", &Metric::name);
  copy.name = "length";
  const TaskPlan plan = PlanWith(Registry(Builtin()).Add(copy));
  EXPECT_EQ(plan.Find("length")->summary, copy.summary);
  EXPECT_EQ(plan.Find("length")->phrase, "length");
}

}  // namespace
}  // namespace decodelab
