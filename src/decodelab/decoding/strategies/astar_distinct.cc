#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/strategies/frontier.h"
#include "decodelab/decoding/strategies/stochastic_beam.h"

namespace decodelab {
namespace {

// A prefix's key is the largest key below it, counting the mass that masks remove. So it bounds the
// keys of its allowed sequences, each of which is a Gumbel variable at its log_target. In the order
// of their keys they are a sample without replacement, which needs no normalizer.
Task<Prefixes> AStarDistinct(Search& search) {
  Frontier frontier(search, Frontier::Tree::kTarget, KeyedRoot(search), KeyedTargetChildren);
  Prefixes drawn;
  while (drawn.size() < search.samples()) {
    const std::optional<Prefix> next = co_await frontier.Next({search.samples() - drawn.size()});
    if (!next) break;
    drawn.push_back(*next);
  }
  frontier.Report();
  co_return drawn;
}

}  // namespace

Strategy AStarDistinctStrategy() {
  return AsTargetSearch({.name = "astar_distinct",
                         .summary = "An exact sample without replacement from the target.",
                         .citation = "Maddison, Tarlow and Minka 2014, arXiv 1411.0030",
                         .run = AStarDistinct,
                         .guarantee = Guarantee::kWithoutReplacement,
                         .arrival_keys = true});
}

}  // namespace decodelab
