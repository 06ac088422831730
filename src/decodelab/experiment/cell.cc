#include "decodelab/experiment/cell.h"

#include <algorithm>
#include <filesystem>

#include "decodelab/base/errors.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

void CheckTransformOrder(const Settings& settings, const Registry& registry) {
  const Strings order = settings.Get(option::kTransformOrder);
  Strings names;
  for (const Transform& transform : registry.transforms()) names.push_back(transform.setting.name);
  for (const std::string& name : order) {
    if (std::ranges::count(names, name) == 0) {
      Refuse("transform_order: '{}' is not a transform; {}", name, Suggest(name, names));
    }
    if (std::ranges::count(order, name) > 1) Refuse("transform_order has '{}' twice", name);
  }
}

std::string Label(const Cell& cell, const Strings& varying) {
  std::string label = cell.columns.Get(option::kStrategy);
  const Value* width = cell.columns.Find("beam_width");
  const bool shows_width = width != nullptr && std::ranges::count(varying, "beam_width") > 0;
  for (const std::string& name : varying) {
    const Value* value = cell.columns.Find(name);
    if (value == nullptr || name == "strategy" || std::ranges::count(cell.idle, name) > 0) continue;
    if (name == "samples" && shows_width && *value == *width) continue;
    std::string shown = ShowValue(*value);
    if (name == "model" || name == "tokenizer") shown = std::filesystem::path(shown).filename();
    label += fmt::format(" {}={}", name, shown);
  }
  return label;
}

}  // namespace

void LinkSizes(Settings& settings) {
  if (!settings.Has("samples")) settings.Set(option::kSamples, settings.Get(option::kBeamWidth));
  if (!settings.Has("beam_width")) settings.Set(option::kBeamWidth, settings.Get(option::kSamples));
}

bool Uses(const Strategy& strategy, const Key& key) {
  if (key.setting.name == "beam_width") return strategy.size == Size::kBeam;
  if (key.transform) return !strategy.needs_reference;
  return key.strategies.empty() || std::ranges::count(key.strategies, strategy.name) > 0;
}

Settings NormalizeCell(const Settings& given, const Keys& keys) {
  Settings checked;
  for (const auto& [name, value] : given.values()) {
    checked.Set(name, CheckValue(keys.Find(name).setting, value));
  }
  LinkSizes(checked);
  const Strategy& strategy = keys.registry().FindStrategy(checked.Get(option::kStrategy));
  if (strategy.size == Size::kOne) checked.Set(option::kSamples, 1);

  Settings cell;
  cell.Set(option::kStrategy, strategy.name);
  for (const auto& [name, value] : checked.values()) {
    const Key& key = keys.Find(name);
    const bool size = name == "samples" || name == "beam_width";
    if (Uses(strategy, key) && (size || value != key.setting.fallback)) cell.Set(name, value);
  }
  const int64_t samples = cell.Get(option::kSamples);
  if (strategy.size == Size::kBeam && samples > cell.Get(option::kBeamWidth)) {
    Refuse(
        "for {0}, samples must be from 1 to beam_width ({1}), not {2}; raise beam_width, or set "
        "only one of the two",
        strategy.name, cell.Get(option::kBeamWidth), samples);
  }
  CheckTransformOrder(cell, keys.registry());
  if (strategy.validate) strategy.validate(cell);
  return cell;
}

Strings Design::Varying() const {
  Strings varying;
  for (const std::string& name : columns) {
    const Value* first = nullptr;
    const auto differs = [&](const Cell& cell) {
      const Value* value = cell.columns.Find(name);
      if (first == nullptr) first = value;
      return value != nullptr && *value != *first;
    };
    if (std::ranges::any_of(cells, differs)) varying.push_back(name);
  }
  return varying;
}

Design DescribeCells(const std::vector<Settings>& cells, const std::set<std::string>& swept,
                     const Keys& keys) {
  Design design{{"strategy", "samples", "beam_width", "temperature", "max_new_tokens"}, {}};
  for (const Key& key : keys.all()) {
    const std::string& name = key.setting.name;
    // These two say how much was run. They appear only when swept, so that adding prompts or
    // repeats leaves earlier records as they were.
    const bool extent = name == "prompts" || name == "repeats";
    const bool set =
        !extent && std::ranges::any_of(cells, [&](auto& cell) { return cell.Has(name); });
    if ((set || swept.contains(name)) && std::ranges::count(design.columns, name) == 0) {
      design.columns.push_back(name);
    }
  }
  for (const Settings& cell : cells) {
    const Strategy& strategy = keys.registry().FindStrategy(cell.Get(option::kStrategy));
    Cell& view = design.cells.emplace_back();
    if (strategy.size == Size::kOne) view.idle.emplace_back("samples");
    for (const std::string& name : design.columns) {
      const Key& key = keys.Find(name);
      if (!Uses(strategy, key)) continue;
      const Value* value = cell.Find(name);
      view.columns.Set(name, value != nullptr ? *value : key.setting.fallback);
      // A temperature of 1 is a temperature like any other.
      if (key.transform && value == nullptr && name != "temperature") view.idle.push_back(name);
    }
  }
  const Strings varying = design.Varying();
  std::map<std::string, int> uses;
  for (Cell& view : design.cells) {
    view.label = Label(view, varying);
    if (const int n = ++uses[view.label]; n > 1) view.label += fmt::format(" ({})", n);
  }
  return design;
}

}  // namespace decodelab
