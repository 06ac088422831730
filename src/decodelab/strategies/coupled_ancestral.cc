#include <algorithm>
#include <cmath>

#include "decodelab/strategies/builtin.h"
#include "decodelab/strategies/stochastic_beam.h"

namespace decodelab {
namespace {

// An independent draw either repeats a sequence y already seen, with probability p(y), or is new.
// If it is new, it is distributed as the next draw without replacement.
Task<Prefixes> CoupledAncestral(Search& search) {
  const Prefixes distinct = co_await SampleWithoutReplacement(search, search.samples());
  const Noise noise = search.noise("coupling");
  std::vector<double> seen;  // The cumulative probabilities of those used so far.
  Prefixes draws;
  for (size_t i = 0; i < search.samples(); ++i) {
    size_t pick = std::ranges::upper_bound(seen, noise.Uniform(i)) - seen.begin();
    pick = std::min(pick, distinct.size() - 1);  // All are used, and their sum rounds below 1.
    if (pick == seen.size()) {
      seen.push_back((seen.empty() ? 0 : seen.back()) + std::exp(distinct[pick].logprob()));
    }
    draws.push_back(distinct[pick]);
    draws.back().gumbel.reset();
  }
  co_return draws;
}

}  // namespace

Strategy CoupledAncestralStrategy() {
  return {.name = "coupled_ancestral",
          .summary = "Independent draws made from the stochastic_beam sample; free beside it.",
          .citation = "builds on Kool, van Hoof and Welling 2019, arXiv 1903.06059",
          .run = CoupledAncestral,
          .guarantee = Guarantee::kIndependent};
}

}  // namespace decodelab
