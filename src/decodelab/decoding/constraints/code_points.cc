#include "decodelab/decoding/constraints/code_points.h"

#include <map>
#include <mutex>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr CodePointRange kSurrogates{0xD800, 0xE000};

std::string Spell(const CodePointRange& range) {
  std::string text;
  for (char32_t code = range.begin; code < range.end; ++code) AppendCodePoint(code, text);
  return text;
}

char32_t FirstCodePointIn(std::string_view text) { return PopCodePoint(text); }

CodePoints AskAboutEveryCharacter(const std::string& item) {
  static const std::vector<std::string> kTexts{Spell(AllCodePoints()[0]),
                                               Spell(AllCodePoints()[1])};
  const Pattern run(item + "++", "a character class");
  CodePoints found;
  for (const std::string_view text : kTexts) {
    for (auto match = run.Find(text); match; match = run.Find(text, match->end)) {
      const std::string_view matched = text.substr(match->begin, match->end - match->begin);
      found.push_back({FirstCodePointIn(matched), FirstCodePointIn(LastCharacter(matched)) + 1});
    }
  }
  return found;
}

}  // namespace

CodePoints AllCodePoints() { return {{0, kSurrogates.begin}, {kSurrogates.end, kCodePointCount}}; }

CodePoints CodePointsOf(const std::string& item) {
  constexpr size_t kMostRemembered = 4096;
  static std::mutex mutex;
  static std::map<std::string, CodePoints> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(item); found != known.end()) return found->second;
  if (known.size() == kMostRemembered) known.clear();
  return known.emplace(item, AskAboutEveryCharacter(item)).first->second;
}

}  // namespace decodelab
