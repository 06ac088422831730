#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

Task<Prefixes> Greedy(Search& search) {
  return search.Unroll(1,
                       [](size_t, const Prefix&, const Distribution& next) { return next.Best(); });
}

}  // namespace

Strategy GreedyStrategy() {
  return {.name = "greedy",
          .summary = "The likeliest token at each step.",
          .run = Greedy,
          .guarantee = Guarantee::kDeterministic,
          .size = Size::kOne};
}

}  // namespace decodelab
