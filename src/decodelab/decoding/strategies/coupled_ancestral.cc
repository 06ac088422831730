#include <algorithm>
#include <cmath>

#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/strategies/stochastic_beam.h"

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
    // Once every sequence has been used, their sum may round to just below 1.
    pick = std::min(pick, distinct.size() - 1);
    if (pick == seen.size()) {
      const double mass_before = seen.empty() ? 0 : seen.back();
      seen.push_back(mass_before + std::exp(distinct[pick].logprob()));
    }
    draws.push_back(distinct[pick]);
    draws.back().gumbel.reset();
  }
  co_return draws;
}

}  // namespace

Strategy CoupledAncestralStrategy() {
  return {.name = "coupled_ancestral",
          .summary = "Independent draws made from the stochastic_beam sample; reuses its rows.",
          .citation = "builds on Kool, van Hoof and Welling 2019, arXiv 1903.06059",
          .run = CoupledAncestral,
          .guarantee = Guarantee::kIndependent,
          .subsets = Subsets::kFirst,
          .visits_first = true};
}

}  // namespace decodelab
