#include "decodelab/tokenizer/tokenizer.h"

#include <algorithm>
#include <array>
#include <queue>
#include <tuple>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr Token kMaxToken = 1 << 22;
constexpr Token kNoToken = -1;

// White space is spelled out because PCRE2's \s also takes U+180E, which Unicode no longer does.
constexpr const char* kWordPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

// GPT-2's files spell each byte as one printable character. The 188 printable bytes of Latin-1
// stand for themselves, and the other 68 take the code points from 256 up, in order. This gives the
// byte of each code point, or -1.
constexpr std::array<int, 256 + 68> BytesOfCodePoints() {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  int next_substitute = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    if (printable) {
      bytes[byte] = byte;
    } else {
      bytes[next_substitute] = byte;
      ++next_substitute;
    }
  }
  return bytes;
}

// The bytes that a piece of the vocabulary spells. A piece with a character from outside that
// alphabet is an added token, which is plain text already.
std::string PieceBytes(const std::string& piece) {
  static constexpr auto kByteOf = BytesOfCodePoints();
  std::string bytes;
  for (std::string_view rest = piece; !rest.empty();) {
    const char32_t code = PopCodePoint(rest);
    if (code >= kByteOf.size() || kByteOf[code] < 0) return piece;
    bytes += static_cast<char>(kByteOf[code]);
  }
  return bytes;
}

}  // namespace

Tokenizer::Tokenizer(const BpeDefinition& definition)
    : words_(kWordPattern, "tokenizer"), byte_tokens_(256, kNoToken), added_(definition.added) {
  const auto define = [&](Token id, std::string bytes) {
    if (id < 0 || id > kMaxToken) Refuse("the token id {} is out of range", id);
    if (std::cmp_greater_equal(id, pieces_.size())) pieces_.resize(id + 1);
    pieces_[id] = std::move(bytes);
  };
  boost::unordered_flat_map<std::string_view, Token> ids(definition.pieces.size());
  for (const auto& [piece, id] : definition.pieces) {
    ids.emplace(piece, id);
    define(id, PieceBytes(piece));
    if (pieces_[id].size() == 1) byte_tokens_[static_cast<uint8_t>(pieces_[id][0])] = id;
  }
  std::erase_if(added_, [](const auto& added) { return added.first.empty(); });
  // Encode takes the first that matches. In descending order, a text comes before its prefixes.
  std::ranges::sort(added_, std::greater());
  for (const auto& [text, id] : added_) define(id, text);

  Hasher hasher;
  for (const std::string& piece : pieces_) hasher.Field(piece);
  for (const auto& [text, id] : added_) hasher.Number(id);
  merges_.reserve(definition.merges.size());
  const auto id_of = [&](const std::string& piece) {
    const auto it = ids.find(piece);
    if (it == ids.end()) Refuse("a merge needs '{}', which is not in the vocabulary", piece);
    return it->second;
  };
  for (const auto& [left, right] : definition.merges) {
    const std::array pair{id_of(left), id_of(right)};
    const Merge merge{.rank = static_cast<uint32_t>(merges_.size()), .result = id_of(left + right)};
    merges_.emplace(std::pair(pair[0], pair[1]), merge);
    hasher.Field(pair);
  }
  hash_ = hasher.Hex();
}

std::vector<Token> Tokenizer::Encode(std::string_view text, TextKind /*kind*/) const {
  std::vector<Token> tokens;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const auto added = std::ranges::find_if(added_, [&](const auto& candidate) {
      return text[at] == candidate.first[0] && text.substr(at).starts_with(candidate.first);
    });
    if (added == added_.end()) {
      ++at;
      continue;
    }
    EncodePlain(text.substr(start, at - start), tokens);
    tokens.push_back(added->second);
    at += added->first.size();
    start = at;
  }
  EncodePlain(text.substr(start), tokens);
  return tokens;
}

// Encodes text that holds no added token, one word at a time.
void Tokenizer::EncodePlain(std::string_view text, std::vector<Token>& tokens) const {
  while (!text.empty()) {
    const std::string_view valid = text.substr(0, ValidUtf8Length(text));
    if (valid.empty()) {  // A byte that is not UTF-8 is a word by itself.
      EncodeWord(text.substr(0, 1), tokens);
      text.remove_prefix(1);
      continue;
    }
    for (size_t at = 0; at < valid.size();) {
      const size_t end = words_.MatchEnd(valid, at).value_or(valid.size());
      EncodeWord(valid.substr(at, end - at), tokens);
      at = end;
    }
    text.remove_prefix(valid.size());
  }
}

// Starts from the word's bytes, and keeps merging the adjacent pair of the lowest rank, the
// leftmost first. The symbols are a linked list and the possible merges a heap, so n bytes take n
// log n time.
void Tokenizer::EncodeWord(std::string_view word, std::vector<Token>& tokens) const {
  struct Symbol {
    Token token;
    int previous;
    int next;
  };
  const int size = static_cast<int>(word.size());
  std::vector<Symbol> symbols(size);
  for (int i = 0; i < size; ++i) {
    const auto byte = static_cast<uint8_t>(word[i]);
    if (byte_tokens_[byte] == kNoToken) Refuse("the tokenizer has no token for byte {}", byte);
    symbols[i] = {byte_tokens_[byte], i - 1, i + 1};
  }
  const auto merge_at = [&](int i) -> const Merge* {
    if (i < 0 || symbols[i].next == size) return nullptr;
    const auto it = merges_.find(std::pair(symbols[i].token, symbols[symbols[i].next].token));
    return it == merges_.end() ? nullptr : &it->second;
  };
  using RankAndPosition = std::pair<uint32_t, int>;
  std::priority_queue<RankAndPosition, std::vector<RankAndPosition>, std::greater<>> queue;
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
    right.token = kNoToken;
    if (right.next < size) symbols[right.next].previous = i;
    enqueue(symbols[i].previous);
    enqueue(i);
  }
  for (int i = 0; i < size; i = symbols[i].next) tokens.push_back(symbols[i].token);
}

std::string Tokenizer::Decode(std::span<const Token> tokens, TextKind /*kind*/) const {
  std::string bytes;
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, pieces_.size())) {
      Refuse("{} is not a token; ids run from 0 to {}", token, std::ssize(pieces_) - 1);
    }
    bytes += pieces_[token];
  }
  return bytes;
}

}  // namespace decodelab
