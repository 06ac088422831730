// Everything that ships with decodelab, in the order in which `list` shows it.
#include "decodelab/api/registry.h"
#include "decodelab/decoding/constraints/json_schema.h"
#include "decodelab/decoding/constraints/pattern_constraint.h"
#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/transforms/transforms.h"
#include "decodelab/results/metrics/metrics.h"
#include "decodelab/results/metrics/selectors.h"

namespace decodelab {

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
      .Add(ChoicesStrategy())
      .Add(ForkStrategy())
      .Add(AStarStrategy())
      .Add(AStarDistinctStrategy())
      .Add(BestFirstStrategy())
      .Add(SmcStrategy())
      .Add(McmcStrategy())
      .AddConstraint(PatternConstraint())
      .AddConstraint(JsonSchemaConstraint());
  for (Transform& transform : BuiltinTransforms()) registry.Add(std::move(transform));
  for (Metric& metric : BuiltinMetrics()) registry.Add(std::move(metric));
  for (Selector& selector : BuiltinSelectors()) registry.AddSelector(std::move(selector));

  registry.builtin_strategies_ = registry.strategies_;
  registry.users_strategies_.clear();
  registry.users_transforms_.clear();
  return registry;
}

}  // namespace decodelab
