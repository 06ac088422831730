// Turning sequences into numbered n-grams, which the metrics share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "decodelab/api/metric.h"

namespace decodelab {

// A sequence of tokens, or of numbered words.
using Units = std::vector<int32_t>;

// A sample's tokens, without a final end-of-text token.
std::span<const Token> Body(const Sample& sample);
// The words of each text, with equal words given equal numbers.
std::vector<Units> NumberWords(std::span<const std::string_view> texts);
// Each sample's words, or else its Body().
std::vector<Units> UnitsOf(std::span<const Sample> samples, bool words);
// Orders 1 to `longest`. The n-grams of each are numbered in the order in which they first occur.
std::vector<Ngrams> CountNgrams(const std::vector<Units>& sequences, size_t longest = 4);
// The first index of each distinct token sequence, in order.
std::vector<size_t> DistinctSequences(std::span<const Sample> samples);

// Calls visit(id, count) once for each distinct n-gram of a sequence. `zeros` is room to count in:
// it has a zero for each id, before the call and after it.
template <class F>
void ForEachCount(const std::vector<int32_t>& ids, std::vector<int32_t>& zeros, F visit) {
  for (const int32_t id : ids) ++zeros[id];
  for (const int32_t id : ids) {
    if (zeros[id] > 0) visit(id, zeros[id]);
    zeros[id] = 0;
  }
}

}  // namespace decodelab
