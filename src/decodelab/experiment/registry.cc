#include "decodelab/api/registry.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/metrics/metrics.h"
#include "decodelab/strategies/builtin.h"
#include "decodelab/transforms/transforms.h"

namespace decodelab {
namespace {

// The keys of an experiment and the columns of its results. A setting would collide with them.
const std::set<std::string>& ReservedNames() {
  static const std::set<std::string> kNames{"baseline",
                                            "beam_width",
                                            "cell",
                                            "ci_high",
                                            "ci_low",
                                            "difference",
                                            "estimator",
                                            "events",
                                            "exclude",
                                            "finish",
                                            "gumbel",
                                            "include",
                                            "index",
                                            "limit",
                                            "max_new_tokens",
                                            "mean",
                                            "metric",
                                            "model",
                                            "model_logprob",
                                            "model_rows",
                                            "n",
                                            "name",
                                            "ngram_unit",
                                            "p_adjusted",
                                            "p_value",
                                            "prompt_field",
                                            "prompt_id",
                                            "prompts",
                                            "quantity",
                                            "record",
                                            "repeat",
                                            "repeats",
                                            "sampler_logprob",
                                            "samples",
                                            "sd",
                                            "seed",
                                            "stop",
                                            "stop_at_eos",
                                            "strategy",
                                            "sweep",
                                            "text",
                                            "tokenizer",
                                            "tokens",
                                            "transform_order",
                                            "truncate",
                                            "value",
                                            "zip"};
  return kNames;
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
      .Add(ReferenceStrategy());
  for (Transform& transform : BuiltinTransforms()) registry.Add(std::move(transform));
  for (Metric& metric : BuiltinMetrics()) registry.Add(std::move(metric));

  for (const Strategy& strategy : registry.strategies()) registry.builtin_.insert(strategy.name);
  for (const Transform& t : registry.transforms()) registry.builtin_.insert(t.setting.name);
  return registry;
}

// Strategies may share a setting, if they declare it alike.
void Registry::CheckSetting(const Setting& setting, bool shareable) const {
  bool taken = ReservedNames().contains(setting.name) || setting.name.starts_with("token_");
  for (const Transform& transform : transforms_) taken |= transform.setting.name == setting.name;
  for (const Strategy& strategy : strategies_) {
    for (const Setting& other : strategy.settings) {
      taken |= other.name == setting.name && !(shareable && other == setting);
    }
  }
  CheckName("setting", setting.name, taken);
}

Registry& Registry::Add(Strategy strategy) {
  CheckName("strategy", strategy.name,
            IsBuiltin(strategy.name) ||
                std::ranges::count(strategies_, strategy.name, &Strategy::name) > 0);
  if (!strategy.run) Refuse("cannot register the strategy '{}': it has no `run`", strategy.name);
  for (const Setting& setting : strategy.settings) CheckSetting(setting, true);
  strategies_.push_back(std::move(strategy));
  return *this;
}

Registry& Registry::Add(Transform transform) {
  CheckName("transform", transform.setting.name, IsBuiltin(transform.setting.name));
  CheckSetting(transform.setting, false);
  transforms_.push_back(std::move(transform));
  return *this;
}

Registry& Registry::Add(Metric metric) {
  CheckName("metric", metric.name,
            std::ranges::count(metrics_, metric.name, &Metric::name) +
                    std::ranges::count(CellMetrics(), metric.name, &Metric::name) >
                0);
  if (!metric.compute) Refuse("cannot register the metric '{}': it has no `compute`", metric.name);
  metrics_.push_back(std::move(metric));
  return *this;
}

const Strategy& Registry::FindStrategy(std::string_view name) const {
  Strings names;
  for (const Strategy& strategy : strategies_) {
    if (strategy.name == name) return strategy;
    names.push_back(strategy.name);
  }
  Refuse("unknown strategy '{}'; {}", name, Suggest(name, names));
}

}  // namespace decodelab
