#include "decodelab/model/tokenizer/tokenizer.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/model/tokenizer/tokenizer_hash.h"

namespace decodelab {
namespace {

// The piece of each id. If several share an id, it is the last of them in the order of bytes.
std::vector<std::string_view> PiecesById(const PieceIds& vocabulary) {
  std::vector<std::string_view> pieces;
  for (const auto& [piece, id] : vocabulary) {
    if (std::cmp_greater_equal(id, pieces.size())) pieces.resize(id + 1);
    pieces[id] = std::max<std::string_view>(pieces[id], piece);
  }
  return pieces;
}

}  // namespace

Tokenizer::Tokenizer(TokenizerDefinition definition)
    : normalizer_(definition.normalizer),
      pre_tokenizer_(definition.pre_tokenizer),
      bpe_(definition.bpe, IsByteLevel(pre_tokenizer_)),
      start_tokens_(definition.start_tokens),
      bos_token_(definition.bos_token),
      eos_token_(definition.eos_token),
      strips_first_space_(definition.decoder.strips_first_space) {
  for (const std::string_view piece : PiecesById(definition.bpe.vocabulary)) {
    pieces_.push_back(PieceBytes(definition.decoder, piece));
  }
  // The hash takes the added tokens in this order.
  std::erase_if(definition.added, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::sort(definition.added, std::greater(),
                    [](const AddedToken& token) { return std::tie(token.text, token.id); });
  for (const AddedToken& token : definition.added) Add(token, definition.decoder);

  for (const Token token : start_tokens_) {
    if (token < 0 || std::cmp_greater_equal(token, pieces_.size())) {
      Refuse("the start token {} is not in the vocabulary; save the tokenizer again", token);
    }
  }
  hash_ = HashTokenizer(definition, bpe_, pieces_);
}

bool Tokenizer::IsMarker(Token token) const {
  return added_.contains(token) && !Trim(pieces_[token]).empty();
}

void Tokenizer::Add(AddedToken token, const PieceDecoder& decoder) {
  if (token.id < 0 || token.id > kMaxTokenId) Refuse("the token id {} is out of range", token.id);
  added_.insert(token.id);
  if (token.normalized) {
    token.text = NormalizeText(normalizer_, token.text, StretchStart::kText);
    normalized_tokens_.Insert(token);
  } else {
    raw_tokens_.Insert(token);
  }
  if (std::cmp_greater_equal(token.id, pieces_.size())) pieces_.resize(token.id + 1);
  // An added token is plain text, and not spelled in the alphabet of bytes. The exception is one
  // such as "é", which is also a piece that other words are built from.
  std::string bytes = PieceBytes(decoder, token.text);
  const bool ordinary = bpe_.Builds(token.id) && bytes == pieces_[token.id];
  pieces_[token.id] = decoder.byte_level && !ordinary ? token.text : std::move(bytes);
}

std::vector<Token> Tokenizer::Encode(std::string_view text, TextKind kind) const {
  std::vector<Token> tokens;
  const WordSink on_word = [&](std::string_view word) { bpe_.Encode(word, tokens); };
  const auto on_normalized = [&](std::string_view stretch, StretchStart start) {
    ForEachWord(pre_tokenizer_, stretch, start, on_word);
  };
  const auto on_raw = [&](std::string_view stretch, StretchStart start) {
    const std::string normalized = NormalizeText(normalizer_, stretch, start);
    normalized_tokens_.Cut(normalized, start, tokens, on_normalized);
  };
  const bool joined = kind == TextKind::kContinuation;
  raw_tokens_.Cut(text, joined ? StretchStart::kJoined : StretchStart::kText, tokens, on_raw);

  if (kind == TextKind::kPrompt) {
    // The text may have written the start tokens itself, or the first few of them.
    const auto [missing, place] = std::ranges::mismatch(start_tokens_, tokens);
    tokens.insert(place, missing, start_tokens_.end());
  }
  return tokens;
}

std::string Tokenizer::Decode(std::span<const Token> tokens, TextKind kind) const {
  const size_t ids = std::max(pieces_.size(), rows_);
  std::string bytes;
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, ids)) {
      Refuse("{} is not a token; ids run from 0 to {}", token, ids - 1);
    }
    if (std::cmp_less(token, pieces_.size())) bytes += pieces_[token];
  }
  if (strips_first_space_ && kind != TextKind::kContinuation && bytes.starts_with(' ')) {
    bytes.erase(0, 1);
  }
  return bytes;
}

}  // namespace decodelab
