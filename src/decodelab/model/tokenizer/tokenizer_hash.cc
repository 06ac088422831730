#include "decodelab/model/tokenizer/tokenizer_hash.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/model/tokenizer/byte_alphabet.h"

namespace decodelab {
namespace {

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

// Without a normalizer, the flag only says which tokens are sought first. That seldom matters.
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
  // A start token beside the file reaches a set's key through the prompt's tokens. Chats do not get
  // it, so leaving it out here lets their stored sets resume.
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

}  // namespace

std::string HashTokenizer(const TokenizerDefinition& definition, const Bpe& bpe,
                          std::span<const std::string> pieces) {
  Hasher hasher;
  for (const std::string& piece : pieces) hasher.Field(piece);
  for (const AddedToken& token : definition.added) hasher.Number(token.id);
  for (const auto& pair : bpe.pairs()) hasher.Field(pair);

  // The first release knew only GPT-2's settings and hashed no more. Its results must still resume.
  const SettingLines lines = AllLines(definition, bpe);
  if (lines == PreTokenizerLines(ByteLevelSteps(false, true))) return hasher.Hex();

  hasher.Field("settings").Number(lines.size());
  for (const std::string& line : lines) hasher.Field(line);
  HashSpellings(definition, hasher);
  return hasher.Hex();
}

}  // namespace decodelab
