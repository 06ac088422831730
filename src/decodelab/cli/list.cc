#include <fmt/ranges.h>

#include "decodelab/base/json.h"
#include "decodelab/base/system/terminal.h"
#include "decodelab/base/values.h"
#include "decodelab/cli/command.h"
#include "decodelab/results/measure/catalog.h"

namespace decodelab {
namespace {

// A name, its meaning, and facts about it by their labels.
struct Entry {
  std::string name;
  std::string meaning;
  std::vector<std::pair<std::string, std::string>> facts{};
};

std::vector<Entry> ListStrategies(const Registry& registry) {
  constexpr std::array kGuarantees{
      "deterministic", "independent", "without replacement", "marginally exact",
      "none",          "weighted",    "distinct openings",   "exact forks of a trace"};
  constexpr std::array kAims{"", ", from the target", ", towards the target"};
  std::vector<Entry> entries;
  for (const Strategy& strategy : registry.strategies()) {
    Strings settings;
    if (strategy.size != Size::kOne) settings.emplace_back(option::kSamples.name);
    if (strategy.size == Size::kBeam) settings.emplace_back(option::kBeamWidth.name);
    for (const Setting& setting : strategy.settings) {
      const std::string fallback = ShowValue(setting.fallback);
      settings.push_back(setting.name + (fallback.empty() ? "" : "=" + fallback));
    }
    entries.push_back(
        {strategy.name,
         strategy.summary,
         {{"guarantee", std::string(kGuarantees[static_cast<size_t>(strategy.guarantee)]) +
                            kAims[static_cast<size_t>(strategy.aim)]},
          {"settings", fmt::format("{}", fmt::join(settings, ", "))},
          {"source", strategy.citation}}});
  }
  return entries;
}

std::string RangeOf(const Key& key) {
  if (key.scope == Key::kStructure || key.setting.name == option::kPrompts.name) return "";
  if (key.setting.name == option::kStrategy.name) return "see list strategies";
  return key.mapping ? "a mapping" : DescribeRange(key.setting);
}

std::vector<Entry> ListSettings(const Keys& keys) {
  std::vector<Entry> entries;
  for (const Key& key : keys.all()) {
    const Setting& setting = key.setting;
    entries.push_back({setting.name,
                       setting.help,
                       {{"default", ShowValue(setting.fallback)},
                        {"range", RangeOf(key)},
                        {"for", fmt::format("{}", fmt::join(key.strategies, ", "))}}});
  }
  return entries;
}

std::vector<Entry> ListMetrics(const Registry& registry) {
  std::vector<Entry> entries;
  for (const MetricSpec& metric : ListedMetrics(registry)) {
    entries.push_back(
        {metric.name, metric.summary, {{"range", DescribeRange({"", 0.0, "", metric.range})}}});
  }
  return entries;
}

std::vector<Entry> ListSelectors(const Registry& registry) {
  std::vector<Entry> entries;
  for (const Selector& selector : registry.selectors()) {
    entries.push_back({selector.name, selector.summary});
  }
  return entries;
}

std::vector<Entry> ListEntries(const std::string& what, const Keys& keys) {
  if (what == "strategies") return ListStrategies(keys.registry());
  if (what == "settings") return ListSettings(keys);
  if (what == "selectors") return ListSelectors(keys.registry());
  return ListMetrics(keys.registry());
}

int List(const Arguments& arguments) {
  const std::string& what = arguments.First("strategies, settings, metrics, selectors or schema");
  CheckValue({"list", "", "", {}, {"strategies", "settings", "metrics", "selectors", "schema"}},
             what);
  if (arguments.operands.size() > 1) Refuse("unexpected argument '{}'", arguments.operands[1]);
  if (what == "schema") {
    Print(ExperimentSchema(arguments.keys) + '\n');
    return 0;
  }
  Json json = Json::array();
  std::string text;
  for (const Entry& entry : ListEntries(what, arguments.keys)) {
    json.push_back({{"name", entry.name}, {"meaning", entry.meaning}});
    Strings facts;
    for (const auto& [label, fact] : entry.facts) {
      json.back()[label] = fact;
      if (!fact.empty()) facts.push_back(fmt::format("{}: {}", label, fact));
    }
    text += fmt::format("{}\n    {}\n", entry.name, entry.meaning);
    if (!facts.empty()) text += fmt::format("    {}\n", fmt::join(facts, "; "));
  }
  Print(arguments.Has("json") ? DumpJson(json) + '\n' : Wrap(text, 80, 0));
  return 0;
}

}  // namespace

Command ListCommand() {
  return {.name = "list",
          .usage = "strategies|settings|metrics|selectors|schema [plugins=FILE]",
          .summary = "Shows what can be used, or the JSON Schema of experiments.",
          .examples = {"strategies"},
          .flags = {"json"},
          .run = List,
          .plugins = Command::kFromArgument};
}

}  // namespace decodelab
