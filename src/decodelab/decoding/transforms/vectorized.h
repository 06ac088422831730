// The transforms that use the engine's vector arithmetic, and so more than the public headers.
//
// Which tokens these truncations keep depends on how the softmax's sum is rounded. They take
// that sum from the engine, since one added up in another order would change samples. Temperature
// is here for speed alone: nearly every sweep has it.
#pragma once

#include <span>

#include "decodelab/api/registry.h"

namespace decodelab {

void ApplyTemperature(std::span<float> logits, double temperature, const History& history);
void ApplyTopP(std::span<float> logits, double mass, const History& history);
void ApplyTypicalP(std::span<float> logits, double mass, const History& history);
void ApplyEpsilonCutoff(std::span<float> logits, double epsilon, const History& history);
void ApplyEtaCutoff(std::span<float> logits, double epsilon, const History& history);
Transform PLess();
Transform ExcludeTopChoices();

}  // namespace decodelab
