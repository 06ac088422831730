// Splits text into words. No token crosses from one word into the next.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "decodelab/api/pattern.h"
#include "decodelab/model/tokenizer/stretch.h"

namespace decodelab {

struct SplitStep {
  // What becomes of each match. The text between the matches is kept.
  enum Behavior : uint8_t { kIsolated, kRemoved, kMergedWithPrevious };

  // `pcre` is in PCRE2's syntax. With `inverted`, matches and the text between them swap roles.
  explicit SplitStep(const std::string& pcre, Behavior on_match = kIsolated, bool inverted = false)
      : source(pcre), pattern(pcre, "the pre_tokenizer"), behavior(on_match), invert(inverted) {}

  std::string source;
  Pattern pattern;
  Behavior behavior;
  bool invert;
};

// Puts a space before each stretch that has none.
struct PrefixSpaceStep {};

// Spells each byte as one printable character, with SpellBytes.
struct SpellBytesStep {};

// Writes each space as `replacement`, and puts one before the stretches that `prepend` names.
struct MetaspaceStep {
  enum Prepend : uint8_t { kAlways, kFirst, kNever };
  std::string replacement;
  Prepend prepend;
};

using PreTokenizerStep = std::variant<SplitStep, PrefixSpaceStep, SpellBytesStep, MetaspaceStep>;

// The steps that make up the pre-tokenizer which tokenizer.json calls ByteLevel.
std::vector<PreTokenizerStep> ByteLevelSteps(bool add_prefix_space, bool use_regex);
bool IsByteLevel(std::span<const PreTokenizerStep> steps);

// Each step works on what the step before it gave. A byte that is not UTF-8 is a word by itself.
using WordSink = std::function<void(std::string_view word)>;
void ForEachWord(std::span<const PreTokenizerStep> steps, std::string_view text, StretchStart start,
                 const WordSink& sink);

// The patterns of tokenizer.json are written for Oniguruma. This rewrites one for PCRE2, and
// refuses any syntax to which the two libraries might give different meanings.
std::string PcreFromOniguruma(std::string_view source);
std::string PcreFromLiteral(std::string_view literal);

}  // namespace decodelab
