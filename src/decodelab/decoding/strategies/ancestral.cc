#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

// Each token is drawn by Gumbel-max with noise keyed by (sample, position, token). Nearby
// temperatures then mostly pick the same token, and so share prefixes.
Task<Prefixes> Ancestral(Search& search) {
  const Noise noise = search.noise("ancestral");
  return search.Unroll(search.samples(),
                       [noise](size_t i, const Prefix& prefix, const Distribution& next) {
                         return next.Draw(noise.Fork(i).Fork(prefix.length()));
                       });
}

}  // namespace

Strategy AncestralStrategy() {
  return {.name = "ancestral",
          .summary = "Independent draws, token by token.",
          .run = Ancestral,
          .guarantee = Guarantee::kIndependent,
          .unrolls = true,
          .subsets = Subsets::kFirst,
          .returns_unrolled = true};
}

}  // namespace decodelab
