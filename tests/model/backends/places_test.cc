#include <list>

#include "model/backends/random_places.h"

namespace decodelab {
namespace {

using PlacedSequence = std::list<Place>;

void ExtendSequence(PlacedSequence& sequence, PlacePool& pool, int64_t most_places) {
  sequence.emplace_back(pool, sequence.empty() ? nullptr : &sequence.back(), most_places);
}

TEST(Places, NoneIsTakenTwiceAndAFullPoolDoesNotGrow) {
  struct Held {
    std::unique_ptr<Place> place;
    std::vector<int32_t> path;
    Held* parent;
    int children = 0;
  };
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::mt19937_64 random = Seeded(seed);
    const size_t most = 20 + random() % 300;
    PlacePool pool;
    std::vector<std::unique_ptr<Held>> nodes;
    std::set<int32_t> taken;
    size_t times_full = 0;
    for (int turn = 0; turn < 3000; ++turn) {
      times_full += nodes.size() == most ? 1 : 0;
      const size_t kept = nodes.size() == most ? random() % most : most;
      while (nodes.size() > kept) {
        const auto node = nodes.begin() + static_cast<ptrdiff_t>(random() % nodes.size());
        if ((*node)->children > 0) continue;
        if ((*node)->parent != nullptr) --(*node)->parent->children;
        taken.erase((*node)->place->index());
        nodes.erase(node);
      }
      const size_t back = random() % 4 == 0 ? random() % 30 : 0;
      Held* parent = back < nodes.size() ? nodes[nodes.size() - 1 - back].get() : nullptr;
      auto place =
          std::make_unique<Place>(pool, parent == nullptr ? nullptr : parent->place.get(), most);
      std::vector<int32_t> path = parent == nullptr ? std::vector<int32_t>() : parent->path;
      path.push_back(place->index());
      if (parent != nullptr) ++parent->children;

      ASSERT_TRUE(taken.insert(place->index()).second);
      ASSERT_EQ(PlacesIn(place->Path()), path);
      ASSERT_EQ(place->position(), path.size() - 1);
      ASSERT_LT(place->index(), pool.size());
      ASSERT_LE(pool.size(), most);
      nodes.push_back(std::make_unique<Held>(std::move(place), path, parent));
    }
    EXPECT_GT(times_full, 5);
  }
}

TEST(Places, ThePoolGrowsPastItsLimitOnlyByWhatItMust) {
  PlacePool pool;
  PlacedSequence sequence;
  for (int i = 0; i < 15; ++i) ExtendSequence(sequence, pool, 10);
  EXPECT_EQ(pool.size(), 15);
}

TEST(Places, APromptIsOneRunAndTwiceTheLengthIsOneMore) {
  EXPECT_EQ(PlaceForest().GrowByTurns(nullptr, 1, 5000)[0].size(), 1);
  for (const auto& [length, runs] : {std::pair(1000, 10), {2000, 11}, {8000, 13}}) {
    for (const PlacePath& path : PlaceForest().GrowByTurns(nullptr, 8, length)) {
      EXPECT_LE(path.size(), runs);
    }
  }
}

TEST(Places, ATreeThatForksAtEachStepWastesLittle) {
  PlacePool pool;
  std::deque<Place> places;
  places.emplace_back(pool, nullptr, 1 << 20);
  for (size_t parent = 0; parent < 2000; ++parent) {
    for (int child = 0; child < 3; ++child) places.emplace_back(pool, &places[parent], 1 << 20);
  }
  EXPECT_LT(pool.size(), 2 * places.size());
}

// The youngest sequence gives way whenever the cache is full, as in the engine.
TEST(Places, MostPositionsStayInLongRunsInACacheThatIsAlwaysFull) {
  constexpr size_t kPositions = 30'000;
  std::mt19937_64 random = Seeded(3);
  PlacePool pool;
  std::list<PlacedSequence> sequences;
  size_t held = 0;
  size_t in_short_runs = 0;
  size_t ended = 0;
  while (ended < 10 * kPositions) {
    while (held + 2 * sequences.size() > kPositions) {
      held -= sequences.back().size();
      sequences.pop_back();
    }
    if (sequences.size() < 32) sequences.emplace_back();
    for (PlacedSequence& sequence : sequences) {
      ExtendSequence(sequence, pool, PlacesFor(kPositions));
    }
    held += sequences.size();
    std::erase_if(sequences, [&](const PlacedSequence& sequence) {
      if (sequence.size() < 1000 || random() % 1000 != 0) return false;
      for (const PlaceRun& run : sequence.back().Path()) {
        if (run.size() < 32) in_short_runs += run.size();
      }
      ended += sequence.size();
      held -= sequence.size();
      return true;
    });
  }
  EXPECT_EQ(pool.size(), PlacesFor(kPositions));
  EXPECT_LT(in_short_runs, ended / 20);
}

}  // namespace
}  // namespace decodelab
