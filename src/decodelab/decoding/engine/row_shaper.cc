#include "decodelab/decoding/engine/row_shaper.h"

#include <algorithm>
#include <array>
#include <utility>

namespace decodelab {
namespace {

// As many as one visit uses. An empty one is a free place.
thread_local std::array<std::vector<float>, 5> spare_rows;

bool TransformsAlike(const RunningSet& a, const RunningSet& b) {
  return a.config().mix.id() == b.config().mix.id() &&
         a.config().chain.id() == b.config().chain.id() && a.prompt_length() == b.prompt_length() &&
         a.config().model_end_tokens == b.config().model_end_tokens &&
         (!a.config().chain.needs_others() || a.config().others == b.config().others);
}

// Neighbours at one node have the same text, so within a cell they have the same mask.
bool TargetsAlike(const RunningSet& a, const RunningSet& b) {
  return &a.config() == &b.config() && a.prompt_length() == b.prompt_length() &&
         a.constraint().start == b.constraint().start;
}

// Masks the transformed distribution, raises it to the power and renormalises it.
TargetStep MaskLast(const Softmax& transformed, const RunningSet& set, const Prefix::State& prefix,
                    std::vector<float>& buffer) {
  const double power = set.config().power;
  buffer.assign(transformed.logits().begin(), transformed.logits().end());
  if (prefix.constraint) RemoveUnless(buffer, set.AllowedAfter(prefix).words());
  const std::vector<Ranked> best = Likeliest(buffer, 1);
  if (best.empty()) return {};
  const Token token = best[0].token;
  if (power != 1) Sharpen(buffer, buffer[token], static_cast<float>(power));
  Softmax sampler(buffer);
  // Every allowed token's mass is renormalised by the same factor, so one token shows it.
  const double log_kept = power * transformed.Logprob(token) - sampler.Logprob(token);
  return {std::move(sampler), std::min(0.0, log_kept)};
}

// Truncation then chooses among the allowed tokens. It may keep some that the target lacks and drop
// some that the target has, so no share of the target's mass describes the step.
TargetStep MaskFirst(std::span<const float> logits, const History& history, const RunningSet& set,
                     const Prefix::State& prefix, std::vector<float>& buffer) {
  const GenerationConfig& config = set.config();
  buffer.assign(logits.begin(), logits.end());
  if (!config.chain.ApplyMasked(buffer, history, set.AllowedAfter(prefix))) return {};
  if (config.power != 1) {
    Sharpen(buffer, std::ranges::max(buffer), static_cast<float>(config.power));
  }
  return {Softmax(buffer), NAN};
}

}  // namespace

ScratchRow::ScratchRow() {
  const auto found = std::ranges::find_if_not(spare_rows, std::ranges::empty);
  if (found != spare_rows.end()) values.swap(*found);
}

ScratchRow::~ScratchRow() {
  const auto place = std::ranges::find_if(spare_rows, std::ranges::empty);
  if (place != spare_rows.end()) place->swap(values);
}

ShapedRow RowShaper::Shape(const Softmax& start, const RunningSet& set, const Prefix::State& prefix,
                           const History& history) {
  if (std::exchange(start_, &start) != &start) {
    transformed_for_ = nullptr;
    step_for_ = nullptr;
  }
  const GenerationConfig& config = set.config();
  const std::optional<Token> forced = set.ForcedAfter(prefix);
  const bool masks_first = config.masks_first && prefix.constraint && !forced;
  const bool transforms = forced || (!config.chain.empty() && !masks_first);
  if (forced) {
    edited_.values.assign(start.logits().size(), kRemoved);
    edited_.values.at(*forced) = 0;
    after_chain_.emplace(edited_.values);
    transformed_for_ = nullptr;
  } else if (transforms &&
             (transformed_for_ == nullptr || !TransformsAlike(*transformed_for_, set))) {
    edited_.values.assign(start.logits().begin(), start.logits().end());
    config.chain.Apply(edited_.values, history);
    after_chain_.emplace(edited_.values);
    transformed_for_ = &set;
  }
  const Softmax& transformed = transforms ? after_chain_.value() : start;
  if (prefix.finish || (!prefix.constraint && config.power == 1)) {
    return {&transformed, &transformed};
  }

  if (step_for_ == nullptr || !TargetsAlike(*step_for_, set)) {
    step_ = masks_first ? MaskFirst(start.logits(), history, set, prefix, masked_.values)
                        : MaskLast(transformed, set, prefix, masked_.values);
    step_for_ = &set;
  }
  return {&transformed, step_.sampler ? &*step_.sampler : nullptr, step_.log_kept};
}

}  // namespace decodelab
