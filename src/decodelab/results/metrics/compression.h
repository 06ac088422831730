// How far gzip shrinks a set's texts.
#pragma once

#include <optional>

#include "decodelab/api/metric.h"

namespace decodelab {

// Bytes of the texts, joined by spaces, over bytes after gzip. Undefined if there are no bytes.
std::optional<double> CompressionRatio(const SampleSet& set);

}  // namespace decodelab
