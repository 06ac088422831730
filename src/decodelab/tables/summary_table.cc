#include "decodelab/tables/summary_table.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/system/terminal.h"

namespace decodelab {
namespace {

constexpr size_t kMostMainMetrics = 4;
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

std::string ShowMean(const Interval& mean) {
  if (mean.n == 0) return "-";
  if (std::isnan(mean.low)) return fmt::format("{:.2f}", mean.mean);
  return fmt::format("{:.2f}±{:.2f}", mean.mean, (mean.high - mean.low) / 2);
}

}  // namespace

std::vector<MainMetric> MainMetrics(const Summary& summary) {
  const std::vector<std::pair<std::string, std::string>> names_and_headings{
      {"duplicate_rate", "duplicates"}, {"distinct_2", "distinct-2"},
      {"mass_covered", "mass"},         {"model_logprob_per_token", "logp/token"},
      {"self_bleu", "self-BLEU"},       {"length", "length"}};
  std::vector<MainMetric> shown;
  for (const auto& [name, heading] : names_and_headings) {
    const auto metric = std::ranges::find(summary.metrics, name, &Metric::name);
    if (metric == summary.metrics.end()) continue;
    const size_t m = metric - summary.metrics.begin();
    const auto has_value = [m](const std::vector<Interval>& means) { return means[m].n > 0; };
    if (std::ranges::any_of(summary.means, has_value)) shown.push_back({m, heading});
    if (shown.size() == kMostMainMetrics) break;
  }
  return shown;
}

std::string CountUnits(const Summary& summary) {
  return Count(summary.units, summary.over_repeats ? "repeat" : "prompt");
}

std::string SummaryTable(const Design& design, const Summary& summary) {
  const Strings settings = ShownSettings(design);
  const std::vector<MainMetric> metrics = MainMetrics(summary);
  Strings headings;
  if (settings.empty()) headings.emplace_back("cell");
  for (const std::string& name : settings) headings.push_back(SettingHeading(name));
  const size_t text_columns = headings.size();
  for (const MainMetric& metric : metrics) headings.push_back(metric.heading);

  std::vector<Strings> rows{headings};
  for (size_t c = 0; c < std::min(design.cells.size(), kMostTerminalRows); ++c) {
    Strings& row = rows.emplace_back();
    if (settings.empty()) row.push_back(design.cells[c].label);
    for (const std::string& name : settings) row.push_back(ShowSetting(design.cells[c], name));
    for (const MainMetric& metric : metrics) {
      row.push_back(ShowMean(summary.means[c][metric.index]));
    }
  }

  std::string out = AlignedTable(rows, text_columns);
  if (design.cells.size() > kMostTerminalRows) {
    out += fmt::format("... and {} in summary.csv\n",
                       Count(design.cells.size() - kMostTerminalRows, "more cell"));
  }
  out += "Means over " + CountUnits(summary);
  if (summary.units > 1) out += "; ± is half the width of the 95% interval";
  return out + ".\n";
}

}  // namespace decodelab
