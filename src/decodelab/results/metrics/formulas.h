// The formulas of metrics and selectors that are long enough to have a file each.
#pragma once

#include <optional>

#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {

// Every text starts with a reference that is empty or only spaces, so such a one is ignored.
bool IsBlankReference(std::string_view reference);
// Whether some reference is not blank.
bool HasReferences(std::span<const std::string> references);
// 1 if some text starts with a reference, as a whole word or number. Undefined without references.
std::optional<double> HitRate(const SampleSet& set);

// The mean BLEU of each sequence against the others. Undefined for fewer than two.
std::optional<double> SelfBleu(const std::vector<Ngrams>& ngrams);
// The BLEU of each sample's words against those of the references, which the set must have.
std::vector<double> ReferenceBleu(const SampleSet& set);

// The chrF of every text against every text: [hypothesis][reference]. The texts are valid UTF-8.
std::vector<std::vector<double>> PairwiseChrf(std::span<const std::string_view> texts);

// Undefined for a set with so many distinct sequences that its eigenvalues would take too long.
std::optional<double> Vendi(const SampleSet& set);

// Bytes of the texts, joined by spaces, over bytes after gzip. Undefined if there are no bytes.
std::optional<double> CompressionRatio(const SampleSet& set);

}  // namespace decodelab
