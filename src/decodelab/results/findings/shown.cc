#include "decodelab/results/findings/shown.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

constexpr size_t kMostDiversityMetrics = 4;

// Whether `name` is the metric's, or would be with something in place of its K or NAME.
bool StandsFor(const MetricSpec& metric, std::string_view name) {
  const std::string_view form = metric.name;
  if (form == name) return true;
  if (metric.is_family()) {
    const std::string_view start = form.substr(0, form.rfind('K'));
    return name.starts_with(start) && ParseNumber(name.substr(start.size()));
  }
  constexpr std::string_view kAnyName = "NAME";
  const size_t place = form.find(kAnyName);
  return place != std::string_view::npos && name.starts_with(form.substr(0, place)) &&
         name.ends_with(form.substr(place + kAnyName.size()));
}

std::string WhyNotAMetric(const std::string& name, const TaskPlan& plan) {
  if (name.find('@') != std::string::npos) return "write _at_ for @, as in pass_at_4";
  for (const MetricSpec& metric : plan.missing_metrics) {
    if (StandsFor(metric, name)) return metric.missing;
  }
  Strings known;
  for (const MetricSpec& metric : plan.metrics) {
    if (metric.is_family() && StandsFor(metric, name)) return kAddK;
    if (!metric.of_cell) known.push_back(metric.name);
  }
  return Suggest(name, known, "metrics");
}

// A K that only some of the cell's prompts have enough texts for would mislead, since the prompts
// with many texts may be the easy ones.
size_t LargestK(const Summary& summary, const TaskPlan& plan, size_t cell) {
  size_t largest = 0;
  size_t most_units = 1;
  for (const size_t k : plan.ks) {
    const std::optional<size_t> m = summary.Find(Role::kHits, k);
    if (!m || k > plan.cells[cell].size || summary.means[cell][*m].n < most_units) continue;
    largest = k;
    most_units = summary.means[cell][*m].n;
  }
  return largest;
}

// Whether some cell has a value of the metric that meets the conditions of `place`.
bool HasValueToShow(const MetricSpec& metric, const ShownPlace& place, const Summary& summary,
                    const Shown& shown) {
  const std::optional<size_t> rival = summary.Find(place.only_in_place_of);
  for (size_t c = 0; c < shown.ks.size(); ++c) {
    const std::optional<size_t> m = summary.FindIn(c, metric, shown.ks[c]);
    if (!m || (rival && summary.means[c][*rival].n > 0)) continue;
    if (!place.only_if_above_zero || summary.means[c][*m].mean > 0) return true;
  }
  return false;
}

std::vector<const MetricSpec*> MetricsOfGroup(ShownAs group, const TaskPlan& plan,
                                              const Summary& summary, const Shown& shown) {
  std::vector<const MetricSpec*> metrics;
  for (const MetricSpec& metric : plan.metrics) {
    if (metric.shown.group == group && HasValueToShow(metric, metric.shown, summary, shown)) {
      metrics.push_back(&metric);
    }
  }
  std::ranges::stable_sort(metrics, {}, [](const MetricSpec* each) { return each->shown.rank; });
  return metrics;
}

void AddAskedFor(const Strings& show, const TaskPlan& plan, const Summary& summary, Shown& shown) {
  for (const std::string& name : show) {
    const MetricSpec* metric = plan.Find(name);
    if (metric == nullptr || !HasValueToShow(*metric, {}, summary, shown)) {
      Warn(fmt::format("show: no cell has a value of {}", name));
      continue;
    }
    if (!metric->misleading.empty()) Warn(fmt::format("show: {} {}", name, metric->misleading));
    shown.metrics.push_back(metric);
  }
}

void AddDefaults(const TaskPlan& plan, const Summary& summary, Shown& shown) {
  const auto group = [&](ShownAs as) { return MetricsOfGroup(as, plan, summary, shown); };
  std::vector<const MetricSpec*> main = group(ShownAs::kAnswers);
  const std::vector<const MetricSpec*> divergences = group(ShownAs::kDivergence);
  if (main.empty() && !plan.all_compare) {
    main = group(ShownAs::kDiversity);
    main.resize(std::min(main.size(), kMostDiversityMetrics));
  }
  for (const auto& metrics : {divergences, group(ShownAs::kLead), main, group(ShownAs::kScore),
                              group(ShownAs::kTarget)}) {
    shown.metrics.insert(shown.metrics.end(), metrics.begin(), metrics.end());
  }
}

}  // namespace

void CheckShow(const Strings& show, const TaskPlan& plan) {
  for (const std::string& name : show) {
    const MetricSpec* metric = plan.Find(name);
    if (metric != nullptr && !metric->of_cell) continue;
    Refuse("show: '{}' cannot be shown; {}", name,
           metric != nullptr ? "it has one value for a whole cell, which is in summary.csv"
                             : WhyNotAMetric(name, plan));
  }
}

Shown ChooseShown(const Summary& summary, const TaskPlan& plan, const Strings& show) {
  Shown shown;
  for (size_t c = 0; c < plan.cells.size(); ++c) shown.ks.push_back(LargestK(summary, plan, c));
  AddAskedFor(show, plan, summary, shown);
  shown.asked_for = !shown.metrics.empty();
  if (!shown.asked_for) AddDefaults(plan, summary, shown);

  for (const MetricSpec* cause : MetricsOfGroup(ShownAs::kCause, plan, summary, shown)) {
    if (shown.Has(cause->name)) continue;
    auto place = std::ranges::find(shown.metrics, Role::kAccuracy, &MetricSpec::role);
    if (place != shown.metrics.end()) ++place;
    shown.metrics.insert(place, cause);
  }
  return shown;
}

bool Shown::Has(const std::string& name) const {
  return std::ranges::count(metrics, name, &MetricSpec::name) > 0;
}

const MetricSpec* Shown::Find(Role role) const {
  const auto found = std::ranges::find(metrics, role, &MetricSpec::role);
  return found != metrics.end() ? *found : nullptr;
}

Strings Shown::Names(const Summary& summary) const {
  Strings names;
  for (const MetricSpec* metric : metrics) {
    size_t last = 0;  // The members of a family are in the order of their K.
    for (size_t c = 0; c < ks.size(); ++c) {
      last = std::max(last, summary.FindIn(c, *metric, ks[c]).value_or(0));
    }
    names.push_back(summary.metrics[last].name);
  }
  return names;
}

}  // namespace decodelab
