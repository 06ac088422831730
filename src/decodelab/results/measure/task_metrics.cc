#include "decodelab/results/measure/task_metrics.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "decodelab/base/values.h"
#include "decodelab/results/measure/normalizer.h"
#include "decodelab/results/metrics/metrics.h"

namespace decodelab {
namespace {

constexpr Range kProbability{0, 1};

struct KindAtK {
  std::string_view name;
  std::string_view summary;
  double ResultAtK::* value;
  bool is_cost;
};

constexpr std::array<KindAtK, 5> kKindsAtK{{
    {"pass", "The chance that K independent draws hold a right answer.", &ResultAtK::pass, false},
    {"vote", "The chance that the commonest answer of K independent draws is right.",
     &ResultAtK::vote, false},
    {"hit", "Whether K sequences from this strategy hold a right answer.", &ResultAtK::hit, false},
    {"rows", "The model rows that K sequences from this strategy cost.", &ResultAtK::rows, true},
    {"tokens", "The tokens that K sequences cost an engine that shares no prefix.",
     &ResultAtK::tokens, true},
}};

Metric MetricAtK(const KindAtK& kind, const std::string& k) {
  return {.name = NameAtK(kind.name, k),
          .summary = std::string(kind.summary) + (k == "K" ? "" : " Here K is " + k + "."),
          .range = kind.is_cost ? Range{0} : kProbability,
          .is_share = !kind.is_cost};
}

Metric AccuracyMetric() {
  return {.name = "accuracy",
          .summary = "The chance that one draw is right.",
          .range = kProbability,
          .is_share = true,
          .is_mean = true};
}

Metric UnjudgedMetric() {
  return {.name = kUnjudgedRate,
          .summary = "The chance that math-verify cannot judge one draw's answer in time.",
          .range = kProbability,
          .is_share = true,
          .is_mean = true};
}

Metric CertifiedMetric() {
  return {.name = "certified",
          .summary = "Whether the likeliest answer is known for certain.",
          .range = kProbability,
          .depends_on_size = true,
          .is_share = true};
}

Metric NormalizerMetric() {
  return {.name = kNormalizer,
          .summary = "The target's total mass; with a constraint alone, its probability.",
          .range = kProbability};
}

Metric BoundMetric(std::string_view side) {
  return {.name = fmt::format("{}_{}_bound", kNormalizer, side),
          .summary = fmt::format("A search's certain {} bound on the normalizer.", side),
          .range = kProbability};
}

std::vector<TaskMetric> DistanceMetrics() {
  std::vector<TaskMetric> metrics;
  const auto add = [&](std::string_view unit, std::string_view outcomes,
                       TotalVariation Distances::* part) {
    const auto no_value = [](const TaskResult&) { return NAN; };
    const std::string name = fmt::format("{}_distance", unit);
    metrics.push_back(
        {.metric = {.name = name,
                    .summary = fmt::format("The total variation from the target, over {}; noise "
                                           "makes it too low.",
                                           outcomes),
                    .range = {-1, 1}},
         .value = no_value,
         .distance = [part](const Distances& d) { return (d.*part).held_out; }});
    metrics.push_back(
        {.metric = {.name = name + "_upper",
                    .summary = fmt::format("The total variation from the target, over {}; noise "
                                           "makes it too high.",
                                           outcomes),
                    .range = kProbability},
         .value = no_value,
         .distance = [part](const Distances& d) { return (d.*part).plain; }});
  };
  add("text", "texts", &Distances::texts);
  add("token", "sequences of tokens", &Distances::tokens);
  return metrics;
}

Metric SelectorMetric(const Selector& selector) {
  return {.name = NameOfAccuracy(selector),
          .summary = fmt::format("Whether the choice of the selector {} is right.", selector.name),
          .range = kProbability,
          .is_share = true};
}

Metric EventMetric(const std::string& event) {
  return {.name = "event_" + event,
          .summary = fmt::format("The chance that one draw matches the event {}.", event),
          .range = kProbability,
          .is_share = true,
          .is_mean = true};
}

double Certified(const TaskResult& result) {
  const std::optional<bool> certified = result.distribution.certified;
  if (!certified) return NAN;
  return *certified ? 1 : 0;
}

// With those that yield to a user's name.
std::vector<TaskMetric> AllTaskMetrics(const TaskPlan& plan) {
  std::vector<TaskMetric> metrics;
  for (size_t i = 0; i < plan.columns.size(); ++i) {
    metrics.push_back({plan.columns[i], [i](const TaskResult& r) { return r.columns[i]; }});
    metrics.back().metric.is_mean = true;
  }
  if (plan.has_marks()) {
    metrics.push_back({.metric = AccuracyMetric(),
                       .value = &TaskResult::accuracy,
                       .distinct_estimator = Estimator::kUnorderedSet});
  }
  for (const KindAtK& kind : kKindsAtK) {
    if (kind.is_cost ? !plan.has_model : !plan.has_marks()) continue;
    if (kind.name == "vote" && !plan.marks_answers()) continue;
    for (size_t i = 0; i < plan.ks.size(); ++i) {
      metrics.push_back({MetricAtK(kind, std::to_string(plan.ks[i])),
                         [i, &kind](const TaskResult& r) { return r.at[i].*kind.value; }});
      if (kind.name == "pass") metrics.back().distinct_estimator = Estimator::kInOrder;
    }
  }
  if (plan.reader && plan.reader->type() == AnswerType::kMath) {
    metrics.push_back({UnjudgedMetric(), &TaskResult::unjudged});
  }
  if (plan.reader && plan.has_model) metrics.push_back({CertifiedMetric(), Certified});
  for (size_t i = 0; plan.has_marks() && i < plan.selectors.size(); ++i) {
    metrics.push_back({SelectorMetric(plan.selectors[i]),
                       [i](const TaskResult& r) { return r.selections[i].correct; }});
  }
  for (size_t i = 0; i < plan.events.size(); ++i) {
    metrics.push_back(
        {EventMetric(plan.events[i]), [i](const TaskResult& r) { return r.events[i]; }});
  }
  if (plan.has_target) {
    metrics.push_back({NormalizerMetric(), &TaskResult::normalizer, /*needs_every_set=*/true});
    metrics.push_back({.metric = BoundMetric("lower"),
                       .value = &TaskResult::normalizer_lower_bound,
                       .is_bound = true});
    metrics.push_back({.metric = BoundMetric("upper"),
                       .value = &TaskResult::normalizer_upper_bound,
                       .is_bound = true});
  }
  if (plan.has_distances) std::ranges::move(DistanceMetrics(), std::back_inserter(metrics));
  return metrics;
}

}  // namespace

std::vector<TaskMetric> TaskMetricsOf(const TaskPlan& plan) {
  std::set<std::string> taken;
  for (const auto* metrics : {&plan.set_metrics, &CellMetrics()}) {
    for (const Metric& metric : *metrics) taken.insert(metric.name);
  }
  std::vector<TaskMetric> metrics;
  for (TaskMetric& each : AllTaskMetrics(plan)) {
    if (taken.insert(each.metric.name).second) metrics.push_back(std::move(each));
  }
  return metrics;
}

std::vector<Metric> KindsOfTaskMetric() {
  std::vector<Metric> metrics{AccuracyMetric()};
  for (const KindAtK& kind : kKindsAtK) metrics.push_back(MetricAtK(kind, "K"));
  metrics.insert(metrics.end(), {UnjudgedMetric(), CertifiedMetric(),
                                 SelectorMetric({.name = "NAME"}), EventMetric("NAME"),
                                 NormalizerMetric(), BoundMetric("lower"), BoundMetric("upper")});
  for (const TaskMetric& each : DistanceMetrics()) metrics.push_back(each.metric);
  return metrics;
}

std::string_view KindOfMetric(std::string_view name) {
  for (const KindAtK& kind : kKindsAtK) {
    const std::string start = NameAtK(kind.name, "");
    if (!name.starts_with(start)) continue;
    const std::string_view k = name.substr(start.size());
    if (k == "K" || ParseNumber(k)) return kind.name;
  }
  return {};
}

std::string NameOfAccuracy(const Selector& selector) { return selector.name + "_accuracy"; }

}  // namespace decodelab
