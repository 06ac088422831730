// Finds where the end of a text has occurred before, while the text grows and shrinks.
//
// It is the automaton of Blumer et al. 1985, which takes constant time for each token on average.
// A state stands for the substrings that end at the same places, and its edges for the tokens that
// follow those places. Its link leads to the state of the next shorter suffixes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <unordered_map>

#include "decodelab/api/sample.h"

namespace decodelab {

class SuffixAutomaton {
 public:
  SuffixAutomaton() = default;
  SuffixAutomaton(const SuffixAutomaton&) = delete;
  SuffixAutomaton& operator=(const SuffixAutomaton&) = delete;

  [[nodiscard]] size_t size() const { return marks_.size(); }
  void Append(Token token);
  // Undoes the tokens after the first `size`.
  void Truncate(size_t size);

  // Calls visit(length, token) for each token that has followed the text's last `length` tokens,
  // where that is at least `shortest`. The longest come first. A token's first call has its
  // longest.
  template <class F>
  void ForEachRepeat(size_t shortest, F visit) const {
    for (int32_t at = states_[last_].link; at != kNone; at = states_[at].link) {
      const auto length = static_cast<size_t>(states_[at].length);
      if (length < shortest) return;
      for (int32_t edge = states_[at].first_edge; edge != kNone; edge = edges_[edge].next) {
        visit(length, edges_[edge].token);
      }
    }
  }

 private:
  static constexpr int32_t kNone = -1;
  static constexpr int32_t kRoot = 0;

  struct State {
    int32_t length;  // Of its longest substring.
    int32_t link;
    int32_t first_edge = kNone;
  };
  struct Edge {
    int32_t from;
    Token token;
    int32_t to;
    int32_t next;  // From the same state.
  };
  struct Change {
    int32_t* place;
    int32_t before;
  };
  // How things stood before a token.
  struct Mark {
    uint32_t states;
    uint32_t edges;
    uint32_t changes;
    int32_t last;
  };

  static uint64_t KeyOf(int32_t from, Token token) {
    return static_cast<uint64_t>(from) << 32 | static_cast<uint32_t>(token);
  }

  int32_t AddState(int32_t length, int32_t link);
  void AddEdge(int32_t from, Token token, int32_t to);
  Edge* FindEdge(int32_t from, Token token);
  // Splits off the substrings of `state` that are no longer than those that `from` leads to by
  // `token`.
  int32_t Split(int32_t state, int32_t from, Token token);
  void Set(int32_t& place, int32_t value);

  // In a deque, an element stays where it is, so a Change can point to it.
  std::deque<State> states_{{0, kNone}};
  std::deque<Edge> edges_;
  std::unordered_map<uint64_t, int32_t> edge_index_;
  std::deque<Change> changes_;
  std::deque<Mark> marks_;
  int32_t last_ = kRoot;  // The state of the whole text.
};

}  // namespace decodelab
