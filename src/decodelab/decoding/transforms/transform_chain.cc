#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/values.h"
#include "decodelab/decoding/transforms/softmax.h"
#include "decodelab/decoding/transforms/transform_chain.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"

namespace decodelab {

TransformChain::TransformChain(std::span<const Transform> transforms, const Settings& settings) {
  for (const Transform& transform : transforms) {
    const Value* value = settings.Find(transform.setting.name);
    if (value == nullptr || *value == transform.setting.fallback) continue;
    reads_tokens_ = reads_tokens_ || transform.reads_tokens;
    needs_others_ = needs_others_ || transform.needs_others;
    Step& step = steps_.emplace_back(&transform, *value);
    for (const Setting& parameter : transform.parameters) {
      if (const Value* given = settings.Find(parameter.name)) {
        step.parameters.Set(parameter.name, *given);
      }
    }
  }
  const Strings order = settings.Get(option::kTransformOrder);
  std::ranges::stable_sort(steps_, {}, [&](const auto& step) {
    return std::ranges::find(order, step.transform->setting.name) - order.begin();
  });
  DeferZeroTemperature();
  const auto compares = [](const Step& step) {
    return step.transform->effect != Transform::kPerToken || step.IsGreedy();
  };
  per_token_steps_ = std::ranges::find_if(steps_, compares) - steps_.begin();

  Hasher hasher;
  for (const auto& [transform, value, parameters] : steps_) {
    hasher.Field(transform->setting.name).Field(ShowValue(value));
    for (const auto& [name, given] : parameters.values()) {
      hasher.Field(name).Field(ShowValue(given));
    }
  }
  if (!empty()) id_ = hasher.Short()[0];
}

// A temperature of 0 leaves one token, so a transform that could prefer another must come first.
void TransformChain::DeferZeroTemperature() {
  const auto greedy = std::ranges::find_if(steps_, &Step::IsGreedy);
  if (greedy == steps_.end()) return;
  defers_temperature_ = std::any_of(greedy + 1, steps_.end(), [](const Step& step) {
    return step.transform->effect != Transform::kCutsTail;
  });
  if (defers_temperature_) std::rotate(greedy, greedy + 1, steps_.end());
}

void TransformChain::Apply(std::span<float> logits, History history) const {
  for (const Step& step : steps_) step.ApplyKeepingOne(logits, history);
}

bool TransformChain::ApplyMasked(std::span<float> logits, History history,
                                 const TokenMask& allowed) const {
  const auto mask = [&] {
    RemoveUnless(logits, allowed.words());
    // A NaN counts as a token, so that the softmax refuses it.
    return std::ranges::any_of(logits, [](float logit) { return logit != kRemoved; });
  };
  const std::span<const Step> steps = steps_;
  for (const Step& step : steps.first(per_token_steps_)) step.ApplyKeepingOne(logits, history);
  if (!mask()) return false;
  history.masked = true;
  for (const Step& step : steps.subspan(per_token_steps_)) {
    step.Apply(logits, history);
    // It may have brought a forbidden token back, or removed all the others.
    if (step.transform->effect != Transform::kCutsTail && !mask()) return false;
  }
  return true;
}

bool TransformChain::Step::IsGreedy() const {
  return transform->setting.name == option::kTemperature.name &&
         IsZeroTemperature(std::get<double>(value));
}

void TransformChain::Step::Apply(std::span<float> logits, History history) const {
  history.parameters = &parameters;
  transform->apply(logits, value, history);
}

void TransformChain::Step::ApplyKeepingOne(std::span<float> logits, const History& history) const {
  const std::vector<Ranked> before = Likeliest(logits, 1);
  Apply(logits, history);
  if (logits[before.at(0).token] == kRemoved && CountAbove(logits, kRemoved) == 0) {
    logits[before[0].token] = 0;
  }
}

bool MaskOrderMatters(const Strategy& strategy, const TransformChain& chain, const Settings& cell,
                      bool constrained) {
  const bool compares_tokens = chain.compares_tokens() || cell.Get(option::kMixFloor) > 0;
  return constrained && !strategy.is_for_target() && compares_tokens;
}

}  // namespace decodelab
