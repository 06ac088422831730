// One function for each strategy file. run/builtin_registry.cc registers them.
#pragma once

#include "decodelab/api/strategy.h"

namespace decodelab {

Strategy GreedyStrategy();
Strategy AncestralStrategy();
Strategy BeamStrategy();
Strategy StochasticBeamStrategy();
Strategy CoupledAncestralStrategy();
Strategy IncrementalStrategy();
Strategy ArithmeticStrategy();
Strategy DiverseBeamStrategy();
Strategy MirostatStrategy();
Strategy ContrastiveStrategy();
Strategy ReferenceStrategy();
Strategy ChoicesStrategy();
Strategy ForkStrategy();
Strategy AStarStrategy();
Strategy AStarDistinctStrategy();
Strategy BestFirstStrategy();
Strategy SmcStrategy();
Strategy McmcStrategy();

}  // namespace decodelab
