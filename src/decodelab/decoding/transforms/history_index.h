// What the penalties need to know of a history, kept up to date as tokens come and go.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "decodelab/api/registry.h"
#include "decodelab/decoding/transforms/suffix_automaton.h"

namespace decodelab {

// The most that an index takes for each of its tokens.
constexpr int64_t kHistoryBytesPerToken = 384;

// One thread uses it at a time.
class HistoryIndex {
 public:
  struct TokenCount {
    Token token;
    int32_t all = 0;
    int32_t generated = 0;
  };

  // The index that `history` has, or else a new one, as for a history that a user has made or
  // edited.
  static std::shared_ptr<const HistoryIndex> Of(const History& history);

  // A change truncates it to the shorter of the two prompts.
  void SetPromptLength(size_t prompt_length);
  void Append(Token token);
  void Truncate(size_t size);

  [[nodiscard]] std::span<const Token> tokens() const { return tokens_; }
  // One for each distinct token.
  [[nodiscard]] std::span<const TokenCount> counts() const { return counts_; }
  // It is built only as far as it is asked for.
  [[nodiscard]] const SuffixAutomaton& Repeats() const;

 private:
  size_t prompt_length_ = 0;
  std::vector<Token> tokens_;
  std::vector<TokenCount> counts_;  // In the order of their first occurrences.
  std::unordered_map<Token, size_t> count_index_;
  mutable std::unique_ptr<SuffixAutomaton> repeats_;
};

}  // namespace decodelab
