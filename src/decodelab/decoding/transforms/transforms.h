// The built-in transforms.
#pragma once

#include <span>
#include <vector>

#include "decodelab/api/registry.h"

namespace decodelab {

// In their default order.
std::vector<Transform> BuiltinTransforms();

// In repeats.cc.
std::vector<Transform> RepeatPenalties();

// In vectorized.cc.
void ApplyTemperature(std::span<float> logits, double temperature, const History& history);
void ApplyTopP(std::span<float> logits, double mass, const History& history);
void ApplyTypicalP(std::span<float> logits, double mass, const History& history);
void ApplyEpsilonCutoff(std::span<float> logits, double epsilon, const History& history);
void ApplyEtaCutoff(std::span<float> logits, double epsilon, const History& history);
Transform PLess();
Transform ExcludeTopChoices();

}  // namespace decodelab
