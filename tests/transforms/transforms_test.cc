#include "decodelab/transforms/transforms.h"

#include "decodelab/engine/softmax.h"
#include "decodelab/kernels/logit_math.h"
#include "support.h"

namespace decodelab {
namespace {

// top_k has a selection of its own. If it broke ties otherwise, top_k=1 would differ from greedy.
TEST(TopK, KeepsTheTokensThatTheEngineRanksFirst) {
  const std::vector<Transform> transforms = BuiltinTransforms();
  const auto top_k = std::ranges::find_if(transforms, [](const Transform& transform) {
    return transform.setting.name == option::kTopK.name;
  });
  ASSERT_NE(top_k, transforms.end());

  // Many ties, and a sixth of the tokens removed already.
  auto random = Seeded(4);
  std::vector<float> row(300);
  for (float& logit : row) {
    const auto level = static_cast<float>(random() % 6);
    logit = level == 0 ? kRemoved : level;
  }
  for (int64_t k = 1; k <= std::ssize(row) + 1; ++k) {
    std::vector<float> expected(row.size(), kRemoved);
    for (const Ranked& entry : Likeliest(row, k)) expected[entry.token] = row[entry.token];
    std::vector<float> logits = row;
    top_k->apply(logits, k, {});
    ASSERT_EQ(logits, expected) << k;
  }
}

}  // namespace
}  // namespace decodelab
