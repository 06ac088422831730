#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/values.h"
#include "decodelab/engine/softmax.h"
#include "decodelab/engine/transform_chain.h"
#include "decodelab/kernels/logit_math.h"

namespace decodelab {

TransformChain::TransformChain(std::span<const Transform> transforms, const Settings& settings) {
  for (const Transform& transform : transforms) {
    const Value* value = settings.Find(transform.setting.name);
    if (value == nullptr || *value == transform.setting.fallback) continue;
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
  Hasher hasher;
  for (const auto& [transform, value, parameters] : steps_) {
    hasher.Field(transform->setting.name).Field(ShowValue(value));
    for (const auto& [name, given] : parameters.values()) {
      hasher.Field(name).Field(ShowValue(given));
    }
  }
  if (!empty()) id_ = hasher.Short()[0];
}

void TransformChain::Apply(std::span<float> logits, History history) const {
  for (const auto& [transform, value, parameters] : steps_) {
    history.parameters = &parameters;
    const std::vector<Ranked> before = Likeliest(logits, 1);
    transform->apply(logits, value, history);
    if (logits[before.at(0).token] == kRemoved && CountAbove(logits, kRemoved) == 0) {
      logits[before[0].token] = 0;
    }
  }
}

}  // namespace decodelab
