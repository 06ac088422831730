// The sets of `fork`. Their endings start alike, and a long trace has more of them, so a mean over
// such a set would be biased. The trace alone stands for it in every metric but those of its forks.
#pragma once

#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Tallies the answers of a marked set's endings into Marks::forks, and leaves it only its trace.
void CollapseForks(SavedSet& set);

// These take a collapsed set. They are NaN if its trace has no answer, or no forks.
// The share of the trace before the place from which on most endings always give its answer.
double DecidedAt(const SavedSet& set);
// The share of endings that give its answer, as a mean over the places.
double AgreementWithTrace(const SavedSet& set);

}  // namespace decodelab
