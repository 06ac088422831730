// A metric is a pure function of one set. The built-in ones are in metrics/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/api/settings.h"

namespace decodelab {

// The n-grams of one order in a set, each distinct one numbered from 0.
struct Ngrams {
  std::vector<std::vector<int32_t>> ids;  // [sequence][position]
  size_t distinct = 0;
  size_t total = 0;
};

// The sequences of one cell, prompt and repeat. There is at least one.
struct SampleSet {
  std::span<const Sample> samples;
  std::span<const std::string> references;
  std::vector<Ngrams> ngrams;  // Orders 1 to 4, in `ngram_unit`, without a final end-of-text.
  int64_t vocabulary = 0;      // The model's; 0 if unknown.
  int64_t model_rows = 0;
};

struct Metric {
  std::string name;
  std::string summary{};
  // Empty where the metric is undefined. It may be called from several threads at once.
  std::function<std::optional<double>(const SampleSet&)> compute{};
  Range range{};             // Intervals are clipped to it.
  bool needs_model = false;  // Left out for texts from another engine, which have no tokens.
  bool log_scale = false;    // `compute` gives a logarithm, which is averaged and then raised.
  bool yields = false;       // Whether a metric of the same name may be registered in its place.
};

}  // namespace decodelab
