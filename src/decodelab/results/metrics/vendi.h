// The Vendi score (Friedman and Dieng 2023, arXiv 2210.02410) over n-gram counts.
#pragma once

#include <optional>

#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {

// Eigenvalues cost the cube of the number of distinct sequences, so with more it is undefined.
constexpr size_t kVendiMostSequences = 1024;

std::optional<double> Vendi(const std::vector<Ngrams>& ngrams);

}  // namespace decodelab
