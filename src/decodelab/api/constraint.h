// How a constraint is written: a state for each prefix, which says what may follow it.
// Implemented in decoding/constraints/token_mask.cc and decoding/constraints/vocabulary.cc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/api/settings.h"

namespace decodelab {

// A set of tokens, as one bit for each token of the vocabulary. It starts empty.
class TokenMask {
 public:
  explicit TokenMask(size_t vocabulary) : size_(vocabulary), words_((vocabulary + 63) / 64) {}

  [[nodiscard]] size_t size() const { return size_; }  // Of the vocabulary.
  [[nodiscard]] bool Has(Token token) const { return (words_[token / 64] & Bit(token)) != 0; }
  void Add(Token token) { words_[token / 64] |= Bit(token); }
  void Remove(Token token) { words_[token / 64] &= ~Bit(token); }
  [[nodiscard]] std::vector<Token> Tokens() const;
  // Token t is bit t % 64 of word t / 64.
  [[nodiscard]] std::span<const uint64_t> words() const { return words_; }

  // Each throws a UserError if the sizes differ.
  TokenMask& operator&=(const TokenMask& other);
  TokenMask& operator|=(const TokenMask& other);
  TokenMask& operator-=(const TokenMask& other);

 private:
  static uint64_t Bit(Token token) { return uint64_t{1} << (token % 64); }

  size_t size_;
  std::vector<uint64_t> words_;
};

// The bytes that each of a model's tokens adds to a text. They may be part of a character.
class Vocabulary {
 public:
  // A model may have more tokens than its tokenizer has pieces. Those have no bytes.
  Vocabulary(std::span<const std::string> pieces, size_t size);

  [[nodiscard]] size_t size() const { return pieces_.size(); }
  [[nodiscard]] std::string_view Bytes(Token token) const { return pieces_[token]; }
  [[nodiscard]] size_t longest() const { return longest_; }  // The most bytes in a token.

  // Feeds every token to an automaton, and each start that tokens share only once. step(state,
  // byte) gives the next state, or std::nullopt to give up on all tokens that go on so. Each token
  // that gets through is passed to found(token, state).
  template <class State, class Step, class Found>
  void Walk(const State& start, Step step, Found found) const {
    std::call_once(trie_built_, [this] { BuildTrie(); });
    std::vector<State> path(longest_ + 1, start);  // The state after each count of bytes.
    for (size_t at = 0; at < trie_.size();) {
      const TrieNode& node = trie_[at];
      if (node.depth > 0) {
        const std::optional<State> next = step(path[node.depth - 1], node.byte);
        if (!next) {
          at = node.after_subtree;
          continue;
        }
        path[node.depth] = *next;
      }
      for (uint32_t i = node.first_token; i < node.end_token; ++i) {
        found(sorted_[i], path[node.depth]);
      }
      ++at;
    }
  }

 private:
  struct TrieNode {
    uint8_t byte = 0;
    uint32_t depth = 0;
    uint32_t first_token = 0;  // The tokens that end here, as a range of `sorted_`.
    uint32_t end_token = 0;
    uint32_t after_subtree = 0;
  };
  void BuildTrie() const;

  std::vector<std::string> pieces_;
  size_t longest_ = 0;
  mutable std::once_flag trie_built_;
  mutable std::vector<Token> sorted_;   // By their bytes.
  mutable std::vector<TrieNode> trie_;  // In preorder.
};

// What a constraint knows about the text of one prefix. It never changes, and is used from several
// threads. The engine deals with every way in which a sequence ends: it allows an end token only
// where the state accepts, and a token that completes a stop string or reaches max_new_tokens only
// if the state after it does. It allows no other token that has no bytes.
class ConstraintState {
 public:
  using Pointer = std::shared_ptr<const ConstraintState>;

  virtual ~ConstraintState() = default;

  // Whether the text so far is allowed as a whole text.
  [[nodiscard]] virtual bool accepts() const = 0;
  // The tokens after which the text can still grow into an allowed one. Cache the mask if it is
  // costly. Vocabulary::Walk runs an automaton over all tokens at once.
  [[nodiscard]] virtual TokenMask Allowed() const = 0;
  // The state after one more token, or null if that token is not allowed.
  [[nodiscard]] virtual Pointer After(Token token) const = 0;

  // Those of `among`, all of which are allowed, after which the state accepts. Override it if there
  // is a quicker way than to try each.
  [[nodiscard]] virtual TokenMask Completing(const TokenMask& among) const;
  // As Allowed, but it may leave out a token with which no allowed text ends within `room` tokens,
  // that one included. It saves the exact searches work, and changes no distribution.
  [[nodiscard]] virtual TokenMask AllowedWithin(size_t /*room*/) const { return Allowed(); }
  // As Allowed, but only tokens with which an allowed text is sure to end within `room` tokens. It
  // may leave out others that could too. Needs Constraint::ends_in_time.
  [[nodiscard]] virtual TokenMask EndingWithin(size_t room) const { return AllowedWithin(room); }
  // Called on the first state, before decoding. It throws a UserError if the constraint cannot be
  // met with these settings, and returns any warnings.
  [[nodiscard]] virtual Strings Check(const Settings& /*cell*/) const { return {}; }
};

// All that a constraint's first state may depend on. Sets for which it is equal share that state.
struct ConstraintContext {
  Settings settings;                          // The constraint's own.
  std::map<std::string, std::string> fields;  // Those of the prompt's record that it asked for.
  std::shared_ptr<const Vocabulary> vocabulary;
};

// Says which texts are allowed. It is off while all its settings have their defaults. If several
// constraints are on, a text must satisfy each.
struct Constraint {
  std::vector<Setting> settings;
  // The state of the empty text. It throws a UserError for settings that make no sense. Several
  // threads may call it at once.
  std::function<ConstraintState::Pointer(const ConstraintContext&)> start{};
  // The names of the fields of a prompt's record that it reads with these settings.
  std::function<Strings(const Settings&)> fields{};
  std::string fingerprint{};  // As Strategy::fingerprint.
  // Whether only the first setting switches it on. The others are then its parameters.
  bool first_is_switch = false;
  // Whether a strategy that goes step by step masks by EndingWithin, so that no text runs out of
  // tokens. Its samples then say nothing about the target's mass.
  bool ends_in_time = false;
};

}  // namespace decodelab
