#include "decodelab/results/findings/naming.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/others.h"

namespace decodelab {
namespace {

using NamesOfValues = std::map<std::string, std::string>;

using Dictionary = std::map<std::string_view, std::string_view>;

// A name that the dictionary lacks only loses its underscores.
std::string Translate(const Dictionary& dictionary, std::string_view name) {
  const auto found = dictionary.find(name);
  return found != dictionary.end() ? std::string(found->second) : ReplaceAll(name, "_", " ");
}

std::string WordsForSetting(std::string_view name) {
  static const Dictionary kSettings{{"max_new_tokens", "token limit"},
                                    {"top_k", "top-k"},
                                    {"top_p", "top-p"},
                                    {"min_p", "min-p"},
                                    {"typical_p", "typical-p"},
                                    {"mcmc_steps", "steps"},
                                    {"mirostat_tau", "target surprise"},
                                    {"ess_threshold", "ESS threshold"},
                                    {"kv_precision", "cache precision"},
                                    {"compare_with", "comparison with"},
                                    {"system", "system message"},
                                    {"force", "forced text"},
                                    {"fork_at", "forks at"},
                                    {"json_schema", "JSON schema"}};
  return Translate(kSettings, name);
}

std::string WordsForStrategy(std::string_view name) {
  static const Dictionary kStrategies{{"greedy", "greedy decoding"},
                                      {"ancestral", "ancestral sampling"},
                                      {"beam", "beam search"},
                                      {"stochastic_beam", "stochastic beam search"},
                                      {"coupled_ancestral", "coupled ancestral sampling"},
                                      {"incremental", "incremental sampling"},
                                      {"arithmetic", "arithmetic sampling"},
                                      {"diverse_beam", "diverse beam search"},
                                      {"mirostat", "Mirostat"},
                                      {"contrastive", "contrastive search"},
                                      {"reference", "the reference text"},
                                      {"choices", "scoring the choices"},
                                      {"fork", "forking"},
                                      {"astar", "A* sampling"},
                                      {"astar_distinct", "distinct A* sampling"},
                                      {"best_first", "best-first search"},
                                      {"smc", "SMC"},
                                      {"mcmc", "MCMC"}};
  return Translate(kStrategies, name);
}

bool TellCellsApart(const Strings& settings, const Design& design) {
  std::set<Strings> seen;
  for (const Cell& cell : design.cells) {
    Strings values;
    for (const std::string& name : settings) {
      const Value* value = cell.columns.Find(name);
      values.push_back(value != nullptr ? ShowValue(*value) : "");
    }
    if (!seen.insert(values).second) return false;
  }
  return true;
}

Strings SettingsToShow(const Design& design) {
  const auto width_is_samples = [](const Cell& cell) {
    return !cell.columns.Has(option::kBeamWidth.name) ||
           cell.columns.Get(option::kBeamWidth) == cell.columns.Get(option::kSamples);
  };
  Strings names = design.Varying();
  if (std::ranges::all_of(design.cells, width_is_samples)) {
    std::erase(names, option::kBeamWidth.name);
  }
  Strings without_repeats = names;
  std::erase(without_repeats, option::kRepeats.name);
  return TellCellsApart(without_repeats, design) ? without_repeats : names;
}

// Names each model or tokenizer by the last part of its id or path, unless two would be alike.
NamesOfValues ShortNames(const Design& design, const Option<std::string>& option) {
  NamesOfValues names;
  std::set<std::string> taken;
  for (const Cell& cell : design.cells) {
    if (!cell.columns.Has(option.name)) continue;
    const std::string whole = cell.columns.Get(option);
    const std::string last = std::filesystem::path(Split(whole, '@')[0]).filename();
    if (names.emplace(whole, last).second && !taken.insert(last).second) return {};
  }
  return names;
}

// Beside a strategy that aims at the target, ancestral sampling is what the field calls masking, or
// a low temperature.
std::string WordsForAncestral(const Design& design) {
  std::string usual = WordsForStrategy(option::kStrategy.fallback);
  if (std::ranges::none_of(design.cells, &Cell::aims_at_target)) return usual;
  bool all_masked = true;
  bool all_cooled = true;
  for (const Cell& cell : design.cells) {
    if (cell.columns.Get(option::kStrategy) != option::kStrategy.fallback) continue;
    if (!cell.target) return usual;
    const Value* power = cell.columns.Find(option::kPower.name);
    const bool has_power = power != nullptr && *power != Value(option::kPower.fallback);
    const bool has_pattern = cell.columns.Has("constraint") || cell.columns.Has("forbid") ||
                             cell.columns.Has(option::kJsonSchema.name);
    all_masked = all_masked && !has_power;
    all_cooled = all_cooled && has_power && !has_pattern;
  }
  if (all_masked) return "masking";
  return all_cooled ? "low temperature" : usual;
}

NamesOfValues StrategiesInWords(const Design& design) {
  NamesOfValues names;
  for (const Cell& cell : design.cells) {
    if (!cell.columns.Has(option::kStrategy.name)) continue;
    const std::string name = cell.columns.Get(option::kStrategy);
    if (names.contains(name)) continue;
    const bool is_ancestral = name == option::kStrategy.fallback;
    names[name] = is_ancestral ? WordsForAncestral(design) : WordsForStrategy(name);
    if (cell.IsUsers(name)) names[name] = ReplaceAll(name, "_", " ");
  }
  return names;
}

}  // namespace

std::string ListInWords(const Strings& items) {
  if (items.size() < 2) return items.empty() ? "" : items[0];
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

Naming::Naming(const Design& design, Style style)
    : design_(design), style_(style), settings_(SettingsToShow(design)) {
  for (const Option<std::string>* option : {&option::kModel, &option::kTokenizer}) {
    values_[std::string(option->name)] = ShortNames(design, *option);
  }
  // The report gets the short forms of long texts, so that it shortens them as the terminal does.
  for (const Cell& cell : design.cells) {
    for (const auto& [setting, value] : cell.columns.values()) {
      const auto* text = std::get_if<std::string>(&value);
      if (text == nullptr || values_[setting].contains(*text)) continue;
      const std::string shown = Abbreviate(setting == option::kMix.name ? ShowMix(*text) : *text);
      if (shown != Printable(*text)) values_[setting][*text] = shown;
    }
  }
  if (std::ranges::count(design.columns, option::kThinkingBudget.name) > 0) {
    values_[std::string(option::kThinkingBudget.name)]
           [ShowValue(option::kThinkingBudget.fallback)] = "off";
  }
  if (in_words()) values_[std::string(option::kStrategy.name)] = StrategiesInWords(design);
}

std::string Naming::OfMetric(const MetricSpec& metric) const {
  if (!in_words()) return Printable(metric.name);
  return (metric.takes_article ? "the " : "") + Printable(metric.phrase);
}

std::string Naming::OfSetting(const std::string& name) const {
  return in_words() ? WordsForSetting(name) : name;
}

std::string Naming::OfValue(const std::string& setting, const Value& value) const {
  const std::string text = ShowValue(value);
  const auto names = values_.find(setting);
  if (names != values_.end() && names->second.contains(text)) {
    return Printable(names->second.at(text));
  }
  return text.empty() ? "none" : Abbreviate(text);
}

std::string Naming::OfValues(const std::string& setting, const std::string& values) const {
  if (!in_words()) return fmt::format("{}={}", setting, values);
  if (setting == option::kSamples.name) return values + (values == "1" ? " sample" : " samples");
  if (setting == option::kModel.name) return values;
  return fmt::format("{} {}", OfSetting(setting), values);
}

std::string Naming::OfStrategy(const Cell& cell) const {
  const std::string setting(option::kStrategy.name);
  const Value* strategy = cell.columns.Find(setting);
  return strategy != nullptr ? OfValue(setting, *strategy) : Printable(cell.label);
}

std::string Naming::OfPlace(const Cell& cell, const Strings& settings) const {
  Strings parts;
  Strings idle_parts;  // A transform that is off is named only if there is nothing else to name.
  for (const std::string& name : settings) {
    const Value* value = cell.columns.Find(name);
    if (value == nullptr) continue;
    const bool is_idle = std::ranges::count(cell.idle, name) > 0;
    (is_idle ? idle_parts : parts).push_back(OfValues(name, OfValue(name, *value)));
  }
  if (parts.empty()) parts = idle_parts;
  return in_words() ? ListInWords(parts) : fmt::format("{}", fmt::join(parts, " "));
}

std::string Naming::OfCell(const Cell& cell) const {
  Strings settings = settings_;
  std::erase(settings, option::kStrategy.name);
  return Join(OfStrategy(cell), OfPlace(cell, settings));
}

std::string Naming::Join(const std::string& strategy, const std::string& place) const {
  if (strategy.empty() || place.empty()) return strategy + place;
  return strategy + (in_words() ? " with " : " ") + place;
}

std::string Naming::AsSentence(std::string text) const {
  if (in_words() && text.starts_with("the ")) text[0] = 'T';
  return text;
}

Json Naming::ToJson() const {
  Json settings = Json::object();
  for (const std::string& name : design_.columns) settings[name] = OfSetting(name);
  return {{"settings", settings}, {"values", values_}};
}

}  // namespace decodelab
