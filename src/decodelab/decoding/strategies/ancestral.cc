#include "decodelab/decoding/strategies/ancestral.h"

#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

Task<Prefixes> Ancestral(Search& search) {
  return search.Unroll(search.samples(),
                       [&search](size_t i, const Prefix& prefix, const Distribution& next) {
                         return DrawAncestrally(search, i, prefix, next);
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
