// Vectorised passes over a row of logits. -infinity marks a removed token.
//
// Shapes:  logits, out     [vocabulary]
//          maxima, masses  [blocks], where blocks = CeilDiv(vocabulary, kBlock)
// `top` is the largest logit of the row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

namespace decodelab {

constexpr float kRemoved = -std::numeric_limits<float>::infinity();

// A row is summarised in blocks of tokens, so that most of it can be skipped. The layout of the
// noise depends on this size: changing it changes every sample.
constexpr size_t kBlock = 128;

// Writes the largest logit of each block to `maxima`, and returns the largest of all.
float BlockMaxima(std::span<const float> logits, std::span<float> maxima);
// Writes the sum of exp(logit - top) over each block to `masses`, and returns the sum of those.
// Blocks that hold much of the mass are summed in doubles, so that the mass left outside a set of
// likely sequences stays accurate.
double BlockMasses(std::span<const float> logits, std::span<const float> maxima, float top,
                   std::span<double> masses);
// out = exp(logits - top).
void Exponentials(std::span<const float> logits, float top, std::span<float> out);
// The sum of exp(logit - top) * (logit - top).
double WeightedLogitSum(std::span<const float> logits, float top);
void Divide(std::span<float> logits, float divisor);
void RemoveBelow(std::span<float> logits, float floor);
// Removes each token t for which bit t % 64 of allowed[t / 64] is clear.
void RemoveUnless(std::span<float> logits, std::span<const uint64_t> allowed);
// logits = (logits - top) * power.
void Sharpen(std::span<float> logits, float top, float power);
// A row's log-probabilities are (logit - top) - log_total.
struct NormalizedRow {
  std::span<const float> logits;
  float top;
  float log_total;
};
// out += weight * max(log-probability, floor).
void AddLogprobs(const NormalizedRow& row, float weight, float floor, std::span<float> out);
// out = log(exp(out) + weight * probability).
void AddProbabilities(const NormalizedRow& row, float weight, std::span<float> out);

struct RowDistances {
  double kl;  // KL(p || q). It is infinite if q has removed a token that p has not.
  double total_variation;
};
RowDistances MeasureDistances(const NormalizedRow& p, const NormalizedRow& q);

size_t CountAbove(std::span<const float> logits, float value);
bool AllFinite(std::span<const float> values);

// The instruction set chosen for this CPU, such as "AVX2".
std::string VectorTarget();

}  // namespace decodelab
