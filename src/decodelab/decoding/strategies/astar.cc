#include <cmath>
#include <map>

#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/strategies/frontier.h"
#include "decodelab/decoding/strategies/stochastic_beam.h"

namespace decodelab {
namespace {

// Each allowed sequence arrives again and again, as a Poisson process whose rate is its mass in the
// target. Merged, the arrivals are independent draws. A time is exp(-key), so the search of
// astar_distinct gives each sequence's first arrival, and the later ones need no model.
//
// The merged rate is the normalizer Z. If draw j arrives at the time T, then ZT is Gamma(j, 1),
// which is why (j - 1) / T is an unbiased estimate of Z.
Task<Prefixes> AStar(Search& search) {
  const Noise waits = search.noise("next arrival");
  Frontier frontier(search, Frontier::Tree::kTarget, KeyedRoot(search), KeyedTargetChildren);
  std::multimap<double, Prefix, std::greater<>> repeats;  // By the key of the next arrival.
  Prefixes drawn;
  while (drawn.size() < search.samples()) {
    // Arrivals come at a steady rate, so the last is due at about this many times the present time.
    const double time_to_go = static_cast<double>(search.samples()) / (drawn.size() + 1.0);
    const Frontier::Outlook outlook{search.samples() - drawn.size(), std::log(2 * time_to_go)};
    const double next_repeat = repeats.empty() ? kLogZero : repeats.begin()->first;
    std::optional<Prefix> arrival = co_await frontier.Next(outlook, next_repeat);
    if (!arrival) {
      if (frontier.out_of_rows() || repeats.empty()) break;
      arrival = repeats.extract(repeats.begin()).mapped();
      arrival->gumbel = next_repeat;
    }
    const double log_wait = -waits.Gumbel(drawn.size()) - arrival->log_target();
    repeats.emplace(-LogAdd(-arrival->gumbel.value(), log_wait), *arrival);
    drawn.push_back(*arrival);
  }
  frontier.Report();
  co_return drawn;
}

}  // namespace

Strategy AStarStrategy() {
  return AsTargetSearch({.name = "astar",
                         .summary = "Exact independent draws from the target.",
                         .citation = "Maddison, Tarlow and Minka 2014, arXiv 1411.0030",
                         .run = AStar,
                         .guarantee = Guarantee::kIndependent,
                         .arrival_keys = true});
}

}  // namespace decodelab
