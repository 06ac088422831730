#include "decodelab/api/registry.h"

#include <algorithm>
#include <map>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

template <class Entry>
const Entry& FindEntry(const std::vector<Entry>& entries, std::string_view kind,
                       std::string_view name) {
  Strings names;
  for (const Entry& entry : entries) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  Refuse("unknown {} '{}'; {}", kind, name, Suggest(name, names));
}

// Where `strategy` is another library's word, or that of a transform, says how to ask for it here.
void RefuseKnownMistake(std::string_view strategy) {
  static const std::map<std::string_view, std::string_view> kAdvice{
      {"nucleus", "top_p=0.9"},
      {"top_p", "top_p=0.9"},
      {"top_k", "top_k=40"},
      {"min_p", "min_p=0.05"},
      {"typical", "typical_p=0.9"},
      {"typical_p", "typical_p=0.9"},
      {"epsilon", "epsilon_cutoff=0.0003"},
      {"eta", "eta_cutoff=0.0003"},
      {"temperature", "temperature=0.7"},
      {"sample", "strategy=ancestral"},
      {"multinomial", "strategy=ancestral"},
      {"random", "strategy=ancestral"},
      {"sampling", "strategy=ancestral"},
      {"beam_search", "strategy=beam"},
      {"best_of_n", "select=best"},
      {"self_consistency", "select=vote"},
      {"mbr", "select=mbr"}};
  std::string name = ReplaceAll(Lowercase(strategy), "-", "_");
  if (name.ends_with("_sampling")) name.resize(name.rfind('_'));
  const auto advice = kAdvice.find(name);
  if (advice == kAdvice.end()) return;
  const bool is_setting = !advice->second.starts_with("strategy");
  Refuse("unknown strategy '{}'; write {}{}", strategy, advice->second,
         is_setting ? ", which goes with any strategy; the default one is ancestral" : "");
}

void CheckName(std::string_view kind, const std::string& name) {
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    Refuse("cannot register the {} '{}': use lower-case letters, digits and _", kind, name);
  }
}

void CheckNames(const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) CheckName("setting", setting.name);
}

template <class Entry>
void RemoveEntry(std::vector<Entry>& entries, const std::string& name) {
  std::erase_if(entries, [&](const Entry& entry) { return entry.name == name; });
}

}  // namespace

Registry& Registry::Add(Strategy strategy) {
  const std::string& name = strategy.name;
  CheckName("strategy", name);
  CheckNames(strategy.settings);
  if (!strategy.run) Refuse("cannot register the strategy '{}': it has no `run`", name);
  RemoveEntry(strategies_, name);
  users_strategies_.insert(name);
  strategies_.push_back(std::move(strategy));
  return *this;
}

Registry& Registry::Add(Transform transform) {
  const std::string& name = transform.setting.name;
  CheckName("transform", name);
  CheckNames(transform.parameters);
  const auto has_name = [&](const Transform& other) { return other.setting.name == name; };
  const bool engine_reads_it = name == option::kTemperature.name || name == option::kTopK.name;
  if (engine_reads_it && std::ranges::any_of(transforms_, has_name)) {
    Refuse("the transform '{0}' cannot be replaced, since the engine reads it; call yours my_{0}",
           name);
  }
  std::erase_if(transforms_, has_name);
  users_transforms_.insert(name);
  transforms_.push_back(std::move(transform));
  return *this;
}

Registry& Registry::AddConstraint(Constraint constraint) {
  if (constraint.settings.empty()) Refuse("cannot register a constraint that has no settings");
  CheckNames(constraint.settings);
  const std::string& name = constraint.settings[0].name;
  if (!constraint.start) Refuse("cannot register the constraint '{}': it has no `start`", name);
  std::erase_if(constraints_,
                [&](const Constraint& other) { return other.settings[0].name == name; });
  constraints_.push_back(std::move(constraint));
  return *this;
}

Registry& Registry::Add(Metric metric) {
  const std::string& name = metric.name;
  CheckName("metric", name);
  if (!metric.compute) Refuse("cannot register the metric '{}': it has no `compute`", name);
  RemoveEntry(metrics_, name);
  RemoveEntry(scorers_, name);
  metrics_.push_back(std::move(metric));
  return *this;
}

Registry& Registry::AddScorer(SampleScorer scorer) {
  const std::string& name = scorer.name;
  CheckName("scorer", name);
  if (!scorer.score && !scorer.score_all) {
    Refuse("cannot register the scorer '{}': it has no `score`", name);
  }
  RemoveEntry(metrics_, name);
  RemoveEntry(scorers_, name);
  scorers_.push_back(std::move(scorer));
  return *this;
}

Registry& Registry::AddSelector(Selector selector) {
  const std::string& name = selector.name;
  CheckName("selector", name);
  if (!selector.choose) Refuse("cannot register the selector '{}': it has no `choose`", name);
  RemoveEntry(selectors_, name);
  selectors_.push_back(std::move(selector));
  return *this;
}

const Strategy& Registry::FindStrategy(std::string_view name) const {
  if (std::ranges::count(strategies_, name, &Strategy::name) == 0) RefuseKnownMistake(name);
  return FindEntry(strategies_, "strategy", name);
}

const Selector& Registry::FindSelector(std::string_view name) const {
  return FindEntry(selectors_, "selector", name);
}

}  // namespace decodelab
