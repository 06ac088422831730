// The list of built-in transforms, and those of them that need only the public headers.
#include "decodelab/decoding/transforms/transforms.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "decodelab/api/options.h"

namespace decodelab {
namespace {

// The logit of a removed token.
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

struct TokenLogit {
  Token token;
  float logit;
};

// Ties go to the lowest id.
bool IsLikelier(const TokenLogit& a, const TokenLogit& b) {
  if (a.logit != b.logit) return a.logit > b.logit;
  return a.token < b.token;
}

// The k likeliest of the tokens that have not been removed, in order. k is at least 1.
std::vector<TokenLogit> LikeliestTokens(std::span<const float> logits, size_t k) {
  std::vector<TokenLogit> heap;  // The least likely is at its front.
  float to_beat = kMinusInfinity;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] <= to_beat) continue;
    if (heap.size() == k) {
      std::ranges::pop_heap(heap, IsLikelier);
      heap.pop_back();
    }
    heap.push_back({static_cast<Token>(i), logits[i]});
    std::ranges::push_heap(heap, IsLikelier);
    if (heap.size() == k) to_beat = heap.front().logit;
  }
  std::ranges::sort_heap(heap, IsLikelier);
  return heap;
}

void KeepOnly(std::span<float> logits, std::span<const TokenLogit> kept) {
  std::ranges::fill(logits, kMinusInfinity);
  for (const auto& [token, logit] : kept) logits[token] = logit;
}

void KeepAtLeast(std::span<float> logits, float floor) {
  for (float& logit : logits) {
    if (logit < floor) logit = kMinusInfinity;
  }
}

void ApplyMinNewTokens(std::span<float> logits, size_t count, const History& history) {
  const size_t generated = history.tokens.size() - history.prompt_length;
  if (generated >= count) return;
  for (const Token token : history.end_tokens) {
    if (token >= 0 && std::cmp_less(token, logits.size())) logits[token] = kMinusInfinity;
  }
}

// Baghaei Potraghloo et al. 2025, arXiv 2509.02510, in the form that transformers gives it. The 100
// likeliest tokens are renormalised, and are kept in order while their terms of the entropy add up
// to no more than `share` of it.
void ApplyTopH(std::span<float> logits, double share, const History& /*history*/) {
  const std::vector<TokenLogit> candidates = LikeliestTokens(logits, 100);
  const double top = candidates.at(0).logit;
  double total = 0;
  for (const TokenLogit& candidate : candidates) total += std::exp(candidate.logit - top);

  std::vector<double> running_entropy;
  double entropy = 0;
  for (const TokenLogit& candidate : candidates) {
    const double logprob = candidate.logit - top - std::log(total);
    entropy -= std::exp(logprob) * logprob;
    running_entropy.push_back(entropy);
  }
  const auto first_beyond = std::ranges::upper_bound(running_entropy, share * entropy);
  const size_t kept = std::max<size_t>(first_beyond - running_entropy.begin(), 1);
  KeepOnly(logits, std::span(candidates).first(kept));
}

// Fan et al. 2018, arXiv 1805.04833.
void ApplyTopK(std::span<float> logits, size_t k, const History& /*history*/) {
  if (k > 0 && k < logits.size()) KeepOnly(logits, LikeliestTokens(logits, k));
}

// Nguyen et al. 2024, arXiv 2407.01082.
void ApplyMinP(std::span<float> logits, double share, const History& /*history*/) {
  const double top = std::ranges::max(logits);
  KeepAtLeast(logits, static_cast<float>(top + std::log(share)));
}

// Tang et al. 2024, arXiv 2411.07641.
void ApplyTopNSigma(std::span<float> logits, double n, const History& /*history*/) {
  const double top = std::ranges::max(logits);
  double count = 0;
  double sum = 0;
  double sum_of_squares = 0;
  for (const float logit : logits) {
    if (logit == kMinusInfinity) continue;
    const double shifted = logit - top;  // Small numbers lose less when the variance subtracts.
    ++count;
    sum += shifted;
    sum_of_squares += shifted * shifted;
  }
  const double mean = sum / count;
  const double variance = std::max(0.0, sum_of_squares / count - mean * mean);
  KeepAtLeast(logits, static_cast<float>(top - n * std::sqrt(variance)));
}

}  // namespace

std::vector<Transform> BuiltinTransforms() {
  std::vector<Transform> transforms = RepeatPenalties();
  transforms.emplace_back(option::kMinNewTokens, ApplyMinNewTokens, Transform::kPerToken);
  const std::vector<Transform> of_logits_alone{
      {option::kTemperature, ApplyTemperature, Transform::kPerToken},
      {option::kTopH, ApplyTopH, Transform::kCutsTail},
      {option::kTopK, ApplyTopK, Transform::kCutsTail},
      {option::kTopP, ApplyTopP, Transform::kCutsTail},
      {option::kMinP, ApplyMinP, Transform::kCutsTail},
      {option::kTypicalP, ApplyTypicalP},
      {option::kEpsilonCutoff, ApplyEpsilonCutoff, Transform::kCutsTail},
      {option::kEtaCutoff, ApplyEtaCutoff, Transform::kCutsTail},
      {option::kTopNSigma, ApplyTopNSigma, Transform::kCutsTail},
      PLess(),
      ExcludeTopChoices()};
  for (const Transform& transform : of_logits_alone) {
    transforms.emplace_back(transform).reads_tokens = false;
  }
  return transforms;
}

}  // namespace decodelab
