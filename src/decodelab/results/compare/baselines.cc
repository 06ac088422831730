// Chooses the baseline cells, and finds those with which each other cell is compared.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "decodelab/base/system/log.h"
#include "decodelab/results/findings/comparison_groups.h"

namespace decodelab {
namespace {

// In `baseline`, this name stands for a cell's label.
constexpr std::string_view kLabelKey = "cell";

// The first strategy if there are several, and otherwise the first cell.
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
std::map<std::string, std::set<std::string>> SweptByStrategy(const Design& design,
                                                             const Strings& settings) {
  std::map<std::string, std::set<std::string>> swept;
  std::map<std::string, const Cell*> firsts;
  for (const Cell& cell : design.cells) {
    const std::string strategy = cell.columns.Get(option::kStrategy);
    const Cell& first = *firsts.try_emplace(strategy, &cell).first->second;
    std::set<std::string>& own = swept[strategy];
    for (const std::string& name : settings) {
      if (!AgreeOn(name, cell, first)) own.insert(name);
    }
  }
  return swept;
}

// Where one strategy sweeps some settings and the others stand beside it, as greedy decoding does
// beside a sweep of temperatures, the sweep asks a question of its own. So each of its cells is
// compared with the first that differs from it only in those settings.
std::vector<Comparison> PairWithinSweep(const Design& design, const Strings& varying) {
  const auto swept = SweptByStrategy(design, varying);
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

// Finds the baselines that agree with a cell on every setting that is active in both. A setting is
// active in a cell that has it, unless it is idle there. Greedy decoding is the same at every
// temperature, so that is idle too if greedy decoding is run at only one.
//
// Baselines are grouped by their active settings. For one group and one cell, the settings to
// agree on are then fixed, so their values are the key of a map.
class BaselineIndex {
 public:
  BaselineIndex(const Design& design, Strings settings)
      : design_(design),
        settings_(std::move(settings)),
        greedy_sweeps_temperature_(
            !SweptByStrategy(design, {std::string(option::kTemperature.name)})["greedy"].empty()) {}

  // All baselines are added before the first call of Find().
  void Add(size_t baseline) { groups_[ActiveIn(baseline)].cells.push_back(baseline); }

  std::vector<size_t> Find(size_t cell) {
    const Strings active = ActiveIn(cell);
    std::vector<size_t> found;
    for (auto& [active_in_group, group] : groups_) {
      Strings shared;
      std::ranges::set_intersection(active, active_in_group, std::back_inserter(shared));
      CellsByValues& index = group.indexes[shared];
      if (index.empty()) {
        for (const size_t baseline : group.cells) {
          index[ValuesOf(shared, baseline)].push_back(baseline);
        }
      }
      const auto matches = index.find(ValuesOf(shared, cell));
      if (matches == index.end()) continue;
      found.insert(found.end(), matches->second.begin(), matches->second.end());
    }
    std::ranges::sort(found);
    return found;
  }

 private:
  using CellsByValues = std::map<std::vector<Value>, std::vector<size_t>>;
  struct Group {
    std::vector<size_t> cells;
    std::map<Strings, CellsByValues> indexes;  // By the settings to agree on; made on first use.
  };

  [[nodiscard]] Strings ActiveIn(size_t c) const {
    const Cell& cell = design_.cells[c];
    const bool has_any_temperature = IsGreedy(cell) && !greedy_sweeps_temperature_;
    Strings active;
    for (const std::string& name : settings_) {
      if (name == option::kTemperature.name && has_any_temperature) continue;
      if (cell.columns.Has(name) && std::ranges::count(cell.idle, name) == 0) {
        active.push_back(name);
      }
    }
    return active;
  }

  [[nodiscard]] std::vector<Value> ValuesOf(const Strings& names, size_t c) const {
    std::vector<Value> values;
    for (const std::string& name : names) values.push_back(*design_.cells[c].columns.Find(name));
    return values;
  }

  const Design& design_;
  Strings settings_;
  bool greedy_sweeps_temperature_;
  std::map<Strings, Group> groups_;  // By their active settings.
};

}  // namespace

std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options) {
  const Strings varying = design.Varying();
  Settings baseline = options.baseline;
  if (baseline.values().empty()) baseline = DefaultBaseline(design, varying);

  BaselineIndex index(design, SettingsToMatch(varying, baseline));
  std::vector<size_t> others;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    if (IsBaseline(design.cells[c], baseline, design, options.defaults)) {
      index.Add(c);
    } else {
      others.push_back(c);
    }
  }

  std::vector<Comparison> comparisons;
  Strings unmatched;
  for (const size_t c : others) {
    const std::vector<size_t> baselines = index.Find(c);
    for (const size_t b : baselines) comparisons.push_back({c, b});
    if (baselines.empty()) unmatched.push_back(design.cells[c].label);
  }
  if (options.baseline.values().empty()) {
    std::ranges::move(PairWithinSweep(design, varying), std::back_inserter(comparisons));
    std::ranges::sort(comparisons, {},
                      [](const Comparison& each) { return std::pair(each.cell, each.baseline); });
  }
  if (!unmatched.empty()) {
    std::string cells = fmt::format("'{}'", unmatched[0]);
    if (unmatched.size() > 1) cells += fmt::format(" and {} more", unmatched.size() - 1);
    Warn(fmt::format("no baseline cell matches {}, so there is no comparison; check `baseline`",
                     cells));
  }
  return comparisons;
}

}  // namespace decodelab
