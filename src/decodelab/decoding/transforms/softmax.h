// A row of logits, summarised once so that every later question skips most of the vocabulary.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "decodelab/decoding/engine/gumbel.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"

namespace decodelab {

// At least one logit must be finite.
class Softmax {
 public:
  // It does not own the logits.
  explicit Softmax(std::span<const float> logits);
  // A Softmax that owns its logits.
  static std::shared_ptr<const Softmax> Owning(std::vector<float> logits);
  // A copy that owns its logits. It is made only once. This method is not thread-safe.
  [[nodiscard]] std::shared_ptr<const Softmax> Shared() const;

  [[nodiscard]] double Logprob(Token token) const {
    return (static_cast<double>(logits_[token]) - top_) - log_total_;
  }
  // The logit whose probability is `probability`.
  [[nodiscard]] float LogitAt(double probability) const;
  [[nodiscard]] double Entropy() const;
  [[nodiscard]] std::vector<Ranked> Top(size_t k) const { return PlainTop(logits_, maxima_, k); }
  // Scores are log-probability plus Gumbel noise.
  [[nodiscard]] std::vector<Ranked> GumbelTop(const Noise& noise, size_t k) const;
  // Only the token of the result's candidate is filled in.
  [[nodiscard]] Located Locate(double u) const;

  [[nodiscard]] std::span<const float> logits() const { return logits_; }
  [[nodiscard]] NormalizedRow normalized() const {
    return {logits_, top_, static_cast<float>(log_total_)};
  }
  [[nodiscard]] float top() const { return top_; }
  [[nodiscard]] double total() const { return total_; }  // Of exp(logit - top).

 private:
  std::span<const float> logits_;
  std::vector<float> maxima_;
  std::vector<double> masses_;
  float top_;
  double total_;
  double log_total_;
  std::shared_ptr<const std::vector<float>> owned_logits_;
  mutable std::shared_ptr<const Softmax> shared_copy_;
};

// The k largest, in order, without summing anything.
std::vector<Ranked> Likeliest(std::span<const float> logits, size_t k);

}  // namespace decodelab
