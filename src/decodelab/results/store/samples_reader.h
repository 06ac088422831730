// Reads samples.jsonl back: for `score`, and for a folder whose store cannot give its sets.
#pragma once

#include <string>

#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Says how samples.jsonl or prompts.jsonl is damaged; empty if both are what `manifest` describes.
std::string FindDamageInSampleFiles(const ResultsFolder& folder, const Manifest& manifest);

// Both files must have passed that check.
void ReadSampleFiles(const ResultsFolder& folder, const Manifest& manifest, int threads,
                     const SetVisitor& visit);

}  // namespace decodelab
