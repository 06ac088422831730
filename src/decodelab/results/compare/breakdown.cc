#include "decodelab/results/compare/breakdown.h"

#include <algorithm>

namespace decodelab {
namespace {

// A part may lack a metric of the whole, as one in which no set is empty lacks the failure rate.
template <class T>
std::vector<T> InOrderOf(const Summary& whole, const Summary& part, const std::vector<T>& values) {
  std::vector<T> ordered;
  for (const MetricSpec& metric : whole.metrics) {
    const std::optional<size_t> m = part.Find(metric.name);
    ordered.push_back(m ? values[*m] : T());
  }
  return ordered;
}

void Append(const Summary& part, Summary& whole) {
  const size_t first_cell = whole.means.size();
  for (const std::vector<Interval>& means : part.means) {
    whole.means.push_back(InOrderOf(whole, part, means));
  }
  for (const Comparison& each : part.comparisons) {
    whole.comparisons.push_back({first_cell + each.cell, first_cell + each.baseline,
                                 InOrderOf(whole, part, each.metrics), each.pairing});
  }
  whole.units = std::max(whole.units, part.units);
  whole.over_repeats = whole.over_repeats && part.over_repeats;
}

}  // namespace

Breakdown BreakDown(const std::string& field, std::span<const Group> groups, const Design& design,
                    const Summary& whole, const TaskPlan& plan, const AnalysisOptions& options,
                    int threads) {
  std::vector<Comparison> pairs;
  for (const Comparison& each : whole.comparisons) pairs.push_back({each.cell, each.baseline});
  const size_t family = groups.size() * pairs.size();

  Breakdown breakdown{field};
  breakdown.design.columns = design.columns;
  breakdown.design.columns.insert(breakdown.design.columns.begin(), field);
  breakdown.summary.metrics = whole.metrics;
  for (const auto& [value, measured] : groups) {
    breakdown.values.push_back(value);
    for (const Cell& cell : design.cells) {
      breakdown.design.cells.emplace_back(cell).columns.Set(field, value);
    }
    Append(Summarize(design, measured, plan, options, pairs, family, nullptr, threads),
           breakdown.summary);
  }
  AdjustPValues(breakdown.summary);
  return breakdown;
}

}  // namespace decodelab
