#include "decodelab/model/tokenizer/tokenizer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"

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

// One line for each setting that can change a token or a decoded text. Stored results are found by
// these lines, so their wording never changes.
using SettingLines = std::vector<std::string>;

struct StepLine {
  std::string operator()(const SplitStep& step) const {
    return fmt::format("split {:d} {:d} {}", fmt::underlying(step.behavior), step.invert,
                       step.source);
  }
  std::string operator()(const PrefixSpaceStep& /*step*/) const { return "prefix space"; }
  std::string operator()(const SpellBytesStep& /*step*/) const { return "spell bytes"; }
  std::string operator()(const MetaspaceStep& step) const {
    return fmt::format("metaspace {:d} {}", fmt::underlying(step.prepend), step.replacement);
  }
};

SettingLines PreTokenizerLines(std::span<const PreTokenizerStep> steps) {
  SettingLines lines;
  for (const PreTokenizerStep& step : steps) lines.push_back(std::visit(StepLine{}, step));
  return lines;
}

// Without a normalizer, an added token's `normalized` flag only says which tokens are sought first.
// It is left out of the hash where that order cannot change any text's tokens.
bool NormalizedFlagMatters(const TokenizerDefinition& definition) {
  if (!definition.normalizer.empty()) return true;
  AddedTokenTrie sought_first;
  for (const AddedToken& token : definition.added) {
    if (token.lstrip || token.rstrip || token.single_word) return true;
    if (!token.normalized) sought_first.Insert(token);
  }
  return std::ranges::any_of(definition.added, [&](const AddedToken& token) {
    return token.normalized && sought_first.CouldBreak(token.text);
  });
}

bool KnowsEveryCharacter(const TokenizerDefinition& definition) {
  if (!IsByteLevel(definition.pre_tokenizer)) return false;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string letter = SpellBytes(std::string(1, static_cast<char>(byte)));
    if (!definition.bpe.vocabulary.contains(letter)) return false;
  }
  return true;
}

void AddBpeLines(const TokenizerDefinition& definition, SettingLines& lines) {
  const BpeDefinition& bpe = definition.bpe;
  if (bpe.ignore_merges) lines.emplace_back("ignore merges");
  if (KnowsEveryCharacter(definition)) return;
  if (bpe.byte_fallback) lines.emplace_back("byte fallback");
  if (bpe.unk_token.empty() || !bpe.vocabulary.contains(bpe.unk_token)) return;
  lines.push_back(fmt::format("unknown {:d} {}", bpe.fuse_unk, bpe.unk_token));
}

SettingLines AllLines(const TokenizerDefinition& definition, const Bpe& bpe) {
  SettingLines lines = PreTokenizerLines(definition.pre_tokenizer);
  for (const NormalizerStep& step : definition.normalizer) {
    lines.push_back(fmt::format("normalize {:d} {} {}{}", fmt::underlying(step.kind),
                                step.literal.size(), step.literal, step.content));
  }
  if (NormalizedFlagMatters(definition)) {
    for (const AddedToken& token : definition.added) {
      lines.push_back(fmt::format("added {:d}{:d}{:d}{:d} {}", token.normalized, token.lstrip,
                                  token.rstrip, token.single_word, token.text));
    }
  }
  AddBpeLines(definition, lines);
  if (bpe.repeats_a_merge()) lines.emplace_back("a repeated merge takes its later rank");
  // A start token that only tokenizer_config.json asks for is left out. A plain prompt's tokens
  // show it anyway, and a chat never gets it, so the stored sets of chats still resume.
  if (!definition.start_tokens.empty() && !definition.start_is_beside_file) {
    lines.push_back(fmt::format("start {}", fmt::join(definition.start_tokens, " ")));
  }
  if (!definition.decoder.byte_level) {
    lines.push_back(fmt::format("strip {:d}", definition.decoder.strips_first_space));
  }
  return lines;
}

// Two pieces can have the same bytes, as "A" and "<0x41>" do, so their spelling counts too.
void HashSpellings(const TokenizerDefinition& definition, Hasher& hasher) {
  std::vector<std::pair<Token, std::string_view>> spellings;
  for (const auto& [piece, id] : definition.bpe.vocabulary) spellings.emplace_back(id, piece);
  std::ranges::sort(spellings);
  for (const AddedToken& token : definition.added) spellings.emplace_back(token.id, token.text);
  for (const auto& [id, spelling] : spellings) hasher.Number(id).Field(spelling);
}

// `pieces` holds the bytes of each token. The added tokens must be sorted already.
std::string HashTokenizer(const TokenizerDefinition& definition, const Bpe& bpe,
                          std::span<const std::string> pieces) {
  Hasher hasher;
  for (const std::string& piece : pieces) hasher.Field(piece);
  for (const AddedToken& token : definition.added) hasher.Number(token.id);
  for (const auto& pair : bpe.pairs()) hasher.Field(pair);

  // With GPT-2's settings the hash ends here, as the first release's did, so its results resume.
  const SettingLines lines = AllLines(definition, bpe);
  if (lines == PreTokenizerLines(ByteLevelSteps(false, true))) return hasher.Hex();

  hasher.Field("settings").Number(lines.size());
  for (const std::string& line : lines) hasher.Field(line);
  HashSpellings(definition, hasher);
  return hasher.Hex();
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

Tokenizer::Tokenizer(ForeignTokenizer foreign)
    : encode_foreign_(std::move(foreign.encode)),
      bpe_({}, /*byte_level=*/false),
      added_(foreign.added.begin(), foreign.added.end()),
      start_tokens_(std::move(foreign.start_tokens)),
      bos_token_(foreign.bos_token),
      eos_token_(foreign.eos_token),
      strips_first_space_(foreign.strips_first_space),
      pieces_(std::move(foreign.pieces)),
      hash_(std::move(foreign.hash)) {}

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

std::vector<Token> Tokenizer::EncodeByMerges(std::string_view text, bool is_continuation) const {
  std::vector<Token> tokens;
  const WordSink on_word = [&](std::string_view word) { bpe_.Encode(word, tokens); };
  const auto on_normalized = [&](std::string_view stretch, StretchStart start) {
    ForEachWord(pre_tokenizer_, stretch, start, on_word);
  };
  const auto on_raw = [&](std::string_view stretch, StretchStart start) {
    const std::string normalized = NormalizeText(normalizer_, stretch, start);
    normalized_tokens_.Cut(normalized, start, tokens, on_normalized);
  };
  raw_tokens_.Cut(text, is_continuation ? StretchStart::kJoined : StretchStart::kText, tokens,
                  on_raw);
  return tokens;
}

std::vector<Token> Tokenizer::Encode(std::string_view text, TextKind kind) const {
  const bool is_continuation = kind == TextKind::kContinuation;
  std::vector<Token> tokens = encode_foreign_ ? encode_foreign_(text, is_continuation)
                                              : EncodeByMerges(text, is_continuation);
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
