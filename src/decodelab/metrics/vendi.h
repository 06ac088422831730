// The Vendi score (Friedman and Dieng 2023, arXiv 2210.02410) over n-gram counts.
#pragma once

#include "decodelab/metrics/ngrams.h"

namespace decodelab {

// Eigenvalues cost the cube of the size, so a larger set is thinned to this many, evenly spaced.
constexpr size_t kVendiMostSequences = 256;

double Vendi(const std::vector<Ngrams>& ngrams);

}  // namespace decodelab
