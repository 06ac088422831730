// Estimates from the times at which A* sampling draws its sequences. Each allowed sequence arrives
// at the rate of its mass in the target, and a sample's `gumbel` is -log of its time.
#pragma once

#include <span>
#include <vector>

#include "decodelab/api/sample.h"

namespace decodelab {

// The logarithms of two unbiased estimates of the normalizer, or NaN for fewer than two samples.
// The first is for all arrivals, and the second for the first arrival of each sequence.
double LogNormalizerFromArrivals(std::span<const Sample> samples);
double LogNormalizerFromFirstArrivals(std::span<const Sample> samples);

// Lets each of the distinct samples arrive again at its rate, and gives the indices of as many
// arrivals as there are samples. Those are independent draws from the target. There are several
// such replays, since their mean varies less.
std::vector<std::vector<size_t>> ReplayArrivals(std::span<const Sample> samples);

}  // namespace decodelab
