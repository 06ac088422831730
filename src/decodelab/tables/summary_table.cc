#include "decodelab/tables/summary_table.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/system/terminal.h"
#include "decodelab/tables/normalizer.h"

namespace decodelab {
namespace {

constexpr size_t kMostTerminalRows = 64;

// The settings that vary, without `beam_width` if it only repeats `samples`.
Strings ShownSettings(const Design& design) {
  const auto width_is_samples = [](const Cell& cell) {
    return !cell.columns.Has(option::kBeamWidth.name) ||
           cell.columns.Get(option::kBeamWidth) == cell.columns.Get(option::kSamples);
  };
  Strings names = design.Varying();
  if (std::ranges::all_of(design.cells, width_is_samples)) {
    std::erase(names, option::kBeamWidth.name);
  }
  return names;
}

std::string SettingHeading(const std::string& name) {
  if (name == option::kTemperature.name) return "temp";
  if (name == option::kMaxNewTokens.name) return "tokens";
  return name;
}

std::string ShowSetting(const Cell& cell, const std::string& name) {
  const Value* value = cell.columns.Find(name);
  if (value == nullptr) return "-";
  if (name == option::kModel.name) return fs::path(ShowValue(*value)).filename().string();
  return Abbreviate(ShowValue(*value));
}

// A normalizer may be of any size, so it has significant digits and not decimal places.
std::string ShowMean(const Interval& mean, bool is_normalizer) {
  if (mean.n == 0) return "-";
  if (is_normalizer) {
    if (std::isnan(mean.low)) return fmt::format("{:.3g}", mean.mean);
    return fmt::format("{:.3g}±{:.1g}", mean.mean, (mean.high - mean.low) / 2);
  }
  if (std::isnan(mean.low)) return fmt::format("{:.2f}", mean.mean);
  return fmt::format("{:.2f}±{:.2f}", mean.mean, (mean.high - mean.low) / 2);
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
    return {.in_headings = "K", .note = "K is the number of samples.\n"};
  }
  return {.in_headings = "K", .has_column = true};
}

}  // namespace

std::string CountUnits(const Summary& summary) {
  return Count(summary.units, summary.over_repeats ? "repeat" : "prompt");
}

std::string SummaryTable(const Design& design, const Summary& summary, const Shown& shown) {
  const Strings settings = ShownSettings(design);
  const LabelOfK k = LabelK(design, settings, shown);
  Strings headings;
  if (settings.empty()) headings.emplace_back("cell");
  for (const std::string& name : settings) headings.push_back(SettingHeading(name));
  const size_t text_columns = headings.size();
  if (k.has_column) headings.emplace_back("K");
  for (const ShownMetric& metric : shown.metrics) {
    const std::string name = Printable(metric.NameAt(k.in_headings));
    headings.push_back(metric.heading.empty() ? name : metric.heading);
  }

  std::vector<Strings> rows{headings};
  size_t fewest_units = summary.units;
  for (size_t c = 0; c < std::min(design.cells.size(), kMostTerminalRows); ++c) {
    Strings& row = rows.emplace_back();
    if (settings.empty()) row.push_back(design.cells[c].label);
    for (const std::string& name : settings) row.push_back(ShowSetting(design.cells[c], name));
    if (k.has_column) row.push_back(shown.ks[c] > 0 ? std::to_string(shown.ks[c]) : "-");
    for (const ShownMetric& metric : shown.metrics) {
      const std::optional<size_t> m = summary.Find(metric.NameAt(shown.ks[c]));
      const Interval mean = m ? summary.means[c][*m] : Interval();
      row.push_back(ShowMean(mean, design.HasTarget() && metric.name.starts_with(kNormalizer)));
      if (mean.n > 0) fewest_units = std::min(fewest_units, mean.n);
    }
  }

  std::string out = AlignedTable(rows, text_columns);
  if (design.cells.size() > kMostTerminalRows) {
    out += fmt::format("... and {} in summary.csv\n",
                       Count(design.cells.size() - kMostTerminalRows, "more cell"));
  }
  out += "Means over " + CountUnits(summary);
  if (summary.units > 1) out += "; ± is half the width of the 95% interval";
  out += ".\n";
  if (fewest_units < summary.units) {
    out += fmt::format("Some are over only {}; summary.csv has the n of each.\n", fewest_units);
  }
  return out + k.note;
}

}  // namespace decodelab
