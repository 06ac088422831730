// Chooses the baseline cells, and finds those with which each other cell is compared.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/log.h"
#include "decodelab/results/compare/compare.h"

namespace decodelab {
namespace {

// In `baseline`, this name stands for a cell's label.
constexpr std::string_view kLabelKey = "cell";

// The baseline is the first strategy if there are several, and otherwise the first cell.
Settings DefaultBaseline(const Design& design, const Strings& varying) {
  const Cell& first = design.cells[0];
  Settings baseline;
  if (std::ranges::count(varying, option::kStrategy.name) > 0) {
    baseline.Set(option::kStrategy, first.columns.Get(option::kStrategy));
  } else {
    baseline.Set(kLabelKey, first.label);
  }
  return baseline;
}

// Null if the cell's strategy lacks the setting.
const Value* ValueInCell(const std::string& name, const Cell& cell, const Design& design,
                         const Settings& defaults) {
  if (std::ranges::count(design.columns, name) == 0) return defaults.Find(name);
  const Value* value = cell.columns.Find(name);
  if (value == nullptr && IsSizeSetting(name)) return cell.columns.Find(option::kSamples.name);
  return value;
}

bool IsBaseline(const Cell& cell, const Settings& baseline, const Design& design,
                const Settings& defaults) {
  for (const auto& [name, wanted] : baseline.values()) {
    if (name == kLabelKey) {
      if (wanted != Value(cell.label)) return false;
      continue;
    }
    const Value* value = ValueInCell(name, cell, design, defaults);
    if (value == nullptr || *value != wanted) return false;
  }
  return true;
}

// The settings on which a cell and its baseline may have to agree, in alphabetical order: those
// that vary, and that `baseline` does not name.
Strings SettingsToMatch(Strings varying, const Settings& baseline) {
  if (baseline.Has(kLabelKey)) return {};
  // The two sizes move together, so naming one frees both.
  const bool names_size =
      baseline.Has(option::kSamples.name) || baseline.Has(option::kBeamWidth.name);
  std::erase_if(varying, [&](const std::string& name) {
    return IsSizeSetting(name) ? names_size : baseline.Has(name);
  });
  std::ranges::sort(varying);
  return varying;
}

// By strategy: those of `settings` in which its cells differ from each other.
std::map<std::string, std::set<std::string>> SweptByStrategy(std::span<const Cell> cells,
                                                             const Strings& settings) {
  std::map<std::string, std::set<std::string>> swept;
  std::map<std::string, const Cell*> firsts;
  for (const Cell& cell : cells) {
    const std::string strategy = cell.columns.Get(option::kStrategy);
    const Cell& first = *firsts.try_emplace(strategy, &cell).first->second;
    std::set<std::string>& own = swept[strategy];
    for (const std::string& name : settings) {
      if (!AgreeOn(name, cell, first)) own.insert(name);
    }
  }
  return swept;
}

// One strategy may sweep settings that the others do not, as when greedy decoding is run beside a
// sweep of temperatures. The user then also wants to know what those settings do. So each cell of
// the sweep is compared with the first one that differs from it only in them.
std::vector<Comparison> PairWithinSweep(const Design& design, const Strings& varying) {
  const auto swept = SweptByStrategy(design.cells, varying);
  if (swept.size() < 2) return {};
  // The sweep is that of the first strategy that draws sets, and not single sequences.
  const auto first = std::ranges::find_if(design.cells, [](const Cell& cell) {
    return std::ranges::count(cell.idle, option::kSamples.name) == 0;
  });
  if (first == design.cells.end()) return {};
  const std::string strategy = first->columns.Get(option::kStrategy);
  std::set<std::string> shared;  // Those that another strategy sweeps.
  for (const auto& [other, settings] : swept) {
    if (other != strategy) shared.insert(settings.begin(), settings.end());
  }
  if (shared.contains(std::string(option::kBeamWidth.name))) shared.emplace(option::kSamples.name);

  const Strings matched(shared.begin(), shared.end());
  std::vector<Comparison> comparisons;
  std::map<std::vector<std::optional<Value>>, size_t> baselines;  // By their shared settings.
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const Cell& cell = design.cells[c];
    if (cell.columns.Get(option::kStrategy) != strategy) continue;
    const auto [baseline, is_new] = baselines.try_emplace(cell.ValuesOf(matched), c);
    if (!is_new) comparisons.push_back({c, baseline->second});
  }
  return comparisons;
}

// Pairs each cell with the one that differs from it only in having the `plain` cell's values of
// `names`. It gives nothing unless every cell has such a one.
std::vector<Comparison> PairWithPlain(const Design& design, const Strings& names,
                                      const Cell& plain) {
  Strings matched = design.columns;
  for (const std::string& name : names) std::erase(matched, name);
  const auto plain_values = plain.ValuesOf(names);
  std::map<std::vector<std::optional<Value>>, size_t> baselines;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const Cell& cell = design.cells[c];
    if (cell.ValuesOf(names) == plain_values) baselines.try_emplace(cell.ValuesOf(matched), c);
  }
  std::vector<Comparison> comparisons;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    if (design.cells[c].ValuesOf(names) == plain_values) continue;
    const auto baseline = baselines.find(design.cells[c].ValuesOf(matched));
    if (baseline == baselines.end()) return {};
    comparisons.push_back({c, baseline->second});
  }
  return comparisons;
}

// Adds those of `more` whose cells have no baseline yet.
void AddIfUnpaired(const std::vector<Comparison>& more, std::vector<Comparison>& comparisons) {
  std::set<size_t> paired;
  for (const Comparison& comparison : comparisons) paired.insert(comparison.cell);
  for (const Comparison& comparison : more) {
    if (!paired.contains(comparison.cell)) comparisons.push_back(comparison);
  }
}

// Pairs each mix with its model alone, or else with the first mix; and that with the first model's.
std::vector<Comparison> PairModelsAndMixes(const Design& design) {
  const auto alone = std::ranges::find_if(
      design.cells, [](const Cell& cell) { return cell.columns.Get(option::kMix).empty(); });
  const Strings mix_columns{std::string(option::kMix.name), std::string(option::kMixType.name)};
  std::vector<Comparison> comparisons =
      PairWithPlain(design, mix_columns, alone != design.cells.end() ? *alone : design.cells[0]);
  AddIfUnpaired(PairWithPlain(design, ModelColumns(), design.cells[0]), comparisons);
  return comparisons;
}

// Pairs each cell of a later folder with the first folder's that has its strategy, and its values
// of what that folder sweeps. A cell without such a match gets the first of its strategy, or else
// the first of all. If no cell has a match, the folders are parts of one sweep, and it gives
// nothing.
std::vector<Comparison> PairWithFirstFolder(const Design& design, const Strings& varying) {
  if (design.cells_of_first_folder == 0) return {};
  const std::span<const Cell> first = std::span(design.cells).first(design.cells_of_first_folder);
  auto swept = SweptByStrategy(first, varying);
  const auto settings_of = [&](const Cell& cell) {
    const std::string strategy = cell.columns.Get(option::kStrategy);
    const Strings names(swept[strategy].begin(), swept[strategy].end());
    return std::pair(strategy, cell.ValuesOf(names));
  };
  std::map<std::pair<std::string, std::vector<std::optional<Value>>>, size_t> matches;
  std::map<std::string, size_t> firsts;  // By strategy.
  for (size_t b = 0; b < first.size(); ++b) {
    const auto settings = settings_of(first[b]);
    matches.try_emplace(settings, b);
    firsts.try_emplace(settings.first, b);
  }

  std::vector<Comparison> comparisons;
  bool any_matches = false;
  for (size_t c = first.size(); c < design.cells.size(); ++c) {
    const auto settings = settings_of(design.cells[c]);
    const auto match = matches.find(settings);
    any_matches = any_matches || match != matches.end();
    comparisons.push_back({c, match != matches.end() ? match->second : firsts[settings.first]});
  }
  return any_matches ? comparisons : std::vector<Comparison>();
}

using CellsBySettings = std::map<Strings, std::vector<size_t>>;

// Those of `settings` that the cell has, and that are not idle in it. Greedy decoding is the same
// at every temperature, so if it is run at only one, it is compared with the cells of all.
Strings ActiveIn(const Cell& cell, Strings settings, bool greedy_sweeps_temperature) {
  std::erase_if(settings, [&](const std::string& name) {
    return !cell.columns.Has(name) || std::ranges::count(cell.idle, name) > 0 ||
           (name == option::kTemperature.name && IsGreedy(cell) && !greedy_sweeps_temperature);
  });
  return settings;
}

// Pairs each cell with the baselines that agree with it on every setting that is active in both.
// Both are grouped by their active settings. Between two groups the settings to agree on are then
// fixed, so a map finds the matches, where trying all pairs would be too slow for a large sweep.
std::vector<Comparison> PairWithBaselines(const Design& design, const CellsBySettings& others,
                                          const CellsBySettings& baselines) {
  std::vector<Comparison> comparisons;
  for (const auto& [active, cells] : others) {
    for (const auto& [active_in_baselines, candidates] : baselines) {
      Strings shared;
      std::ranges::set_intersection(active, active_in_baselines, std::back_inserter(shared));
      std::map<std::vector<std::optional<Value>>, std::vector<size_t>> by_values;
      for (const size_t b : candidates) by_values[design.cells[b].ValuesOf(shared)].push_back(b);
      for (const size_t c : cells) {
        for (const size_t b : by_values[design.cells[c].ValuesOf(shared)]) {
          comparisons.push_back({c, b});
        }
      }
    }
  }
  return comparisons;
}

std::vector<Comparison> PairWithNamed(const Settings& baseline, const Design& design,
                                      const Settings& defaults) {
  if (baseline.Has(kFolderColumn) && std::ranges::count(design.columns, kFolderColumn) == 0) {
    Refuse(
        "baseline: these results have no column `folder`. To make a folder the baseline, give it "
        "to `analyze` first");
  }
  const Strings settings = SettingsToMatch(design.Varying(), baseline);
  const bool greedy_sweeps_temperature =
      !SweptByStrategy(design.cells, {std::string(option::kTemperature.name)})["greedy"].empty();
  CellsBySettings baselines;
  CellsBySettings others;
  std::set<size_t> unmatched;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const Cell& cell = design.cells[c];
    const bool is_baseline = IsBaseline(cell, baseline, design, defaults);
    const Strings active = ActiveIn(cell, settings, greedy_sweeps_temperature);
    (is_baseline ? baselines : others)[active].push_back(c);
    if (!is_baseline) unmatched.insert(c);
  }

  std::vector<Comparison> comparisons = PairWithBaselines(design, others, baselines);
  for (const Comparison& comparison : comparisons) unmatched.erase(comparison.cell);
  if (!unmatched.empty()) {
    std::string cells = fmt::format("'{}'", design.cells[*unmatched.begin()].label);
    if (unmatched.size() > 1) cells += fmt::format(" and {} more", unmatched.size() - 1);
    Warn(fmt::format("no baseline cell matches {}, so there is no comparison; check `baseline`",
                     cells));
  }
  return comparisons;
}

std::vector<Comparison> PairByDefault(const Design& design, const Settings& defaults) {
  const Strings varying = design.Varying();
  std::vector<Comparison> comparisons = PairWithFirstFolder(design, varying);
  if (!comparisons.empty()) return comparisons;
  std::vector<Comparison> between_models = PairModelsAndMixes(design);
  const Settings baseline = DefaultBaseline(design, varying);
  if (baseline.Has(kLabelKey) && !between_models.empty()) return between_models;

  comparisons = PairWithNamed(baseline, design, defaults);
  std::ranges::move(PairWithinSweep(design, varying), std::back_inserter(comparisons));
  AddIfUnpaired(between_models, comparisons);
  return comparisons;
}

}  // namespace

bool AgreeOn(const std::string& setting, const Cell& a, const Cell& b) {
  const Value* of_a = a.columns.Find(setting);
  const Value* of_b = b.columns.Find(setting);
  if (of_a == nullptr || of_b == nullptr) return of_a == of_b;
  return *of_a == *of_b;
}

bool IsGreedy(const Cell& cell) { return cell.Runs("greedy"); }

std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options) {
  std::vector<Comparison> comparisons =
      options.baseline.values().empty() ? PairByDefault(design, options.defaults)
                                        : PairWithNamed(options.baseline, design, options.defaults);
  std::ranges::sort(comparisons, {},
                    [](const Comparison& each) { return std::pair(each.cell, each.baseline); });
  return comparisons;
}

}  // namespace decodelab
