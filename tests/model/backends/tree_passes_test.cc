#include "decodelab/model/backends/tree_passes.h"

#include "model/backends/random_places.h"

namespace decodelab {
namespace {

// The keys that the member at `index` of pass.members attends to.
std::vector<int32_t> SeenBy(const TreePass& pass, size_t index) {
  const size_t keys = pass.keys.size() / pass.groups;
  const size_t group = index / (pass.members.size() / pass.groups);
  const int64_t row = pass.members[index];
  std::vector<int32_t> seen;
  for (size_t k = group * keys; k < (group + 1) * keys; ++k) {
    if (row < pass.first_descendant[k] || row > pass.last_descendant[k]) continue;
    EXPECT_EQ(pass.key_positions[k], seen.size());
    seen.push_back(pass.keys[k]);
  }
  EXPECT_EQ(pass.positions[row], seen.size() - 1);
  return seen;
}

TEST(TreePasses, EachRowSeesItsPathAndNothingUnwritten) {
  std::mt19937_64 random = Seeded(17);
  size_t split = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const size_t nodes = 1 + random() % 600;
    const std::vector<PlacePath> paths =
        PlaceForest().RandomBatch(random, nodes, 1 + random() % nodes);
    std::set<int32_t> written;
    for (const PlacePath& path : paths) {
      for (const int32_t place : PlacesIn(path)) written.insert(place);
    }

    const auto most_bytes = static_cast<int64_t>(random() % 10'000);
    const std::vector<TreePass> passes = PlanTreePasses(paths, {8, 1}, most_bytes);
    split += passes.size() > 1 ? 1 : 0;
    std::set<int64_t> rows;
    for (const TreePass& pass : passes) {
      const size_t bytes = pass.keys.size() * (8 + pass.members.size() / pass.groups);
      ASSERT_TRUE(pass.groups == 1 || std::cmp_less_equal(bytes, most_bytes));
      for (size_t m = 0; m < pass.members.size(); ++m) {
        ASSERT_EQ(SeenBy(pass, m), PlacesIn(paths.at(pass.rows[pass.members[m]])));
      }
      for (int64_t r = 0; r < std::ssize(pass.rows); ++r) {
        ASSERT_EQ(pass.members[pass.member_of[r]], r);
        ASSERT_TRUE(rows.insert(pass.rows[r]).second);
      }
      for (const int32_t key : pass.keys) ASSERT_TRUE(written.contains(key));
    }
    ASSERT_EQ(rows.size(), paths.size());
  }
  EXPECT_GT(split, 50);
}

TEST(TreePasses, ANewPromptDoesNotPadTheRowsOfOtherPrompts) {
  std::vector<PlacePath> paths;
  for (int32_t length = 1; length <= 150; ++length) paths.push_back({{0, length}});
  for (int32_t prompt = 1; prompt <= 100; ++prompt) {
    paths.push_back({{1000 * prompt, 1000 * (prompt + 1)}});
  }
  const std::vector<TreePass> passes = PlanTreePasses(paths, {1, 1}, 1 << 30);
  ASSERT_EQ(passes.size(), 1);
  EXPECT_LE(passes[0].members.size(), 3 * paths.size());
}

}  // namespace
}  // namespace decodelab
