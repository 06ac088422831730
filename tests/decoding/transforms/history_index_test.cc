#include "decodelab/decoding/engine/history_pool.h"
#include "support.h"

#include <deque>

namespace decodelab {
namespace {

// By token, the longest end of `tokens` that it has followed, found by trying every place.
std::map<Token, size_t> PlainRepeats(std::span<const Token> tokens, size_t shortest) {
  std::map<Token, size_t> longest;
  for (size_t place = 0; place < tokens.size(); ++place) {
    size_t length = 0;
    while (length < place && tokens[place - 1 - length] == tokens[tokens.size() - 1 - length]) {
      ++length;
    }
    if (length >= shortest) longest[tokens[place]] = std::max(longest[tokens[place]], length);
  }
  return longest;
}

void ExpectIndexOf(const HistoryIndex& index, std::span<const Token> tokens, size_t prompt_length,
                   size_t shortest) {
  ASSERT_THAT(index.tokens(), testing::ElementsAreArray(tokens));
  EXPECT_EQ(index.counts().size(), std::set(tokens.begin(), tokens.end()).size());
  for (const auto& [token, all, generated] : index.counts()) {
    EXPECT_EQ(all, std::ranges::count(tokens, token));
    EXPECT_EQ(generated,
              std::ranges::count(tokens.subspan(std::min(prompt_length, tokens.size())), token));
  }
  std::map<Token, size_t> longest;
  index.Repeats().ForEachRepeat(
      shortest, [&](size_t length, Token token) { longest.try_emplace(token, length); });
  ASSERT_EQ(longest, PlainRepeats(tokens, shortest));
}

TEST(HistoryIndex, StaysRightAsTokensComeAndGo) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::mt19937_64 random = Seeded(seed);
    HistoryIndex index;
    index.SetPromptLength(seed % 7);
    std::vector<Token> tokens;
    for (int step = 0; step < 300; ++step) {
      if (random() % 10 == 0) {
        tokens.resize(tokens.size() - random() % (std::min<size_t>(tokens.size(), 12) + 1));
      }
      index.Truncate(tokens.size());
      index.Append(tokens.emplace_back(random() % (1 + seed % 5)));
      if (random() % 3 > 0) ExpectIndexOf(index, tokens, seed % 7, random() % 4);
    }
  }
}

TEST(HistoryIndex, IsNotUsedForAHistoryThatWasEdited) {
  HistoryIndex index;
  for (const Token token : {1, 2, 1, 3}) index.Append(token);
  History history{.tokens = index.tokens(), .end_tokens = {}, .index = &index};
  EXPECT_EQ(HistoryIndex::Of(history).get(), &index);
  history.tokens = history.tokens.last(2);
  ExpectIndexOf(*HistoryIndex::Of(history), history.tokens, 0, 0);
}

TEST(HistoryPool, GivesEachNodeItsOwnHistoryInAnyRoom) {
  for (const size_t room : {0, 200, 100'000}) {
    std::mt19937_64 random = Seeded(room);
    std::deque<Node> nodes;
    std::vector<Node*> branches{&nodes.emplace_back(nullptr, 0), &nodes.emplace_back(nullptr, 1)};
    branches.resize(5, branches[0]);
    HistoryPool pool(room);
    for (int step = 0; step < 150; ++step) {
      pool.StartStep();
      if (random() % 20 == 0) branches[random() % 5] = &nodes[random() % nodes.size()];
      for (Node*& branch : branches) {
        branch = &nodes.emplace_back(branch, random() % 3);
        const size_t prompt_length = 1 + branch->Tokens()[0];
        auto entry = pool.Take(*branch, prompt_length);
        ExpectIndexOf(entry->index, branch->Tokens(), prompt_length, 2);
        pool.Give(std::move(entry));
      }
    }
  }
}

TEST(HistoryPool, KeepsOneHistoryForEachLongBranch) {
  std::deque<Node> nodes;
  std::vector<Node*> branches(4, &nodes.emplace_back(nullptr, 0));
  std::vector<std::set<const HistoryPool::Entry*>> used(branches.size());
  HistoryPool pool(100'000);
  for (int step = 0; step < 200; ++step) {
    pool.StartStep();
    for (size_t b = 0; b < branches.size(); ++b) {
      branches[b] = &nodes.emplace_back(branches[b], static_cast<Token>(b));
      auto entry = pool.Take(*branches[b], 1);
      if (step > 40) used[b].insert(entry.get());
      pool.Give(std::move(entry));
    }
  }
  EXPECT_THAT(used, testing::Each(testing::SizeIs(1)));
  EXPECT_EQ(std::set(used.begin(), used.end()).size(), branches.size());
}

}  // namespace
}  // namespace decodelab
