#include "decodelab/strategies/builtin.h"
#include "decodelab/strategies/frontier.h"

namespace decodelab {
namespace {

const Option<double> kUntilGap{
    .name = "until_gap",
    .fallback = 0,
    .help = "Searches until the bounds on the normaliser are within this share; 0 is off.",
    .range = {.min = 0, .max = 1, .open_max = true},
    .yields = true};

// A row can finish as many sequences as there are tokens, so max_rows does not bound their count.
constexpr size_t kMostSequencesForBounds = 1 << 16;

std::vector<Scored> LikeliestChildren(const Search& /*search*/, const Prefix& parent,
                                      const Distribution& next, size_t k) {
  std::vector<Scored> children;
  if (next.LogKept() == kLogZero) return children;
  for (const Candidate& child : next.Top(k)) {
    children.push_back({child, parent.log_target() + (child.logprob + next.LogKept())});
  }
  return children;
}

// No sequence has more mass than its prefix, so they come out from the likeliest down. Their sum is
// a lower bound on the normaliser, and with the mass of the frontier it is an upper bound.
Task<Prefixes> BestFirst(Search& search) {
  const double until_gap = search.settings().Get(kUntilGap);
  const size_t wanted = until_gap > 0 ? kMostSequencesForBounds : search.samples();
  Frontier frontier(search, Aim::kExact, search.root(), LikeliestChildren, until_gap);
  Prefixes likeliest;
  for (size_t found = 0; found < wanted; ++found) {
    std::optional<Prefix> next = co_await frontier.Next({wanted - found});
    if (!next) break;
    next->gumbel.reset();
    if (found < search.samples()) likeliest.push_back(*next);
  }
  frontier.Report();
  co_return likeliest;
}

}  // namespace

Strategy BestFirstStrategy() {
  return AsTargetSearch(
      {.name = "best_first",
       .summary = "The target's likeliest sequences in order, with bounds on its normaliser.",
       .run = BestFirst,
       .guarantee = Guarantee::kDeterministic,
       .settings = {kUntilGap},
       .stops_early = [](const Settings& settings) { return settings.Get(kUntilGap) > 0; }});
}

}  // namespace decodelab
