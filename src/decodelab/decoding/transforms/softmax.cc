#include "decodelab/decoding/transforms/softmax.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/errors.h"

namespace decodelab {

Softmax::Softmax(std::span<const float> logits)
    : logits_(logits),
      maxima_(CeilDiv(logits.size(), kBlock)),
      masses_(maxima_.size()),
      top_(BlockMaxima(logits, maxima_)),
      total_(BlockMasses(logits, maxima_, top_, masses_)),
      log_total_(std::log(total_)) {
  if (!std::isfinite(top_) || !(total_ >= 1)) {
    Refuse(
        "the logits are NaN or infinite; check the model's weights and the transforms, and leave "
        "out any kv_precision");
  }
}

std::shared_ptr<const Softmax> Softmax::Owning(std::vector<float> logits) {
  const auto owned = std::make_shared<const std::vector<float>>(std::move(logits));
  const auto softmax = std::make_shared<Softmax>(*owned);
  softmax->owned_logits_ = owned;
  return softmax;
}

std::shared_ptr<const Softmax> Softmax::Shared() const {
  if (owned_logits_) return std::make_shared<const Softmax>(*this);
  if (!shared_copy_) {
    const auto copy = std::make_shared<Softmax>(*this);
    copy->owned_logits_ = std::make_shared<std::vector<float>>(logits_.begin(), logits_.end());
    copy->logits_ = *copy->owned_logits_;
    shared_copy_ = copy;
  }
  return shared_copy_;
}

float Softmax::LogitAt(double probability) const {
  return static_cast<float>(top_ + log_total_ + std::log(probability));
}

double Softmax::Entropy() const { return log_total_ - WeightedLogitSum(logits_, top_) / total_; }

std::vector<Ranked> Softmax::GumbelTop(const Noise& noise, size_t k) const {
  std::vector<Ranked> best = PerturbedTop(logits_, maxima_, top_, noise, k);
  for (Ranked& entry : best) entry.score -= log_total_;
  return best;
}

Located Softmax::Locate(double u) const {
  const double target = u * total_;
  size_t block = 0;  // The last one with mass that starts at or before the target.
  double start = 0;
  double sum = 0;
  for (size_t b = 0; b < masses_.size() && sum <= target; ++b) {
    if (masses_[b] == 0) continue;
    block = b;
    start = sum;
    sum += masses_[b];
  }
  // The same within the block. Its tokens are scaled to fill it, so that intervals leave no gaps.
  const size_t first = block * kBlock;
  std::array<double, kBlock> weights{};
  double block_weight = 0;
  for (size_t i = 0; i < kBlock && first + i < logits_.size(); ++i) {
    weights[i] = std::exp(static_cast<double>(logits_[first + i]) - top_);
    block_weight += weights[i];
  }
  Located found;
  for (size_t i = 0; i < kBlock && start <= target; ++i) {
    const double end = start + weights[i] * (masses_[block] / block_weight);
    if (weights[i] > 0) {
      found.candidate.token = static_cast<Token>(first + i);
      found.low = start / total_;
      found.high = end / total_;
    }
    start = end;
  }
  return found;
}

std::vector<Ranked> Likeliest(std::span<const float> logits, size_t k) {
  std::vector<float> maxima(CeilDiv(logits.size(), kBlock));
  BlockMaxima(logits, maxima);
  return PlainTop(logits, maxima, k);
}

}  // namespace decodelab
