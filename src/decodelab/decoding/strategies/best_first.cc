#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/strategies/frontier.h"

namespace decodelab {
namespace {

const Option<double> kUntilGap{
    .name = "until_gap",
    .fallback = 0,
    .help = "Searches until the bounds on the normalizer are within this share; 0 is off.",
    .range = {.min = 0, .max = 1, .open_max = true}};

// One row can finish as many sequences as there are tokens. So that max_rows bounds the time and
// memory of a search for bounds, it also limits how many of those the search may find.
size_t MostSequencesForBounds(const Settings& settings) {
  return (1 << 16) + 16 * settings.Get(kMaxRows);
}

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
// a lower bound on the normalizer, and with the mass of the frontier it is an upper bound.
Task<Prefixes> BestFirst(Search& search) {
  const double until_gap = search.settings().Get(kUntilGap);
  const size_t wanted =
      until_gap > 0 ? MostSequencesForBounds(search.settings()) : search.samples();
  Frontier frontier(search, Frontier::Tree::kTarget, search.root(), LikeliestChildren, until_gap);
  Prefixes likeliest;
  for (size_t found = 0; found < wanted; ++found) {
    std::optional<Prefix> next = co_await frontier.Next({wanted - found});
    if (!next) break;
    next->gumbel.reset();
    if (found < search.samples()) likeliest.push_back(*next);
    if (until_gap > 0 && found + 1 == wanted) frontier.GiveUp();
  }
  frontier.Report();
  co_return likeliest;
}

}  // namespace

Strategy BestFirstStrategy() {
  return AsTargetSearch(
      {.name = "best_first",
       .summary = "The target's likeliest sequences in order, with bounds on its normalizer.",
       .run = BestFirst,
       .guarantee = Guarantee::kDeterministic,
       .settings = {kUntilGap},
       .stops_early = [](const Settings& settings) { return settings.Get(kUntilGap) > 0; }});
}

}  // namespace decodelab
