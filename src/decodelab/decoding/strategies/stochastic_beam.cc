#include "decodelab/decoding/strategies/stochastic_beam.h"

#include <algorithm>

#include "decodelab/base/log_space.h"
#include "decodelab/decoding/answers/reply_places.h"
#include "decodelab/decoding/strategies/ancestral.h"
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

// Each opening goes on with noise of its own, so its ending does not depend on its rank.
Task<Prefixes> FinishOpenings(Search& search, Prefixes openings) {
  std::vector<uint64_t> ids;
  std::vector<size_t> lengths;
  for (const Prefix& opening : openings) {
    ids.push_back(opening.id());
    lengths.push_back(opening.length());
  }
  const auto draw = [&](size_t i, const Prefix& prefix, const Distribution& next) {
    return DrawAncestrally(search, ids[i], prefix, next);
  };
  Prefixes sequences = co_await search.UnrollFrom(std::move(openings), draw);
  for (size_t i = 0; i < sequences.size(); ++i) {
    sequences[i].opening_length = lengths[i];
    sequences[i].gumbel.reset();  // It was the key of the opening.
  }
  co_return sequences;
}

Task<Prefixes> StochasticBeam(Search& search) {
  const std::string until = search.settings().Get(option::kDistinctUntil);
  const std::optional<size_t> tokens = TokensOfOpening(search.settings());
  const auto ends_opening = [&](const Prefix& prefix) {
    return tokens ? prefix.length() == *tokens : search.Completes(prefix, until);
  };
  Prefixes beam = co_await SampleWithoutReplacement(search, search.beam_width(), ends_opening);
  beam.resize(std::min(beam.size(), search.samples()));
  if (until.empty()) co_return beam;
  co_return co_await FinishOpenings(search, std::move(beam));
}

std::optional<Guarantee> GuaranteeOfOpenings(const Settings& settings) {
  if (settings.Get(option::kDistinctUntil).empty()) return std::nullopt;
  return Guarantee::kDistinctOpenings;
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

Task<Prefixes> SampleWithoutReplacement(Search& search, size_t k, KeyedBeam::IsLeaf is_leaf) {
  KeyedBeam beam(search, k, std::move(is_leaf));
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
          .settings = {option::kDistinctUntil},
          .validate = TokensOfOpening,
          .threshold_keys = true,
          .subsets = Subsets::kFirst,
          .visits_first = true,
          .other_guarantee = GuaranteeOfOpenings};
}

}  // namespace decodelab
