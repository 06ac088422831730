#include "decodelab/api/registry.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/constraints/pattern_constraint.h"
#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/transforms/transforms.h"
#include "decodelab/experiment/keys.h"
#include "decodelab/results/metrics/metrics.h"
#include "decodelab/results/metrics/selectors.h"

namespace decodelab {
namespace {

// The columns of results in the first release, whose names no user can take. A newer column is left
// out for a user who has a setting of its name, except for a target's fields: see run/targets.cc.
bool IsReservedColumn(const std::string& name) {
  constexpr std::string_view kColumns =
      "cell prompt_id repeat index text tokens finish model_logprob sampler_logprob gumbel "
      "model_rows metric value mean sd n ci_low ci_high difference p_value p_adjusted quantity "
      "estimator";
  return name.starts_with("token_") || std::ranges::count(Words(kColumns), name) > 0;
}

bool IsReservedKey(const std::string& name) {
  const Registry empty;
  const Keys keys(empty);
  const Key* key = keys.Lookup(name);
  return (key != nullptr && !key->setting.yields) || name == "zip" || name == "exclude";
}

// Whether one of `entries`, such as the strategies, has `name` and will not give it up.
template <class Entry>
bool Holds(const std::vector<Entry>& entries, const std::string& name) {
  return std::ranges::any_of(
      entries, [&](const Entry& entry) { return entry.name == name && !entry.yields; });
}

bool Holds(const std::vector<Transform>& transforms, const std::string& name) {
  return std::ranges::any_of(transforms, [&](const Transform& transform) {
    return transform.setting.name == name && !transform.setting.yields;
  });
}

bool Holds(const std::vector<SampleScorer>& scorers, const std::string& name) {
  return std::ranges::count(scorers, name, &SampleScorer::name) > 0;
}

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

void CheckName(std::string_view kind, const std::string& name, bool taken) {
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    Refuse("cannot register the {} '{}': use lower-case letters, digits and _", kind, name);
  }
  if (taken) Refuse("cannot register the {} '{}': the name is taken", kind, name);
}

}  // namespace

Registry BuiltinRegistry() {
  Registry registry;
  registry.Add(GreedyStrategy())
      .Add(AncestralStrategy())
      .Add(BeamStrategy())
      .Add(StochasticBeamStrategy())
      .Add(CoupledAncestralStrategy())
      .Add(IncrementalStrategy())
      .Add(ArithmeticStrategy())
      .Add(DiverseBeamStrategy())
      .Add(MirostatStrategy())
      .Add(ContrastiveStrategy())
      .Add(ReferenceStrategy())
      .Add(AStarStrategy())
      .Add(AStarDistinctStrategy())
      .Add(BestFirstStrategy())
      .Add(SmcStrategy())
      .Add(McmcStrategy())
      .AddConstraint(PatternConstraint());
  for (Transform& transform : BuiltinTransforms()) registry.Add(std::move(transform));
  for (Metric& metric : BuiltinMetrics()) registry.Add(std::move(metric));
  for (Selector& selector : BuiltinSelectors()) registry.AddSelector(std::move(selector));

  for (const Strategy& strategy : registry.strategies()) registry.builtin_.insert(strategy.name);
  for (const Transform& t : registry.transforms()) registry.builtin_.insert(t.setting.name);
  return registry;
}

// Strategies may share a setting, if they declare it alike.
void Registry::CheckSetting(const Setting& setting, bool shareable) const {
  const std::string& name = setting.name;
  bool taken = IsReservedKey(name) || IsReservedColumn(name) || Holds(transforms_, name) ||
               Holds(scorers_, name);
  for (const Strategy& strategy : strategies_) {
    for (const Setting& other : strategy.settings) {
      const bool shared = shareable && other == setting;
      if (other.name == name && !other.yields && !shared) taken = true;
    }
  }
  for (const Transform& transform : transforms_) taken |= Holds(transform.parameters, name);
  for (const Constraint& constraint : constraints_) taken |= Holds(constraint.settings, name);
  CheckName("setting", name, taken);
}

// Built-in strategies and transforms share one set of names, which is what IsBuiltin answers for.
void Registry::RemoveYieldingEntry(const std::string& name) {
  std::erase_if(strategies_, [&](const Strategy& s) { return s.name == name && s.yields; });
  std::erase_if(transforms_,
                [&](const Transform& t) { return t.setting.name == name && t.setting.yields; });
  builtin_.erase(name);
}

// Whatever else loses a setting here stays, and reads that setting's default.
void Registry::RemoveYieldingSetting(const Setting& replacement) {
  const auto displaced = [&](const Setting& setting) {
    return setting.name == replacement.name && setting.yields && setting != replacement;
  };
  const auto transform = [&](const Transform& t) { return displaced(t.setting); };
  if (std::erase_if(transforms_, transform) > 0) builtin_.erase(replacement.name);
  for (Strategy& strategy : strategies_) std::erase_if(strategy.settings, displaced);
  for (Transform& each : transforms_) std::erase_if(each.parameters, displaced);
  for (Constraint& constraint : constraints_) std::erase_if(constraint.settings, displaced);
}

Registry& Registry::Add(Strategy strategy) {
  const std::string& name = strategy.name;
  CheckName("strategy", name,
            Holds(strategies_, name) || (IsBuiltin(name) && Holds(transforms_, name)));
  if (!strategy.run) Refuse("cannot register the strategy '{}': it has no `run`", name);
  for (const Setting& setting : strategy.settings) CheckSetting(setting, true);
  RemoveYieldingEntry(name);
  for (const Setting& setting : strategy.settings) RemoveYieldingSetting(setting);
  strategies_.push_back(std::move(strategy));
  return *this;
}

Registry& Registry::Add(Transform transform) {
  const std::string& name = transform.setting.name;
  CheckName("transform", name,
            IsBuiltin(name) && (Holds(strategies_, name) || Holds(transforms_, name)));
  CheckSetting(transform.setting, false);
  for (const Setting& parameter : transform.parameters) CheckSetting(parameter, false);
  RemoveYieldingEntry(name);
  RemoveYieldingSetting(transform.setting);
  for (const Setting& parameter : transform.parameters) RemoveYieldingSetting(parameter);
  transforms_.push_back(std::move(transform));
  return *this;
}

Registry& Registry::AddConstraint(Constraint constraint) {
  if (constraint.settings.empty()) Refuse("cannot register a constraint that has no settings");
  if (!constraint.start) {
    Refuse("cannot register the constraint '{}': it has no `start`", constraint.settings[0].name);
  }
  for (const Setting& setting : constraint.settings) CheckSetting(setting, false);
  for (const Setting& setting : constraint.settings) RemoveYieldingSetting(setting);
  constraints_.push_back(std::move(constraint));
  return *this;
}

Registry& Registry::Add(Metric metric) {
  const std::string& name = metric.name;
  CheckName("metric", name,
            Holds(metrics_, name) || Holds(CellMetrics(), name) || Holds(scorers_, name));
  if (!metric.compute) Refuse("cannot register the metric '{}': it has no `compute`", name);
  std::erase_if(metrics_, [&](const Metric& other) { return other.name == name; });
  metrics_.push_back(std::move(metric));
  return *this;
}

// Its name is that of a metric, and of a column beside the settings.
Registry& Registry::AddScorer(SampleScorer scorer) {
  const std::string& name = scorer.name;
  const Keys keys(*this);
  const Key* key = keys.Lookup(name);
  const bool is_column = IsReservedColumn(name) || (key != nullptr && !key->setting.yields);
  const bool is_metric = Holds(metrics_, name) || Holds(CellMetrics(), name);
  CheckName("scorer", name, is_column || is_metric || Holds(scorers_, name));
  if (!scorer.score && !scorer.score_all) {
    Refuse("cannot register the scorer '{}': it has no `score`", name);
  }
  std::erase_if(metrics_, [&](const Metric& metric) { return metric.name == name; });
  scorers_.push_back(std::move(scorer));
  return *this;
}

Registry& Registry::AddSelector(Selector selector) {
  const std::string& name = selector.name;
  CheckName("selector", name, Holds(selectors_, name));
  if (!selector.choose) Refuse("cannot register the selector '{}': it has no `choose`", name);
  std::erase_if(selectors_, [&](const Selector& other) { return other.name == name; });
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
