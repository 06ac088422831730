// The draw of ancestral sampling, which other strategies finish their sequences with.
#pragma once

#include "decodelab/api/strategy.h"

namespace decodelab {

// The token that ancestral's sample number `index` would draw after this prefix. It is drawn by
// Gumbel-max, with noise keyed by (sample, position, token). Nearby temperatures then mostly pick
// the same token, and so share prefixes.
inline Candidate DrawAncestrally(const Search& search, uint64_t index, const Prefix& prefix,
                                 const Distribution& next) {
  return next.Draw(search.noise("ancestral").Fork(index).Fork(prefix.length()));
}

}  // namespace decodelab
