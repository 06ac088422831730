// Metropolis-Hastings over whole sequences. A proposal keeps a prefix and draws the rest anew.
#pragma once

#include <functional>
#include <vector>

#include "decodelab/api/strategy.h"

namespace decodelab {

// The state of a chain: every prefix of a sequence, from the root to the whole sequence.
using Trajectory = Prefixes;

// The logarithm of the ratio that decides whether `proposed` takes the place of `current`.
double LogAcceptance(const Trajectory& current, const Trajectory& proposed);

// One step of each chain. Chain i takes its noise from noises[i].
Task<std::vector<Trajectory>> MetropolisStep(
    Search& search, std::vector<Trajectory> chains, std::vector<Noise> noises,
    std::function<double(const Trajectory&, const Trajectory&)> log_acceptance);

}  // namespace decodelab
