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
    if (value != nullptr && *value != transform.setting.fallback) {
      steps_.emplace_back(&transform, *value);
    }
  }
  const Strings order = settings.Get(option::kTransformOrder);
  std::ranges::stable_sort(steps_, {}, [&](const auto& step) {
    return std::ranges::find(order, step.first->setting.name) - order.begin();
  });
  Hasher hasher;
  for (const auto& [transform, value] : steps_) {
    hasher.Field(transform->setting.name).Field(ShowValue(value));
  }
  if (!empty()) id_ = hasher.Short()[0];
}

void TransformChain::Apply(std::span<float> logits, const History& history) const {
  for (const auto& [transform, value] : steps_) {
    const std::vector<Ranked> before = Likeliest(logits, 1);
    transform->apply(logits, value, history);
    if (logits[before.at(0).token] == kRemoved && CountAbove(logits, kRemoved) == 0) {
      logits[before[0].token] = 0;
    }
  }
}

}  // namespace decodelab
