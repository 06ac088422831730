#include "decodelab/model/tokenizer/bpe.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <queue>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/model/tokenizer/pieces.h"

namespace decodelab {
namespace {

// Most words are short enough to be merged without the heap.
template <class T>
using WordVector = boost::container::small_vector<T, 32>;

std::optional<Token> FindPiece(const PieceIds& ids, std::string_view piece) {
  const auto it = ids.find(piece);
  if (it == ids.end()) return std::nullopt;
  return it->second;
}

}  // namespace

Bpe::Bpe(const BpeDefinition& definition, bool byte_level)
    : byte_level_(byte_level), fuse_unk_(definition.fuse_unk) {
  const PieceIds& vocabulary = definition.vocabulary;
  for (const auto& [piece, id] : vocabulary) {
    if (id < 0 || id > kMaxTokenId) Refuse("the token id {} is out of range", id);
    if (std::cmp_greater_equal(id, built_.size())) built_.resize(id + 1);
    if (piece.empty() || FirstCharacter(piece).size() < piece.size()) continue;
    characters_.emplace(piece, id);
    built_[id] = true;
  }
  if (definition.ignore_merges) whole_words_ = vocabulary;
  if (!definition.unk_token.empty()) unk_token_ = FindPiece(vocabulary, definition.unk_token);
  for (int byte = 0; definition.byte_fallback && byte < 256; ++byte) {
    fallback_tokens_[byte] = FindPiece(vocabulary, fmt::format("<0x{:02X}>", byte));
  }
  AddMerges(definition);
}

void Bpe::AddMerges(const BpeDefinition& definition) {
  const auto id_of = [&](const std::string& piece) {
    const std::optional<Token> id = FindPiece(definition.vocabulary, piece);
    if (!id) Refuse("a merge needs '{:.100}', which is not in the vocabulary", piece);
    return *id;
  };
  merges_.reserve(definition.merges.size());
  pairs_.reserve(definition.merges.size());
  for (const auto& [left, right] : definition.merges) {
    const std::array pair{id_of(left), id_of(right)};
    const Merge merge{.rank = static_cast<uint32_t>(pairs_.size()), .result = id_of(left + right)};
    // A merge that is listed twice takes its later rank, as in the tokenizers library.
    merges_.insert_or_assign(std::pair(pair[0], pair[1]), merge);
    pairs_.push_back(pair);
    built_[merge.result] = true;
  }
}

bool Bpe::Builds(Token token) const { return std::cmp_less(token, built_.size()) && built_[token]; }

void Bpe::Encode(std::string_view word, std::vector<Token>& tokens) const {
  if (const std::optional<Token> whole = FindPiece(whole_words_, word)) {
    tokens.push_back(*whole);
    return;
  }
  const size_t first = tokens.size();
  AppendCharacters(word, tokens);
  MergeFrom(first, tokens);
}

void Bpe::AppendCharacters(std::string_view word, std::vector<Token>& tokens) const {
  // As in the tokenizers library, unk_token is held back while fallback bytes are written.
  bool holds_unk = false;
  while (!word.empty()) {
    const std::string_view character = FirstCharacter(word);
    word.remove_prefix(character.size());
    if (const std::optional<Token> token = FindPiece(characters_, character)) {
      if (holds_unk) tokens.push_back(*unk_token_);
      holds_unk = false;
      tokens.push_back(*token);
    } else if (!AppendFallback(character, tokens)) {
      if (!unk_token_) RefuseCharacter(character);
      if (holds_unk && !fuse_unk_) tokens.push_back(*unk_token_);
      holds_unk = true;
    }
  }
  if (holds_unk) tokens.push_back(*unk_token_);
}

bool Bpe::AppendFallback(std::string_view character, std::vector<Token>& tokens) const {
  const auto has_token = [&](uint8_t byte) { return fallback_tokens_[byte].has_value(); };
  if (!std::ranges::all_of(character, has_token)) return false;
  for (const uint8_t byte : character) tokens.push_back(*fallback_tokens_[byte]);
  return true;
}

void Bpe::RefuseCharacter(std::string_view character) const {
  std::string bytes(character);
  if (byte_level_) bytes = SpelledBytes(character).value_or(bytes);
  const std::string what = bytes.size() == 1
                               ? fmt::format("byte 0x{:02X}", static_cast<uint8_t>(bytes[0]))
                               : fmt::format("'{}'", Printable(bytes));
  Refuse("the tokenizer has no token for {}; remove that character from the text", what);
}

// Keeps merging the adjacent pair of the lowest rank, the leftmost first, in the tokens from
// `first` on. The symbols are a linked list and the possible merges a heap, so the time for n
// symbols grows as n log n.
void Bpe::MergeFrom(size_t first, std::vector<Token>& tokens) const {
  constexpr Token kMergedAway = -1;
  struct Symbol {
    Token token;
    int previous;
    int next;
  };
  const int size = static_cast<int>(tokens.size() - first);
  WordVector<Symbol> symbols(size);
  for (int i = 0; i < size; ++i) symbols[i] = {tokens[first + i], i - 1, i + 1};
  const auto merge_at = [&](int i) -> const Merge* {
    if (i < 0 || symbols[i].next == size) return nullptr;
    const auto it = merges_.find(std::pair(symbols[i].token, symbols[symbols[i].next].token));
    return it == merges_.end() ? nullptr : &it->second;
  };
  using RankAndPosition = std::pair<uint32_t, int>;
  std::priority_queue<RankAndPosition, WordVector<RankAndPosition>, std::greater<>> queue;
  const auto enqueue = [&](int i) {
    if (const Merge* merge = merge_at(i)) queue.emplace(merge->rank, i);
  };
  for (int i = 0; i < size; ++i) enqueue(i);

  while (!queue.empty()) {
    const auto [rank, i] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(i);
    // The entry is stale if either symbol has been merged with another since it was queued.
    if (merge == nullptr || merge->rank != rank) continue;
    Symbol& right = symbols[symbols[i].next];
    symbols[i].token = merge->result;
    symbols[i].next = right.next;
    right.token = kMergedAway;
    if (right.next < size) symbols[right.next].previous = i;
    enqueue(symbols[i].previous);
    enqueue(i);
  }
  tokens.resize(first);
  for (int i = 0; i < size; i = symbols[i].next) tokens.push_back(symbols[i].token);
}

}  // namespace decodelab
