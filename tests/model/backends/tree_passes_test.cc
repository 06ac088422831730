#include "decodelab/model/backends/tree_passes.h"

#include <map>
#include <numeric>
#include <set>

#include "support.h"

namespace decodelab {
namespace {

using Paths = std::vector<std::vector<Slot>>;

// A batch of the newest `rows` nodes of a forest, whose slots are in no order.
Paths RandomBatch(std::mt19937_64& random, size_t nodes, size_t rows) {
  std::vector<Slot> slots(nodes);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::shuffle(slots, random);
  const size_t reach = 1 + random() % nodes;  // With 1, the forest is made of chains.
  Paths paths;
  for (const Slot slot : slots) {
    std::vector<Slot> path;
    if (!paths.empty() && random() % 50 != 0) {
      path = paths[paths.size() - 1 - random() % std::min(reach, paths.size())];
    }
    path.push_back(slot);
    paths.push_back(path);
  }
  return {paths.end() - static_cast<ptrdiff_t>(rows), paths.end()};
}

// The keys that the member at `index` of pass.members attends to.
std::vector<Slot> SeenBy(const TreePass& pass, size_t index) {
  const size_t keys = pass.keys.size() / pass.groups;
  const size_t group = index / (pass.members.size() / pass.groups);
  std::vector<Slot> seen;
  for (size_t k = group * keys; k < (group + 1) * keys; ++k) {
    const int64_t row = pass.members[index];
    if (pass.first_descendant[k] <= row && row <= pass.last_descendant[k]) {
      seen.push_back(pass.keys[k]);
    }
  }
  return seen;
}

TEST(TreePasses, EachRowSeesItsPathAndNothingUnwritten) {
  std::mt19937_64 random = Seeded(17);
  size_t split = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const size_t nodes = 1 + random() % 600;
    const Paths paths = RandomBatch(random, nodes, 1 + random() % nodes);
    std::map<Slot, std::vector<Slot>> unwritten;
    for (const std::vector<Slot>& path : paths) unwritten[path.back()] = path;

    const auto most_bytes = static_cast<int64_t>(random() % 10'000);
    const std::vector<TreePass> passes = PlanTreePasses(paths, {8, 1}, most_bytes);
    split += passes.size() > 1 ? 1 : 0;
    for (const TreePass& pass : passes) {
      const size_t bytes = pass.keys.size() * (8 + pass.members.size() / pass.groups);
      ASSERT_TRUE(pass.groups == 1 || std::cmp_less_equal(bytes, most_bytes));
      for (size_t m = 0; m < pass.members.size(); ++m) {
        ASSERT_EQ(SeenBy(pass, m), unwritten.at(pass.rows[pass.members[m]]));
      }
      for (int64_t r = 0; r < std::ssize(pass.rows); ++r) {
        ASSERT_EQ(pass.members[pass.member_of[r]], r);
        unwritten.erase(pass.rows[r]);
      }
      for (const Slot key : pass.keys) ASSERT_FALSE(unwritten.contains(key));
    }
    ASSERT_TRUE(unwritten.empty());
  }
  EXPECT_GT(split, 50);
}

TEST(TreePasses, ANewPromptDoesNotPadTheRowsOfOtherPrompts) {
  Paths paths;
  std::vector<Slot> chain;
  for (Slot slot = 0; slot < 150; ++slot) {
    chain.push_back(slot);
    paths.push_back(chain);
  }
  for (Slot prompt = 1; prompt <= 100; ++prompt) {
    std::vector<Slot>& path = paths.emplace_back(1000);
    std::iota(path.begin(), path.end(), 1000 * prompt);
  }
  const std::vector<TreePass> passes = PlanTreePasses(paths, {1, 1}, 1 << 30);
  ASSERT_EQ(passes.size(), 1);
  EXPECT_LE(passes[0].members.size(), 3 * paths.size());
}

}  // namespace
}  // namespace decodelab
