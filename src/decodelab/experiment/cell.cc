#include "decodelab/experiment/cell.h"

#include <algorithm>
#include <filesystem>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/decoding/transforms/transform_chain.h"
#include "decodelab/experiment/others.h"
#include "decodelab/experiment/prompt_keys.h"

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

void CheckBudgetWithSchema(const Settings& cell, const Keys& keys) {
  if (!cell.Has(option::kJsonSchema.name) || !HasThinkingBudget(cell)) return;
  if (keys.Find(option::kJsonSchema.name).setting != option::kJsonSchema) return;  // A user's own.
  Refuse("json_schema is for the whole text, which leaves no thought for thinking_budget to end");
}

// Whether `key` is mask_first, and the cell draws the same with either value.
bool IsIdleMaskOrder(const Key& key, const Settings& cell, const Registry& registry) {
  return key.setting == option::kMaskFirst &&
         !MaskOrderMatters(registry.FindStrategy(cell.Get(option::kStrategy)),
                           TransformChain(registry.transforms(), cell), cell,
                           IsConstrained(registry.constraints(), cell));
}

std::string Label(const Cell& cell, const Strings& varying, const Keys& keys) {
  const Value* width = cell.columns.Find(option::kBeamWidth.name);
  const bool shows_width =
      width != nullptr && std::ranges::count(varying, option::kBeamWidth.name) > 0;
  std::string label = cell.columns.Get(option::kStrategy);
  for (const std::string& name : varying) {
    const Value* value = cell.columns.Find(name);
    if (value == nullptr || name == option::kStrategy.name) continue;
    if (std::ranges::count(cell.idle, name) > 0) continue;
    if (name == option::kSamples.name && shows_width && *value == *width) continue;
    std::string shown = ShowValue(*value);
    const Key* known = keys.Lookup(name);  // A stored cell may have the settings of a plug-in.
    const Key key = known != nullptr ? *known : Key();
    if (shown.empty() && key.target) continue;
    if (name == option::kModel.name || name == option::kTokenizer.name) {
      shown = std::filesystem::path(shown).filename();
    }
    if (name == option::kMix.name) shown = ShowMix(shown);
    const bool is_opening = name == option::kDistinctUntil.name;
    if ((name == option::kCompareWith.name || is_opening) && shown.empty()) continue;
    if (is_opening) shown = Abbreviate(shown);
    if (key.shapes_prompt || key.target || name == option::kForce.name) {
      shown = Abbreviate(shown);
      if (key.setting.free_text) shown = fmt::format("'{}'", shown);
    }
    label += fmt::format(" {}={}", name, shown);
  }
  return label;
}

// Five settings are always columns. The others are if they are swept, or set in some cell.
Strings Columns(const std::vector<Settings>& cells, const std::set<std::string>& swept,
                const Keys& keys) {
  Strings columns = StandardColumns();
  for (const Key& key : keys.all()) {
    if (key.scope != Key::kCell) continue;
    const std::string& name = key.setting.name;
    const auto has_it = [&](const Settings& cell) { return cell.Has(name); };
    const auto ignores_it = [&](const Settings& cell) {
      return IsIdleMaskOrder(key, cell, keys.registry());
    };
    if (std::ranges::all_of(cells, ignores_it)) continue;
    const bool wanted =
        swept.contains(name) || (!key.column_only_if_swept && std::ranges::any_of(cells, has_it));
    if (wanted && std::ranges::count(columns, name) == 0) columns.push_back(name);
  }
  return columns;
}

// The label is left empty, since it depends on the other cells.
Cell DescribeCell(const Settings& settings, const Strings& columns, const Keys& keys,
                  bool has_chats) {
  const Strategy& strategy = keys.registry().FindStrategy(settings.Get(option::kStrategy));
  Cell cell;
  if (strategy.size == Size::kOne) cell.idle.emplace_back(option::kSamples.name);
  for (const std::string& name : columns) {
    const Key& key = keys.Find(name);
    if (IsIdleMaskOrder(key, settings, keys.registry())) continue;
    SetColumn(key, settings, strategy, has_chats, keys, cell);
  }
  return cell;
}

}  // namespace

void LinkSizes(Settings& settings) {
  if (!settings.Has(option::kSamples.name)) {
    settings.Set(option::kSamples, settings.Get(option::kBeamWidth));
  }
  if (!settings.Has(option::kBeamWidth.name)) {
    settings.Set(option::kBeamWidth, settings.Get(option::kSamples));
  }
}

bool Uses(const Strategy& strategy, const Key& key) {
  if (key.setting.name == option::kBeamWidth.name) return strategy.size == Size::kBeam;
  if (key.transform || key.target) return !strategy.follows_text();
  // A choice is scored whole, after the cell's own prompt.
  for (const std::string_view name : {option::kMaxNewTokens.name, option::kStop.name,
                                      option::kStopAtEos.name, option::kCompareWith.name}) {
    if (key.setting.name == name) return !strategy.needs_choices;
  }
  return key.strategies.empty() || std::ranges::count(key.strategies, strategy.name) > 0;
}

bool IsIdleParameter(const Key& key, const Settings& settings, const Keys& keys) {
  if (key.parameter_of.empty()) return false;
  const Value* value = settings.Find(key.parameter_of);
  if (value != nullptr && !key.only_with.empty()) return *value != Value(key.only_with);
  return value == nullptr || *value == keys.Find(key.parameter_of).setting.fallback;
}

Settings AnswerKeysIn(const Settings& settings) {
  Settings values;
  for (const Setting& key : AnswerKeys()) {
    const Value* given = settings.Find(key.name);
    values.Set(key.name, given != nullptr ? *given : key.fallback);
  }
  return values;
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
    if (!Uses(strategy, key) || IsIdleParameter(key, checked, keys)) continue;
    if (!IsSizeSetting(name) && value == key.setting.fallback) continue;
    cell.Set(name, value);
  }
  const int64_t samples = cell.Get(option::kSamples);
  if (strategy.size == Size::kBeam && samples > cell.Get(option::kBeamWidth)) {
    Refuse(
        "for {0}, samples must be from 1 to beam_width ({1}), not {2}; raise beam_width, or set "
        "only one of the two",
        strategy.name, cell.Get(option::kBeamWidth), samples);
  }
  CheckTransformOrder(cell, keys.registry());
  CheckMix(cell);
  CheckBudgetWithSchema(cell, keys);
  const Key& mask_first = keys.Find(option::kMaskFirst.name);
  if (IsIdleMaskOrder(mask_first, cell, keys.registry())) cell.Erase(mask_first.setting.name);
  if (strategy.validate) strategy.validate(cell);
  return cell;
}

Settings Cell::ColumnsAfter(size_t prompt_length) const {
  if (!context) return columns;
  const auto room = static_cast<int64_t>(*context - prompt_length);
  return Settings(columns).Set(option::kMaxNewTokens,
                               std::min(room, columns.Get(option::kMaxNewTokens)));
}

const Strategy* Cell::FindStrategy(const Registry& registry) const {
  const std::string name = columns.Get(option::kStrategy);
  for (const Strategy& builtin : registry.builtin_strategies()) {
    if (Runs(builtin.name)) return &builtin;
  }
  for (const Strategy& strategy : registry.strategies()) {
    if (strategy.name == name && !registry.IsBuiltin(strategy)) return &strategy;
  }
  return nullptr;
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

bool Design::HasTarget() const {
  return std::ranges::any_of(cells, [](const Cell& cell) { return cell.target.has_value(); });
}

bool Design::HasRepeats() const {
  return std::ranges::any_of(cells, [](const Cell& cell) { return cell.repeats > 1; });
}

std::vector<size_t> Design::ModelNumbers() const {
  const Strings names = ModelColumns();
  std::map<std::vector<std::optional<Value>>, size_t> known;
  std::vector<size_t> numbers;
  for (const Cell& cell : cells) {
    numbers.push_back(known.try_emplace(cell.ValuesOf(names), known.size()).first->second);
  }
  return numbers;
}

std::vector<std::optional<size_t>> Design::Counterparts() const {
  Strings names = columns;
  for (const std::string& name : ModelColumns()) std::erase(names, name);
  std::map<std::vector<std::optional<Value>>, size_t> firsts;
  std::vector<std::optional<size_t>> counterparts;
  for (size_t c = 0; c < cells.size(); ++c) {
    const size_t first = firsts.try_emplace(cells[c].ValuesOf(names), c).first->second;
    const bool is_same = cells[first].columns == cells[c].columns;
    counterparts.push_back(is_same ? std::nullopt : std::optional(first));
  }
  return counterparts;
}

Design DescribeCells(const std::vector<Settings>& cells, const std::set<std::string>& swept,
                     const Keys& keys, const std::set<std::string>& conversation_lists) {
  Design design{Columns(cells, swept, keys), {}};
  for (const Settings& cell : cells) {
    const bool has_chats = HasChats(cell, conversation_lists);
    design.cells.push_back(DescribeCell(cell, design.columns, keys, has_chats));
  }
  LabelCells(design, keys);
  return design;
}

void SetColumn(const Key& key, const Settings& settings, const Strategy& strategy, bool has_chats,
               const Keys& keys, Cell& cell) {
  if (!Uses(strategy, key) || (key.only_for_chats && !has_chats)) return;
  if (IsIdleParameter(key, settings, keys)) return;
  const std::string& name = key.setting.name;
  const Value* value = settings.Find(name);
  cell.columns.Set(name, value != nullptr ? *value : key.setting.fallback);
  // A transform is off at its default, but a temperature of 1 is a temperature like any other, and
  // a model alone is a mix like any other.
  const bool can_be_off = key.transform && key.parameter_of.empty() &&
                          name != option::kTemperature.name && name != option::kMix.name;
  if (can_be_off && value == nullptr) cell.idle.push_back(name);
}

void LabelCells(Design& design, const Keys& keys) {
  const Strings varying = design.Varying();
  std::map<std::string, int> uses;
  for (Cell& cell : design.cells) {
    cell.label = Label(cell, varying, keys);
    const int use = ++uses[cell.label];
    if (use > 1) cell.label += fmt::format(" ({})", use);
  }
}

std::string Abbreviate(const std::string& text) {
  std::string whole = Printable(text);
  if (fmt::format("{:.40}", whole) == whole) return whole;
  return fmt::format("{:.32}…#{:.6}", whole, Hasher().Bytes(text).Hex());
}

Strings ModelColumns() {
  return {std::string(option::kModel.name), std::string(option::kTokenizer.name),
          std::string(option::kPrecision.name), std::string(option::kKvPrecision.name),
          kFolderColumn};
}

Strings StandardColumns() {
  return {std::string(option::kStrategy.name), std::string(option::kSamples.name),
          std::string(option::kBeamWidth.name), std::string(option::kTemperature.name),
          std::string(option::kMaxNewTokens.name)};
}

}  // namespace decodelab
