// Sentence BLEU-4, equal to NLTK's with smoothing method 1, in time linear in the set.
#pragma once

#include <optional>

#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {

// The mean BLEU of each sequence against the others. Undefined for fewer than two.
std::optional<double> SelfBleu(const std::vector<Ngrams>& ngrams);
// The BLEU of each sample's words against those of the references. The set must have references,
// by HasReferences().
std::vector<double> ReferenceBleu(const SampleSet& set);

}  // namespace decodelab
