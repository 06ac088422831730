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

// Printable bytes stand for themselves; the others take the code points from 256 up, in order.
std::string PieceBytes(const std::string& piece) {
  static const auto kByteOf = [] {
    std::array<int, 324> table{};
    table.fill(-1);
    for (int byte = 0, spare = 256; byte < 256; ++byte) {
      const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      table[printable ? byte : spare++] = byte;
    }
    return table;
  }();
  std::string bytes;
  for (std::string_view rest = piece; !rest.empty();) {
    const char32_t code = PopCodePoint(rest);
    if (code >= kByteOf.size() || kByteOf[code] < 0) return piece;  // An added token.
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
  std::ranges::sort(added_, std::greater());  // Of two that start alike, the longer is first.
  for (const auto& [text, id] : added_) define(id, text);

  Hasher hasher;
  for (const std::string& piece : pieces_) hasher.Field(piece);
  for (const auto& [text, id] : added_) hasher.Number(id);
  merges_.reserve(definition.merges.size());
  for (const auto& [left, right] : definition.merges) {
    const auto id = [&](const std::string& piece) {
      const auto it = ids.find(piece);
      if (it == ids.end()) Refuse("a merge needs '{}', which is not in the vocabulary", piece);
      return it->second;
    };
    const std::array pair{id(left), id(right)};
    merges_.emplace(std::pair(pair[0], pair[1]),
                    Merge{static_cast<uint32_t>(merges_.size()), id(left + right)});
    hasher.Field(pair);
  }
  hash_ = hasher.Hex();
}

std::vector<Token> Tokenizer::Encode(std::string_view text) const {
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
    start = at += added->first.size();
  }
  EncodePlain(text.substr(start), tokens);
  return tokens;
}

void Tokenizer::EncodePlain(std::string_view text, std::vector<Token>& tokens) const {
  while (!text.empty()) {
    const std::string_view valid = text.substr(0, ValidUtf8Length(text));
    for (size_t at = 0; at < valid.size();) {
      const size_t end = words_.MatchEnd(valid, at).value_or(valid.size());
      EncodeWord(valid.substr(at, end - at), tokens);
      at = end;
    }
    if (valid.empty()) EncodeWord(text.substr(0, 1), tokens);  // A stray byte is a word by itself.
    text.remove_prefix(std::max<size_t>(valid.size(), 1));
  }
}

// A linked list of symbols and a heap of possible merges keep a long word at n log n.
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
  using Offer = std::pair<uint32_t, int>;  // (rank, position)
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](int i) {
    if (const Merge* merge = merge_at(i)) offers.emplace(merge->rank, i);
  };
  for (int i = 0; i < size; ++i) offer(i);

  while (!offers.empty()) {
    const auto [rank, i] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // A neighbour changed since.
    Symbol& right = symbols[symbols[i].next];
    symbols[i].token = merge->result;
    symbols[i].next = right.next;
    right.token = kNoToken;
    if (right.next < size) symbols[right.next].previous = i;
    offer(symbols[i].previous);
    offer(i);
  }
  for (int i = 0; i < size; i = symbols[i].next) tokens.push_back(symbols[i].token);
}

std::string Tokenizer::Decode(std::span<const Token> tokens) const {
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
