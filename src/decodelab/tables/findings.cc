#include "decodelab/tables/findings.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/system/terminal.h"

namespace decodelab {
namespace {

constexpr double kLevel = 0.05;
constexpr size_t kMostRows = 64;
constexpr size_t kMostGroups = 12;

struct Shown {
  size_t metric;
  const char* heading;
};

// The first four of these that have values.
std::vector<Shown> MainMetrics(const Summary& summary) {
  std::vector<Shown> shown;
  for (const auto& [name, heading] :
       std::vector<std::pair<const char*, const char*>>{{"duplicate_rate", "duplicates"},
                                                        {"distinct_2", "distinct-2"},
                                                        {"mass_covered", "mass"},
                                                        {"model_logprob_per_token", "logp/token"},
                                                        {"self_bleu", "self-BLEU"},
                                                        {"length", "length"}}) {
    const size_t m =
        std::ranges::find(summary.metrics, name, &Metric::name) - summary.metrics.begin();
    if (m < summary.metrics.size() && shown.size() < 4 &&
        std::ranges::any_of(summary.means, [&](const auto& cell) { return cell[m].n > 0; })) {
      shown.push_back({m, heading});
    }
  }
  return shown;
}

// The values of each varying setting at which none of `group` differs clearly.
std::string WhereItVanishes(const Design& design, const std::vector<const Comparison*>& group,
                            size_t m) {
  Strings places;
  for (const std::string& name : design.Varying()) {
    std::map<Value, bool> clear;
    for (const Comparison* c : group) {
      const Settings& columns = design.cells[c->cell].columns;
      if (name == "samples" && columns.Has("beam_width")) continue;
      if (const Value* value = columns.Find(name)) {
        clear[*value] |= c->metrics[m].p_adjusted < kLevel;
      }
    }
    Strings values;
    for (const auto& [value, differs] : clear) {
      if (!differs) values.push_back(ShowValue(value));
    }
    if (values.size() > 6) values = {values[0], values[1], "...", values.back()};
    if (!values.empty()) places.push_back(fmt::format("{} {}", name, fmt::join(values, ", ")));
  }
  return places.empty() ? ""
                        : fmt::format(" No clear difference at {}.", fmt::join(places, ", or at "));
}

std::string Sentence(const Design& design, std::vector<const Comparison*> group, size_t m,
                     const std::string& name) {
  std::erase_if(group, [&](const Comparison* c) { return c->metrics[m].interval.n == 0; });
  if (group.empty()) return "";
  const auto clear = [&](const Comparison* c) { return c->metrics[m].p_adjusted < kLevel; };
  const auto gap = [&](const Comparison* c) { return c->metrics[m].interval.mean; };
  const Comparison* largest = std::ranges::max(
      group, {}, [&](const Comparison* c) { return std::pair(clear(c), std::abs(gap(c))); });
  if (gap(largest) == 0) return fmt::format("  {} is the same.\n", name);

  const Difference& d = largest->metrics[m];
  std::string size = fmt::format("{:+.3g}", d.interval.mean);
  if (!std::isnan(d.interval.low)) {
    size += fmt::format(" [{:.3g}, {:.3g}]", d.interval.low, d.interval.high);
  }
  size = group.size() > 1
             ? fmt::format("the largest gap is {}, in {}", size, design.cells[largest->cell].label)
             : "the gap is " + size;
  if (!clear(largest)) return fmt::format("  {} shows no clear difference; {}.\n", name, size);

  Strings counts;
  for (const auto& [word, sign] : {std::pair("lower", -1), std::pair("higher", 1)}) {
    const auto n =
        std::ranges::count_if(group, [&](auto* c) { return clear(c) && gap(c) * sign > 0; });
    if (n > 0) {
      counts.push_back(group.size() > 1 ? fmt::format("{} in {} of {}", word, n, group.size())
                                        : word);
    }
  }
  return fmt::format("  {} is {}; {} (adjusted p = {:.2g}).{}\n", name, fmt::join(counts, " and "),
                     size, d.p_adjusted, WhereItVanishes(design, group, m));
}

}  // namespace

std::string SummaryTable(const Design& design, const Summary& summary) {
  Strings axes = design.Varying();
  if (std::ranges::all_of(design.cells, [](const Cell& cell) {
        const Value* width = cell.columns.Find("beam_width");
        return width == nullptr || *width == *cell.columns.Find("samples");
      })) {
    std::erase(axes, "beam_width");
  }
  const std::vector<Shown> shown = MainMetrics(summary);
  std::vector<Strings> rows{axes.empty() ? Strings{"cell"} : axes};
  std::ranges::replace(rows[0], std::string("temperature"), std::string("temp"));
  std::ranges::replace(rows[0], std::string("max_new_tokens"), std::string("tokens"));
  for (const Shown& column : shown) rows[0].emplace_back(column.heading);
  for (size_t c = 0; c < std::min(design.cells.size(), kMostRows); ++c) {
    Strings& row = rows.emplace_back();
    if (axes.empty()) row.push_back(design.cells[c].label);
    for (const std::string& name : axes) {
      const Value* value = design.cells[c].columns.Find(name);
      const std::string text = value != nullptr ? ShowValue(*value) : "-";
      row.push_back(name == "model" ? fs::path(text).filename().string() : text);
    }
    for (const Shown& column : shown) {
      const Interval& mean = summary.means[c][column.metric];
      row.push_back(mean.n == 0 ? "-" : fmt::format("{:.2f}", mean.mean));
      if (!std::isnan(mean.low)) row.back() += fmt::format("±{:.2f}", (mean.high - mean.low) / 2);
    }
  }
  std::string out = AlignedTable(rows, std::max<size_t>(axes.size(), 1));
  if (design.cells.size() > kMostRows) {
    out += fmt::format("... and {} in summary.csv\n",
                       Count(design.cells.size() - kMostRows, "more cell"));
  }
  return out + fmt::format("Means over {}{}.\n",
                           Count(summary.units, summary.over_repeats ? "repeat" : "prompt"),
                           summary.units > 1 ? "; ± is half the width of the 95% interval" : "");
}

std::string Findings(const Design& design, const Summary& summary) {
  std::vector<std::pair<std::string, std::vector<const Comparison*>>> groups;
  const bool one_baseline = std::ranges::all_of(summary.comparisons, [&](const Comparison& c) {
    return c.baseline == summary.comparisons[0].baseline;
  });
  for (const Comparison& c : summary.comparisons) {
    const auto name = [&](size_t cell) {
      const Cell& view = design.cells[cell];
      return view.columns.Has("strategy") ? view.columns.Get(option::kStrategy) : view.label;
    };
    const std::string heading =
        name(c.cell) != name(c.baseline)
            ? fmt::format("{} against {}", name(c.cell),
                          one_baseline ? design.cells[c.baseline].label : name(c.baseline))
            : fmt::format("Other {} cells against {}", name(c.cell),
                          one_baseline ? design.cells[c.baseline].label : "their baselines");
    auto group = std::ranges::find(groups, heading, [](const auto& g) { return g.first; });
    if (group == groups.end()) group = groups.insert(group, {heading, {}});
    group->second.push_back(&c);
  }
  std::string out;
  for (const auto& [heading, group] :
       std::span(groups).first(std::min(groups.size(), kMostGroups))) {
    out +=
        fmt::format("{}, in {}:\n", Printable(heading), Count(group.size(), "paired comparison"));
    for (const Shown& column : MainMetrics(summary)) {
      out += Sentence(design, group, column.metric, summary.metrics[column.metric].name);
    }
  }
  if (groups.empty()) return "No cell has a baseline to be compared with.\n";
  if (groups.size() > kMostGroups) out += "The other comparisons are in comparisons.csv.\n";
  out +=
      "A difference is clear if its Holm-adjusted p is below 0.05; brackets hold 95% intervals.\n";
  // The smallest p-value that n pairs can give is 2 / 2^n.
  const double floor = std::ldexp(2.0, -static_cast<int>(std::min<size_t>(summary.units, 100)));
  if (floor * static_cast<double>(summary.comparisons.size()) >= kLevel) {
    out += fmt::format("With only {}, no difference can be clear: add more.\n",
                       Count(summary.units, summary.over_repeats ? "repeat" : "prompt"));
  }
  return out;
}

}  // namespace decodelab
