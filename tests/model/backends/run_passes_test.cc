#include "decodelab/model/backends/run_passes.h"

#include "model/backends/random_places.h"

namespace decodelab {
namespace {

constexpr int64_t kAmpleBytes = int64_t{1} << 40;

// By row, and sorted.
std::vector<std::vector<int32_t>> PlacesSeen(const RunPass& pass) {
  std::vector<std::vector<int32_t>> seen(pass.rows);
  for (const std::vector<RunPart>* parts : {&pass.in_place, &pass.gathered}) {
    for (const RunPart& part : *parts) {
      EXPECT_GT(part.keys.size(), 0);
      for (const int32_t key : PlacesIn({part.keys})) {
        const int32_t place = parts == &pass.in_place ? key : pass.gathered_places.at(key);
        for (const int32_t row : part.rows) seen.at(row).push_back(place);
      }
    }
  }
  for (std::vector<int32_t>& places : seen) std::ranges::sort(places);
  return seen;
}

struct PassSize {
  explicit PassSize(const RunPass& pass) : gathered(pass.gathered_places.size()) {
    for (const RunPart& part : pass.in_place) read_in_place += part.keys.size();
    for (const std::vector<RunPart>* parts : {&pass.in_place, &pass.gathered}) {
      for (const RunPart& part : *parts) pairs += part.rows.size();
    }
  }

  size_t gathered;
  size_t read_in_place = 0;
  size_t pairs = 0;
};

PassSize SizeOfOnePass(const std::vector<PlacePath>& paths, size_t window = 0) {
  const std::vector<RunPass> passes = PlanRunPasses(paths, window, {1, 1}, kAmpleBytes);
  EXPECT_EQ(passes.size(), 1);
  return PassSize(passes[0]);
}

TEST(RunPasses, EachRowSeesEachPositionOfItsWindowOnce) {
  std::mt19937_64 random = Seeded(18);
  size_t split = 0;
  size_t with_both_kinds = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const size_t nodes = 1 + random() % 1500;
    const size_t rows = 1 + random() % std::min<size_t>(nodes, 200);
    const std::vector<PlacePath> paths = PlaceForest().RandomBatch(random, nodes, rows);
    const size_t window = random() % 2 == 0 ? 0 : 1 + random() % 150;
    const size_t most_bytes = random() % 3000;
    const std::vector<RunPass> passes = PlanRunPasses(paths, window, {2, 3}, most_bytes);
    split += passes.size() > 1 ? 1 : 0;

    size_t row = 0;
    for (const RunPass& pass : passes) {
      const PassSize size(pass);
      ASSERT_TRUE(pass.rows == 1 || 2 * size.gathered + 3 * size.pairs <= most_bytes);
      with_both_kinds += size.gathered > 0 && size.read_in_place > 0 ? 1 : 0;
      for (const std::vector<int32_t>& seen : PlacesSeen(pass)) {
        std::vector<int32_t> expected = PlacesIn(paths.at(row++));
        if (window > 0 && expected.size() > window) {
          expected.erase(expected.begin(), expected.end() - static_cast<ptrdiff_t>(window));
        }
        std::ranges::sort(expected);
        ASSERT_EQ(seen, expected);
      }
    }
    ASSERT_EQ(row, rows);
  }
  EXPECT_GT(split, 50);
  EXPECT_GT(with_both_kinds, 50);
}

TEST(RunPasses, APromptIsReadOnceForAGroupOfRows) {
  const std::vector<PlacePath> paths = [] {
    PlaceForest forest;
    const Place* prompt = nullptr;
    for (int i = 0; i < 2000; ++i) prompt = forest.Add(prompt);
    return forest.GrowByTurns(prompt, 64, 10);
  }();
  const PassSize size = SizeOfOnePass(paths);
  EXPECT_EQ(size.read_in_place, 2 * 2000);
  EXPECT_EQ(size.gathered, 64 * 10);
}

TEST(RunPasses, TheRowsOfAPromptTakeFewPartsWithAWindowOrWithout) {
  std::vector<PlacePath> paths;
  for (int32_t length = 3000; length < 4024; ++length) paths.push_back({{0, length}});
  for (const size_t window : {0, 1000}) {
    const PassSize size = SizeOfOnePass(paths, window);
    EXPECT_LE(size.pairs, 6 * paths.size());
    EXPECT_LE(size.gathered, 32 * paths.size());
  }
}

// All that the host works out and uploads for a step is in its plan.
TEST(RunPasses, SixteenTimesTheLengthAddsFourPartsToARowAndGathersNoMore) {
  const PassSize at_500 = SizeOfOnePass(PlaceForest().GrowByTurns(nullptr, 256, 500));
  const PassSize at_8000 = SizeOfOnePass(PlaceForest().GrowByTurns(nullptr, 256, 8000));
  EXPECT_EQ(at_8000.gathered, at_500.gathered);
  EXPECT_LE(at_8000.pairs, at_500.pairs + 4 * 256);
  EXPECT_EQ(at_8000.gathered + at_8000.read_in_place, 256 * 8000);
}

TEST(RunPasses, ALoneLongRunIsCutUpSoThatItFillsAGpu) {
  const std::vector<PlacePath> one{{{0, 64'000}}};
  EXPECT_EQ(SizeOfOnePass(one).pairs, 128);
}

}  // namespace
}  // namespace decodelab
