#include "decodelab/decoding/strategies/stochastic_beam.h"

#include <algorithm>

#include "decodelab/base/log_space.h"
#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/strategies/keyed_beam.h"

namespace decodelab {
namespace {

double Key(const Prefix& prefix) { return prefix.gumbel.value_or(0); }

std::vector<Scored> PerturbedChildren(const Search& search, const Prefix& parent,
                                      const Distribution& next, size_t k) {
  return next.GumbelTop(search.noise("child key").Fork(parent.id()), k);
}

// Shifts each g ~ Gumbel(logprob) so that their maximum Z becomes the parent's key G:
// -log(exp(-G) - exp(-Z) + exp(-g)), in the stable form of the paper's appendix B.3. The scores and
// `top`, which is their maximum, lack the term `log_mass` that all of them share.
void ShiftToKey(std::vector<Scored>& children, double key, double log_mass, double top) {
  for (Scored& child : children) {
    const double v = key - (log_mass + child.score) + Log1MinusExp(child.score - top);
    child.score = key - LogAdd(0, v);
  }
}

Task<Prefixes> StochasticBeam(Search& search) {
  Prefixes beam = co_await SampleWithoutReplacement(search, search.beam_width());
  beam.resize(std::min(beam.size(), search.samples()));
  co_return beam;
}

}  // namespace

// Fixing this key at 0 would leave the sample right, but bias the threshold estimator.
Prefix KeyedRoot(const Search& search) {
  Prefix root = search.root();
  root.gumbel = search.noise("root key").Gumbel();
  return root;
}

std::vector<Scored> KeyedChildren(const Search& search, const Prefix& parent,
                                  const Distribution& next, size_t k) {
  std::vector<Scored> children = PerturbedChildren(search, parent, next, k);
  ShiftToKey(children, Key(parent), parent.logprob(), children.front().score);
  return children;
}

std::vector<Scored> KeyedTargetChildren(const Search& search, const Prefix& parent,
                                        const Distribution& next, size_t k) {
  const double kept = next.LogKept();
  if (kept == kLogZero) return {};
  std::vector<Scored> children = PerturbedChildren(search, parent, next, k);
  for (Scored& child : children) child.score += kept;
  const double lost = Log1MinusExp(kept) + search.noise("lost key").Fork(parent.id()).Gumbel();
  ShiftToKey(children, Key(parent), parent.log_target(), std::max(children.front().score, lost));
  return children;
}

Prefix KeyedExtend(const Search& search, const Prefix& parent, const Scored& child) {
  Prefix extended = search.Extend(parent, child.candidate);
  extended.gumbel = child.score;
  return extended;
}

Task<Prefixes> SampleWithoutReplacement(Search& search, size_t k) {
  KeyedBeam beam(search, k);
  while (!beam.live().empty()) {
    const auto offer = [&](size_t i, const Distribution& next) { beam.OfferChildren(i, next); };
    const size_t visited = co_await search.VisitFirst(beam.live(), offer);
    beam.Advance(visited);
  }
  co_return beam.Sequences();
}

Strategy StochasticBeamStrategy() {
  return {.name = "stochastic_beam",
          .summary = "An exact sample without replacement, in the order drawn.",
          .citation = "Kool, van Hoof and Welling 2019, arXiv 1903.06059",
          .run = StochasticBeam,
          .guarantee = Guarantee::kWithoutReplacement,
          .size = Size::kBeam,
          .threshold_keys = true,
          .subsets = Subsets::kFirst,
          .visits_first = true};
}

}  // namespace decodelab
