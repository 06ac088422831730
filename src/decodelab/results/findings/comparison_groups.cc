#include "decodelab/results/findings/comparison_groups.h"

#include <algorithm>
#include <map>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

using Side = size_t Comparison::*;

class GroupNamer {
 public:
  GroupNamer(const Design& design, const Naming& naming, ComparisonGroup& group)
      : cells_(design.cells), naming_(naming), group_(group) {}

  void Name() {
    const Cell& cell = First(&Comparison::cell);
    const Cell& baseline = First(&Comparison::baseline);
    const bool same_strategy = naming_.OfStrategy(cell) == naming_.OfStrategy(baseline);
    Strings differing;
    for (const std::string& setting : naming_.settings()) {
      if (setting == option::kStrategy.name) continue;
      if (!IsFixed(setting, &Comparison::cell)) group_.varying.push_back(setting);
      if (!IsFixed(setting, &Comparison::baseline)) group_.varying_in_baselines.push_back(setting);
      if (SetsSidesApart(setting, same_strategy)) differing.push_back(setting);
    }

    const bool says_strategy = !same_strategy || differing.empty() ||
                               std::ranges::count(naming_.settings(), option::kStrategy.name) > 0;
    const auto name_of = [&](Side side) {
      Strings settings = FixedAmong(differing, side);
      std::erase_if(settings, [&](const std::string& setting) {
        const bool is_idle = std::ranges::count(First(side).idle, setting) > 0 ||
                             (setting == option::kTemperature.name && IsGreedy(First(side)));
        return !same_strategy && is_idle;
      });
      return naming_.Join(says_strategy ? naming_.OfStrategy(First(side)) : "",
                          naming_.OfPlace(First(side), settings));
    };
    group_.baseline = name_of(&Comparison::baseline);
    group_.subject = name_of(&Comparison::cell);
    if (!same_strategy || FixedAmong(differing, &Comparison::cell) == differing) return;
    for (std::string& setting : differing) setting = naming_.OfSetting(setting);
    group_.subject = "other values of " + ListInWords(differing);
    if (says_strategy) group_.subject = naming_.OfStrategy(cell) + " with " + group_.subject;
  }

 private:
  [[nodiscard]] const Cell& First(Side side) const { return cells_[group_.comparisons[0]->*side]; }

  // Whether all the cells on this side have one value of it.
  [[nodiscard]] bool IsFixed(const std::string& setting, Side side) const {
    return std::ranges::all_of(group_.comparisons, [&](const Comparison* comparison) {
      return AgreeOn(setting, cells_[comparison->*side], First(side));
    });
  }

  [[nodiscard]] Strings FixedAmong(Strings settings, Side side) const {
    std::erase_if(settings, [&](const std::string& setting) { return !IsFixed(setting, side); });
    return settings;
  }

  // Between two strategies, a setting counts only if both let the user choose it. The strategy's
  // name already implies a setting that only it has, or that it gives one sequence.
  [[nodiscard]] bool SetsSidesApart(const std::string& setting, bool same_strategy) const {
    return std::ranges::any_of(group_.comparisons, [&](const Comparison* comparison) {
      const Cell& cell = cells_[comparison->cell];
      const Cell& baseline = cells_[comparison->baseline];
      const auto chooses = [&](const Cell& one) {
        const bool has_fixed_size =
            IsSizeSetting(setting) && std::ranges::count(one.idle, setting) > 0;
        return one.columns.Has(setting) && !has_fixed_size;
      };
      if (!same_strategy && !(chooses(cell) && chooses(baseline))) return false;
      return !AgreeOn(setting, cell, baseline);
    });
  }

  const std::vector<Cell>& cells_;
  const Naming& naming_;
  ComparisonGroup& group_;
};

}  // namespace

std::vector<ComparisonGroup> GroupComparisons(const Design& design, const Summary& summary,
                                              const Naming& naming) {
  std::vector<ComparisonGroup> groups;
  std::map<std::pair<std::string, std::string>, size_t> by_strategies;
  for (const Comparison& comparison : summary.comparisons) {
    if (comparison.pairing != Pairing::kPaired && comparison.pairing != Pairing::kPartly) continue;
    const std::pair strategies(naming.OfStrategy(design.cells[comparison.cell]),
                               naming.OfStrategy(design.cells[comparison.baseline]));
    const auto [entry, is_new] = by_strategies.try_emplace(strategies, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].comparisons.push_back(&comparison);
  }
  for (ComparisonGroup& group : groups) GroupNamer(design, naming, group).Name();
  return groups;
}

}  // namespace decodelab
