#include "decodelab/strategies/stochastic_beam.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "decodelab/strategies/builtin.h"

namespace decodelab {
namespace {

double Log1MinusExp(double x) {
  return x > -std::numbers::ln2 ? std::log(-std::expm1(x)) : std::log1p(-std::exp(x));
}

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double Key(const Prefix& prefix) { return prefix.gumbel.value_or(0); }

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

// Shifts each g ~ Gumbel(logprob) so that their maximum Z becomes the parent's key G:
// -log(exp(-G) - exp(-Z) + exp(-g)), in the stable form of the paper's appendix B.3.
std::vector<Scored> KeyedChildren(const Search& search, const Prefix& parent,
                                  const Distribution& next, size_t k) {
  std::vector<Scored> children = next.GumbelTop(search.noise("child key").Fork(parent.id()), k);
  const double top = children.front().score;
  for (Scored& child : children) {
    const double v =
        Key(parent) - (parent.logprob() + child.score) + Log1MinusExp(child.score - top);
    child.score = Key(parent) - Softplus(v);
  }
  return children;
}

Prefix KeyedExtend(const Search& search, const Prefix& parent, const Scored& child) {
  Prefix extended = search.Extend(parent, child.candidate);
  extended.gumbel = child.score;
  return extended;
}

Task<Prefixes> SampleWithoutReplacement(Search& search, size_t k) {
  Prefixes beam{KeyedRoot(search)};
  while (true) {
    // A finished sequence keeps its key, and competes for its place to the end.
    Prefixes live;
    Prefixes next;
    for (const Prefix& prefix : beam) {
      if (prefix.finished()) {
        next.push_back(prefix);
      } else {
        live.push_back(prefix);
      }
    }
    if (live.empty()) co_return beam;

    // Each parent passes its key to one of its children. So the i parents before this one each have
    // a child that beats all of its own, and at most k - i of those can enter the beam.
    const auto children = [&](size_t i, const Distribution& distribution) {
      return KeyedChildren(search, live[i], distribution, k - i);
    };
    for (const Extension& best : co_await search.Best(live, k, children)) {
      next.push_back(KeyedExtend(search, live[best.parent], {best.candidate, best.score}));
    }
    std::ranges::stable_sort(next, std::greater(), Key);
    next.resize(std::min(next.size(), k));
    beam = std::move(next);
  }
}

Strategy StochasticBeamStrategy() {
  return {.name = "stochastic_beam",
          .summary = "An exact sample without replacement, in the order drawn.",
          .citation = "Kool, van Hoof and Welling 2019, arXiv 1903.06059",
          .run = StochasticBeam,
          .guarantee = Guarantee::kWithoutReplacement,
          .size = Size::kBeam,
          .threshold_keys = true,
          .subsets = Subsets::kFirst};
}

}  // namespace decodelab
