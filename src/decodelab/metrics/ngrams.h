// Turning sequences into numbered n-grams, which the metrics share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "decodelab/api/metric.h"

namespace decodelab {

using Units = std::vector<int32_t>;

// Without a final end-of-text token.
std::span<const Token> Body(const Sample& sample);
// The words of each text, with equal words given equal numbers.
std::vector<Units> NumberWords(std::span<const std::string_view> texts);
std::vector<Units> UnitsOf(std::span<const Sample> samples, bool words);
// Orders 1 to 4.
std::vector<Ngrams> CountNgrams(const std::vector<Units>& sequences);
// The first index of each distinct token sequence, in order.
std::vector<size_t> DistinctSequences(std::span<const Sample> samples);

// visit(id, count) once for each distinct n-gram of a sequence. `zeros` has a zero for each id,
// and is left so.
template <class F>
void ForEachCount(const std::vector<int32_t>& ids, std::vector<int32_t>& zeros, F visit) {
  for (const int32_t id : ids) ++zeros[id];
  for (const int32_t id : ids) {
    if (zeros[id] > 0) visit(id, zeros[id]);
    zeros[id] = 0;
  }
}

}  // namespace decodelab
