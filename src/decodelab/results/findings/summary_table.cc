// The main means of each cell, as a table for a terminal.
#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/terminal.h"
#include "decodelab/results/findings/findings.h"
#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

constexpr size_t kMostTerminalRows = 64;

// How the table says which K a cell's figures are at. If all cells have one K, the headings say it.
enum class PlaceOfK : uint8_t { kHeadings, kSamples, kOwnColumn };

PlaceOfK PlaceK(const Design& design, const Strings& settings, const Shown& shown) {
  if (std::ranges::none_of(shown.metrics, &MetricSpec::is_family) ||
      std::ranges::min(shown.ks) == std::ranges::max(shown.ks)) {
    return PlaceOfK::kHeadings;
  }
  const auto samples = [](const Cell& cell) -> size_t {
    return cell.columns.Get(option::kSamples);
  };
  const bool k_is_samples = std::ranges::count(settings, option::kSamples.name) > 0 &&
                            std::ranges::equal(design.cells, shown.ks, {}, samples);
  return k_is_samples ? PlaceOfK::kSamples : PlaceOfK::kOwnColumn;
}

}  // namespace

std::string SummaryTable(const FindingsSource& source, std::string_view file) {
  const auto& [design, plan, summary, shown, naming] = source;
  const Strings& settings = naming.settings();
  const PlaceOfK k = PlaceK(design, settings, shown);
  // Another engine's cells have only their labels.
  const bool has_labels = settings.empty() || (!plan.has_model && plan.cells.size() > 1);
  Strings headings;
  for (const std::string& name : settings) headings.push_back(Printable(name));
  if (has_labels) headings.emplace_back("cell");
  if (k == PlaceOfK::kOwnColumn) headings.emplace_back("K");
  const size_t keys = headings.size();
  const Strings names = shown.Names(summary);
  for (size_t i = 0; i < names.size(); ++i) {
    headings.push_back(Printable(k == PlaceOfK::kHeadings ? names[i] : shown.metrics[i]->name));
  }

  std::vector<Strings> rows{headings};
  bool has_marks = false;
  bool has_fewer_units = false;
  for (size_t c = 0; c < std::min(design.cells.size(), kMostTerminalRows); ++c) {
    Strings& row = rows.emplace_back();
    for (const std::string& name : settings) {
      const Value* value = design.cells[c].columns.Find(name);
      row.push_back(value != nullptr ? naming.OfValue(name, *value) : "-");
    }
    if (has_labels) row.push_back(design.cells[c].label);
    if (k == PlaceOfK::kOwnColumn) {
      row.push_back(shown.ks[c] > 0 ? std::to_string(shown.ks[c]) : "-");
    }
    for (const MetricSpec* metric : shown.metrics) {
      const std::optional<size_t> m = summary.FindIn(c, *metric, shown.ks[c]);
      if (!m) {
        row.emplace_back("-");
        continue;
      }
      const Interval& mean = summary.means[c][*m];
      std::string& text = row.emplace_back(ShowInterval(mean));
      if (summary.DiffersClearly(c, *m)) {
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
    out += fmt::format("... and {} in {}\n",
                       Count(design.cells.size() - kMostTerminalRows, "more cell"), file);
  }
  std::string notes = "Means over " + summary.CountUnits();
  if (has_fewer_units) notes += ", or over n where it is given";
  notes += summary.units >= kFewestUnitsForInterval ? ", with 95% intervals."
                                                    : ", which is too few for an interval.";
  if (has_marks) notes += " * marks a clear difference from the baseline.";
  if (k == PlaceOfK::kSamples) notes += " K is the number of samples.";
  return out + Wrap(notes, 80, 0) + '\n';
}

}  // namespace decodelab
