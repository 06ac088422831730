#include "decodelab/results/findings/summary_table.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/terminal.h"
#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

constexpr size_t kMostTerminalRows = 64;

// Whether the cell has a baseline, and differs clearly from each one that it has.
bool DiffersClearly(size_t cell, size_t m, const TaskPlan& plan, const Summary& summary) {
  const auto own = std::ranges::equal_range(summary.comparisons, cell, {}, &Comparison::cell);
  return !own.empty() && std::ranges::all_of(own, [&](const Comparison& comparison) {
    return comparison.metrics[m].is_clear() && IsFair(comparison, summary.metrics[m], plan);
  });
}

// How the table says which K a cell's figures are at.
struct LabelOfK {
  std::string in_headings;
  std::string note{};
  bool has_column = false;
};

LabelOfK LabelK(const Design& design, const Strings& settings, const Shown& shown) {
  if (std::ranges::none_of(shown.metrics, &ShownMetric::is_kind)) return {};
  if (std::ranges::min(shown.ks) == std::ranges::max(shown.ks)) {
    return {std::to_string(shown.ks[0])};
  }
  const auto samples = [](const Cell& cell) -> size_t {
    return cell.columns.Get(option::kSamples);
  };
  if (std::ranges::count(settings, option::kSamples.name) > 0 &&
      std::ranges::equal(design.cells, shown.ks, {}, samples)) {
    return {.in_headings = "K", .note = "K is the number of samples."};
  }
  return {.in_headings = "K", .has_column = true};
}

}  // namespace

std::string SummaryTable(const Design& design, const TaskPlan& plan, const Summary& summary,
                         const Shown& shown, const Naming& naming) {
  const Strings& settings = naming.settings();
  const LabelOfK k = LabelK(design, settings, shown);
  Strings headings = settings.empty() ? Strings{"cell"} : settings;
  if (k.has_column) headings.emplace_back("K");
  const size_t keys = headings.size();
  for (const ShownMetric& metric : shown.metrics) {
    headings.push_back(naming.OfMetric(metric.NameAt(k.in_headings)));
  }

  std::vector<Strings> rows{headings};
  bool has_marks = false;
  bool has_fewer_units = false;
  for (size_t c = 0; c < std::min(design.cells.size(), kMostTerminalRows); ++c) {
    Strings& row = rows.emplace_back();
    if (settings.empty()) row.push_back(design.cells[c].label);
    for (const std::string& name : settings) {
      const Value* value = design.cells[c].columns.Find(name);
      row.push_back(value != nullptr ? naming.OfValue(name, *value) : "-");
    }
    if (k.has_column) row.push_back(shown.ks[c] > 0 ? std::to_string(shown.ks[c]) : "-");
    for (const ShownMetric& metric : shown.metrics) {
      const std::optional<size_t> m = summary.Find(metric.NameAt(shown.ks[c]));
      if (!m || summary.means[c][*m].n == 0) {
        row.emplace_back("-");
        continue;
      }
      const Interval& mean = summary.means[c][*m];
      std::string& text = row.emplace_back(ShowInterval(mean));
      if (DiffersClearly(c, *m, plan, summary)) {
        text += '*';
        has_marks = true;
      }
      if (mean.n < summary.units) {
        text += fmt::format(" n={}", mean.n);
        has_fewer_units = true;
      }
    }
  }

  std::string out = TableInParts(rows, keys, TerminalWidth());
  if (design.cells.size() > kMostTerminalRows) {
    out += fmt::format("... and {} in summary.csv\n",
                       Count(design.cells.size() - kMostTerminalRows, "more cell"));
  }
  std::string notes = "Means over " + summary.CountUnits();
  if (has_fewer_units) notes += ", or over n where it is given";
  notes += summary.units >= kFewestUnitsForInterval ? ", with 95% intervals."
                                                    : ", which is too few for an interval.";
  if (has_marks) notes += " * marks a clear difference from the baseline.";
  if (!k.note.empty()) notes += ' ' + k.note;
  return out + Wrap(notes, 80, 0) + '\n';
}

}  // namespace decodelab
