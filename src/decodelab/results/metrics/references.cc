// Matching texts with a prompt's references.
#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

std::string_view WithoutLeadingSpaces(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(' ')));
}

// "Parisian" does not start with the answer "Paris", and neither does "3.5" with "3".
bool StartsWithAnswer(std::string_view text, std::string_view answer) {
  static const Pattern kContinuesWord(R"(^[\p{L}\p{N}])", "hit_rate");
  static const Pattern kContinuesNumber(R"(^[.,/:]\p{Nd})", "hit_rate");
  static const Pattern kEndsInDigit(R"(\p{Nd}\z)", "hit_rate");
  if (!text.starts_with(answer)) return false;
  const std::string_view rest = text.substr(answer.size());
  if (kContinuesWord.FoundIn(rest)) return false;
  const bool longer_number = kContinuesNumber.FoundIn(rest) && kEndsInDigit.FoundIn(answer);
  return !longer_number;
}

}  // namespace

bool IsBlankReference(std::string_view reference) {
  return WithoutLeadingSpaces(reference).empty();
}

bool HasReferences(std::span<const std::string> references) {
  return !std::ranges::all_of(references, IsBlankReference);
}

std::optional<double> HitRate(const SampleSet& set) {
  if (!HasReferences(set.references)) return std::nullopt;
  for (const std::string& reference : set.references) {
    if (IsBlankReference(reference)) continue;
    const std::string_view answer = WithoutLeadingSpaces(reference);
    for (const Sample& sample : set.samples) {
      if (StartsWithAnswer(WithoutLeadingSpaces(sample.text), answer)) return 1;
    }
  }
  return 0;
}

}  // namespace decodelab
