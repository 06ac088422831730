#include "decodelab/base/json.h"

#include "support.h"

namespace decodelab {
namespace {

// Objects grow and shrink past the size at which they keep an index.
TEST(Json, ObjectsBehaveAsNlohmannsOrderedOnes) {
  auto random = Seeded(7);
  Json ours = Json::object();
  nlohmann::ordered_json theirs = nlohmann::ordered_json::object();
  for (int step = 0; step < 3000; ++step) {
    const std::string key = std::to_string(random() % 100);
    ASSERT_EQ(ours.value(key, -1), theirs.value(key, -1));
    const bool growing = step / 500 % 2 == 0;
    const bool insert = random() % 10 < (growing ? 9U : 1U);
    if (insert) {
      ours[key] = step;
      theirs[key] = step;
    } else {
      ASSERT_EQ(ours.erase(key), theirs.erase(key));
    }
    if (step % 50 == 0) {
      ASSERT_EQ(DumpJson(ours), theirs.dump());
      ASSERT_EQ(ParseJson(theirs.dump(), "test"), ours);
    }
  }
}

TEST(Json, RefusesDeepNestingButNotBracketsInText) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + R"("\"[[[")" + std::string(depth, ']');
  };
  EXPECT_EQ(DumpJson(ParseJson(nested(64), "test")), nested(64));
  EXPECT_THROW(ParseJson(nested(65), "test"), UserError);
  EXPECT_THROW(ParseJson("{} x", "test"), UserError);
}

}  // namespace
}  // namespace decodelab
