// Byte-pair encoding: turns one word into tokens.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "decodelab/api/sample.h"

namespace decodelab {

// Lets a map with strings for keys be searched with a view.
struct PieceHash : std::hash<std::string_view> {
  using is_transparent = void;
};

// A piece is a token as the files spell it, such as "Ġthe", "▁the" or "<0x0A>".
using PieceIds = boost::unordered_flat_map<std::string, Token, PieceHash, std::equal_to<>>;

constexpr Token kMaxTokenId = 1 << 22;

struct BpeDefinition {
  PieceIds vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  // In order of priority.
  bool ignore_merges = false;  // A word that is a piece is taken whole.
  bool byte_fallback = false;  // A character that is not a piece becomes pieces such as <0xE2>.
  std::string unk_token;       // Failing that, it becomes this piece.
  bool fuse_unk = false;       // One unk_token stands for a whole run of such characters.
};

class Bpe {
 public:
  // With `byte_level`, words come as SpellBytes spells them.
  Bpe(const BpeDefinition& definition, bool byte_level);

  // Appends to `tokens`. It refuses a character that no token can stand for.
  void Encode(std::string_view word, std::vector<Token>& tokens) const;

  // Whether the token is one character or the result of a merge.
  [[nodiscard]] bool Builds(Token token) const;
  // The two tokens of each merge, in the order of the definition.
  [[nodiscard]] const std::vector<std::array<Token, 2>>& pairs() const { return pairs_; }
  [[nodiscard]] bool repeats_a_merge() const { return merges_.size() < pairs_.size(); }

 private:
  struct Merge {
    uint32_t rank;
    Token result;
  };
  void AddMerges(const BpeDefinition& definition);
  void AppendCharacters(std::string_view word, std::vector<Token>& tokens) const;
  [[nodiscard]] bool AppendFallback(std::string_view character, std::vector<Token>& tokens) const;
  [[noreturn]] void RefuseCharacter(std::string_view character) const;
  void MergeFrom(size_t first, std::vector<Token>& tokens) const;

  bool byte_level_;
  bool fuse_unk_;
  std::optional<Token> unk_token_;
  std::array<std::optional<Token>, 256> fallback_tokens_;
  PieceIds characters_;
  PieceIds whole_words_;  // Empty without ignore_merges.
  boost::unordered_flat_map<std::pair<Token, Token>, Merge> merges_;
  std::vector<std::array<Token, 2>> pairs_;
  std::vector<bool> built_;
};

}  // namespace decodelab
