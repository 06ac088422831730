#include <algorithm>
#include <cmath>

#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

// Sequences tile the unit interval, each with its probability as its length. Evenly spaced codes
// with one random offset pick sequences that are each exact and together spread out.
Task<Prefixes> Arithmetic(Search& search) {
  const size_t k = search.samples();
  const double offset = search.noise("offset").Uniform();
  const Noise refill = search.noise("refill");
  std::vector<double> codes(k);
  for (size_t i = 0; i < k; ++i) {
    codes[i] = std::fmod(static_cast<double>(i) / static_cast<double>(k) + offset, 1.0);
  }
  const auto step = [&](size_t i, const Prefix& prefix, const Distribution& next) {
    const auto [candidate, low, high] = next.Locate(codes[i]);
    // Each token rescales the code to its own interval, which uses up a double's bits within a
    // dozen tokens. So fresh random bits are added below the lowest one.
    const double fresh = 0x1p-53 * refill.Fork(i).Uniform(prefix.length());
    codes[i] = std::min((codes[i] - low + fresh) / (high - low), 1 - 0x1p-53);
    return candidate;
  };
  co_return co_await search.Unroll(k, step);
}

}  // namespace

Strategy ArithmeticStrategy() {
  return {.name = "arithmetic",
          .summary = "Draws that are spread evenly over the distribution.",
          .citation = "Vilnis et al. 2023, arXiv 2210.15458",
          .run = Arithmetic,
          .guarantee = Guarantee::kMarginal,
          .unrolls = true,
          .subsets = Subsets::kEvenlySpaced,
          .returns_unrolled = true};
}

}  // namespace decodelab
