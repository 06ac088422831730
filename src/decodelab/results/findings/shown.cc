#include "decodelab/results/findings/shown.h"

#include <algorithm>
#include <ranges>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/results/compare/efficiency.h"
#include "decodelab/results/measure/normalizer.h"

namespace decodelab {
namespace {

constexpr size_t kMostDiversityMetrics = 4;
constexpr size_t kMostColumns = 4;

bool HasValue(const Summary& summary, size_t cell, const std::string& name) {
  const std::optional<size_t> m = summary.Find(name);
  return m && summary.means[cell][*m].n > 0;
}

bool AnyCellHas(const Summary& summary, const ShownMetric& metric, const std::vector<size_t>& ks) {
  for (size_t c = 0; c < ks.size(); ++c) {
    if (HasValue(summary, c, metric.NameAt(ks[c]))) return true;
  }
  return false;
}

bool SomeCellHasOnly(const Summary& summary, const std::string& has, const std::string& lacks) {
  for (size_t c = 0; c < summary.means.size(); ++c) {
    if (HasValue(summary, c, has) && !HasValue(summary, c, lacks)) return true;
  }
  return false;
}

bool IsEverAboveZero(const Summary& summary, const std::string& name) {
  const std::optional<size_t> m = summary.Find(name);
  return m &&
         std::ranges::any_of(summary.means, [&](const auto& means) { return means[*m].mean > 0; });
}

// These say why samples are wrong, and so follow the accuracy, whatever `show` lists.
void AddCausesOfLostAnswers(const Summary& summary, const TaskPlan& plan, Shown& shown) {
  Strings names{kUnjudgedRate};
  if (plan.cuts_lose_answers) names.emplace_back(kCutRate);
  for (const std::string& name : names) {
    if (shown.Has(name) || !IsEverAboveZero(summary, name)) continue;
    auto place = std::ranges::find(shown.metrics, "accuracy", &ShownMetric::name);
    if (place != shown.metrics.end()) ++place;
    shown.metrics.insert(place, {name});
  }
}

size_t LargestK(const Summary& summary, const TaskPlan& plan, size_t cell) {
  size_t largest = 0;
  size_t most_units = 1;
  for (const size_t k : plan.ks) {
    const std::optional<size_t> m = summary.Find(NameAtK("hit", k));
    if (!m || k > plan.cells[cell].size || summary.means[cell][*m].n < most_units) continue;
    largest = k;
    most_units = summary.means[cell][*m].n;
  }
  return largest;
}

std::vector<ShownMetric> ByName(const Strings& names) {
  std::vector<ShownMetric> metrics;
  for (const std::string& name : names) {
    const std::string kind(KindOfMetric(name));
    const bool is_kind = !kind.empty() && name == NameAtK(kind, "K");
    metrics.push_back({.name = is_kind ? kind : name, .is_kind = is_kind});
  }
  return metrics;
}

std::vector<ShownMetric> TaskDefaults(const TaskPlan& plan) {
  Strings names{"accuracy", "hit_at_K", "vote_at_K", "rows_at_K"};
  for (const Selector& selector : plan.selectors) names.push_back(NameOfAccuracy(selector));
  if (std::ranges::any_of(plan.cells, &CellTask::needs_answers)) names.emplace_back("certified");
  return ByName(names);
}

std::vector<ShownMetric> DiversityDefaults() {
  return ByName({"duplicate_rate", "distinct_2", "mass_covered", "model_logprob_per_token",
                 "self_bleu", "length"});
}

std::string WhyNotAMetric(const std::string& name, const Strings& known, const TaskPlan& plan) {
  if (std::ranges::count(CellMetrics(), name, &Metric::name) > 0) {
    return "it has one value for a whole cell, which is in summary.csv";
  }
  const std::string_view kind = KindOfMetric(name);
  if (kind == "rows" || kind == "tokens") {
    if (!plan.has_model) return "these texts have no costs";
  } else if (!kind.empty() || name.ends_with("accuracy")) {
    if (!plan.has_marks()) return "it needs references, or correct_by";
    if (kind == "vote" && !plan.marks_answers()) return "correct_by gives none; use select: vote";
  }
  if (name.starts_with("text_distance") || name.starts_with("token_distance")) {
    return "it needs a constraint or a power, repeats above 1, and a cell of strategy: astar";
  }
  if (!kind.empty()) return "add its K to `at`";
  if (name.find('@') != std::string::npos) return "write _at_ for @, as in pass_at_4";
  if (name.ends_with("_accuracy")) return "add its selector to `select`";
  return Suggest(name, known, "metrics");
}

}  // namespace

void CheckShow(const Strings& show, const TaskPlan& plan) {
  Strings known = NamesOfWorths(plan);
  known.push_back(FailureRate().name);
  for (const Metric& metric : plan.set_metrics) known.push_back(metric.name);
  for (const TaskMetric& each : TaskMetricsOf(plan)) {
    known.push_back(each.metric.name);
    const std::string_view kind = KindOfMetric(each.metric.name);
    if (!kind.empty()) known.push_back(NameAtK(kind, "K"));
  }
  for (const std::string& name : show) {
    if (std::ranges::count(known, name) > 0) continue;
    Refuse("show: '{}' cannot be shown; {}", name, WhyNotAMetric(name, known, plan));
  }
}

bool IsMisleading(const std::string& metric, const TaskPlan& plan) {
  return plan.has_short_references &&
         (metric == "bleu_mean" || metric == "bleu_best" || metric == "bleu_worst");
}

Shown ChooseShown(const Summary& summary, const TaskPlan& plan, const Strings& show) {
  Shown shown;
  for (size_t c = 0; c < plan.cells.size(); ++c) shown.ks.push_back(LargestK(summary, plan, c));
  const auto lacks_values = [&](const ShownMetric& metric) {
    return !AnyCellHas(summary, metric, shown.ks);
  };
  const auto with_values = [&](std::vector<ShownMetric> metrics) {
    std::erase_if(metrics, lacks_values);
    return metrics;
  };

  for (const ShownMetric& metric : ByName(show)) {
    if (lacks_values(metric)) {
      Warn(fmt::format("show: no cell has a value of {}", metric.NameAt("K")));
    } else if (IsMisleading(metric.name, plan)) {
      Warn(
          fmt::format("show: {} is low even for a right answer, as most references are shorter "
                      "than BLEU's four words; use accuracy",
                      metric.name));
    }
  }
  shown.metrics = with_values(ByName(show));
  shown.asked_for = !shown.metrics.empty();
  if (shown.asked_for) {
    AddCausesOfLostAnswers(summary, plan, shown);
    return shown;
  }

  if (plan.has_marks()) shown.metrics = with_values(TaskDefaults(plan));
  if (shown.metrics.empty()) {
    shown.metrics = with_values(DiversityDefaults());
    shown.metrics.resize(std::min(shown.metrics.size(), kMostDiversityMetrics));
  }
  // Whoever adds a scorer or a judge wants to see it.
  for (const Metric& column : plan.columns | std::views::take(kMostColumns)) {
    if (column.name == plan.correct_by) continue;  // Its mean is the accuracy.
    const ShownMetric scored{column.name};
    if (!lacks_values(scored) && !shown.Has(column.name)) shown.metrics.push_back(scored);
  }
  if (plan.has_target) {
    const ShownMetric distance{"text_distance"};
    if (!lacks_values(distance)) shown.metrics.insert(shown.metrics.begin(), distance);
    const ShownMetric normalizer{kNormalizer};
    if (!lacks_values(normalizer)) shown.metrics.push_back(normalizer);
    const ShownMetric lower{"normalizer_lower_bound"};
    const ShownMetric upper{"normalizer_upper_bound"};
    if (SomeCellHasOnly(summary, upper.name, normalizer.name)) {
      shown.metrics.insert(shown.metrics.end(), {lower, upper});
    }
    if (IsEverAboveZero(summary, FailureRate().name)) shown.metrics.push_back({FailureRate().name});
  }
  AddCausesOfLostAnswers(summary, plan, shown);
  return shown;
}

Strings Shown::Names(const Summary& summary) const {
  Strings names;
  for (const ShownMetric& metric : metrics) {
    size_t largest = 0;
    for (size_t c = 0; c < ks.size(); ++c) {
      if (HasValue(summary, c, metric.NameAt(ks[c]))) largest = std::max(largest, ks[c]);
    }
    names.push_back(metric.NameAt(largest));
  }
  return names;
}

}  // namespace decodelab
