#include "decodelab/experiment/others.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/json.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/decoding/transforms/mix.h"
#include "decodelab/decoding/transforms/transform_chain.h"

namespace decodelab {
namespace {

// With larger weights, the rounding of float32 would decide among the tokens.
constexpr double kLargestWeight = 1000;

// The name stands in labels, and in keys such as mix.NAME.
void CheckNameOfOther(const Yaml& entry) {
  static const Pattern kName(R"(^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]{0,39}\z)", "");
  if (kName.FoundIn(entry.key)) return;
  Refuse("{}: '{:.60}' cannot name one of `others`; use up to 40 letters, digits, _ and -",
         entry.place, entry.key);
}

Settings ReadOther(const Yaml& entry, const Keys& keys) {
  const Strings allowed = KeysOfAnOther();
  if (entry.kind != Yaml::kMap) {
    Refuse("{}: others.{} must be a mapping of what it replaces, as in {}: {{model: gpt2}}",
           entry.place, entry.key, entry.key);
  }
  Settings other;
  for (const Yaml& item : entry.items) {
    if (std::ranges::count(allowed, item.key) == 0) {
      Refuse("{}: others.{} cannot set '{}'; it may replace {}", item.place, entry.key, item.key,
             fmt::join(allowed, ", "));
    }
    if (item.kind == Yaml::kList) {
      Refuse(
          "{}: the {} of others.{} cannot be swept; give each value a name of its own, and sweep "
          "`mix` or `compare_with`",
          item.place, item.key, entry.key);
    }
    other.Set(item.key, keys.Read(keys.Find(item), item));
  }
  return other;
}

void CheckIsAnOther(std::string_view key, const std::string& name, const Others& others) {
  if (others.contains(name)) return;
  if (others.empty()) {
    Refuse(
        "{} names '{}', but there are no `others`; add them, as in others: {{small: {{model: "
        "gpt2}}}}",
        key, name);
  }
  Strings names;
  for (const auto& [each, settings] : others) names.push_back(each);
  Refuse("{} names '{}', which is not among `others`; {}", key, name, Suggest(name, names));
}

}  // namespace

Strings KeysOfAnOther() {
  return {std::string(option::kModel.name),       std::string(option::kPrecision.name),
          std::string(option::kKvPrecision.name), std::string(option::kTemplate.name),
          std::string(option::kSystem.name),      std::string(option::kChat.name)};
}

Others ReadOthers(const Yaml& document, const Keys& keys) {
  const Yaml* node = document.Find(kOthers);
  if (node == nullptr || node->kind == Yaml::kNull) return {};
  node->Expect(Yaml::kMap, kOthers);
  if (node->items.size() > kMostOthers) {
    Refuse("{}: there are {} others, above the limit of {}", node->place, node->items.size(),
           kMostOthers);
  }
  Others others;
  for (const Yaml& entry : node->items) {
    CheckNameOfOther(entry);
    others[entry.key] = ReadOther(entry, keys);
  }
  return others;
}

std::string ReadMix(const Yaml& node) {
  if (node.kind == Yaml::kNull || (node.kind == Yaml::kScalar && node.text == "none")) return "";
  if (node.kind != Yaml::kMap) {
    Refuse(
        "{}: mix must give weights to `others`, as in mix: {{small: -0.5}}, or mix.small=-0.5 on "
        "the command line",
        node.place);
  }
  MixWeights weights;
  for (const Yaml& entry : node.items) {
    const Setting weight{"mix." + entry.key, 0.0, "", {-kLargestWeight, kLargestWeight}};
    const std::string& text = entry.Text(weight.name);
    const auto value = std::get<double>(At(entry.place, [&] { return ParseValue(weight, text); }));
    if (value != 0) weights[entry.key] = value;
  }
  return weights.empty() ? "" : DumpJson(weights);
}

void CheckMix(const Settings& cell) {
  if (cell.Get(option::kMixType) != "arithmetic") return;
  const MixWeights weights = WeightsOfMix(cell);
  const auto is_negative = [](const auto& entry) { return entry.second < 0; };
  if (OwnWeight(weights) >= 0 && std::ranges::none_of(weights, is_negative)) return;
  Refuse(
      "an arithmetic mix needs weights from 0 to 1 that add up to at most 1, but has {}; change "
      "them, or use mix_type: geometric",
      ShowMix(cell.Get(option::kMix)));
}

std::string ShowMix(const std::string& value) {
  if (value.empty()) return "none";
  const Json weights = TryParseJson(value);
  if (!weights.is_object()) return value;
  Strings parts;
  for (const auto& entry : weights.items()) {
    if (!entry.value().is_number()) return value;
    parts.push_back(fmt::format("{}:{}", entry.key(), entry.value().get<double>()));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

std::set<std::string> OthersReadBy(const Settings& cell, const Others& others,
                                   const Registry& registry) {
  std::set<std::string> names;
  for (const auto& [name, weight] : WeightsOfMix(cell)) names.insert(name);
  if (cell.Has(option::kCompareWith.name)) names.insert(cell.Get(option::kCompareWith));
  if (others.empty()) return names;
  if (registry.FindStrategy(cell.Get(option::kStrategy)).needs_others ||
      TransformChain(registry.transforms(), cell).needs_others()) {
    for (const auto& [name, settings] : others) names.insert(name);
  }
  return names;
}

void CheckUseOfOthers(const std::vector<Settings>& cells, const Others& others,
                      const Registry& registry) {
  std::set<std::string> read;
  for (const Settings& cell : cells) {
    for (const std::string& name : OthersReadBy(cell, others, registry)) {
      const bool is_compared = name == cell.Get(option::kCompareWith);
      CheckIsAnOther(is_compared ? option::kCompareWith.name : option::kMix.name, name, others);
      read.insert(name);
    }
  }
  for (const auto& [name, settings] : others) {
    if (read.contains(name)) continue;
    Warn(fmt::format("others.{} has no effect, since no `mix` or `compare_with` names it", name));
  }
}

Settings SettingsOfOther(Settings cell, const Settings& other) {
  for (const auto& [name, value] : other.values()) cell.Set(name, value);
  return cell;
}

}  // namespace decodelab
