#include "decodelab/decoding/answers/reply_places.h"

#include <algorithm>
#include <numeric>

#include "decodelab/api/options.h"
#include "decodelab/api/pattern.h"
#include "decodelab/base/arithmetic.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

constexpr size_t kTokensInSentence = 32;

// Empty if `text` is no number. It refuses a number that is not a whole one from 1.
std::optional<size_t> ParseTokenCount(std::string_view setting, std::string_view text) {
  if (!ParseNumber(text)) return std::nullopt;
  const Setting count{std::string(setting), int64_t{1}, "", {1, 1e6}};
  return std::get<int64_t>(ParseValue(count, text));
}

// `line` is the text since the last line break. The number of a list's item is no sentence.
bool EndsSentence(std::string_view line, std::string_view next_piece) {
  static const Pattern kFullWidthMark(R"([。！？]\z)", "fork_at");
  static const Pattern kMark(R"([.!?]["'”’)*]{0,3}\z)", "fork_at");
  static const Pattern kItemNumber(R"(^[\s*#]*+(?:Step )?\d++\.\**+\z)", "fork_at");
  constexpr size_t kBytesRead = 32;
  const std::string end = RepairUtf8(line.substr(line.size() - std::min(line.size(), kBytesRead)));
  if (kFullWidthMark.FoundIn(end)) return true;
  return next_piece.starts_with(' ') && kMark.FoundIn(end) && !kItemNumber.FoundIn(end);
}

// Blank lines stay with the text before them.
std::vector<size_t> StartsOfLines(std::span<const std::string_view> pieces, bool of_sentences) {
  std::vector<size_t> places;
  std::string line;
  bool has_text = false;  // Since the last place.
  bool has_ended = false;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const std::string_view piece = pieces[i];
    const size_t line_break = piece.rfind('\n');
    const bool is_blank = Trim(piece).empty();
    has_ended = has_ended || (of_sentences && has_text && EndsSentence(line, piece));
    if (i == 0 || (has_ended && !(is_blank && line_break != std::string_view::npos))) {
      places.push_back(i);
      has_text = false;
      has_ended = false;
    }
    has_text = has_text || !is_blank;
    line += piece;
    if (line_break == std::string_view::npos) continue;
    line = piece.substr(line_break + 1);
    has_ended = has_text;
  }
  return places;
}

// Of two that are equal, the earlier wins.
std::vector<size_t> PlacesOfHighest(std::span<const double> entropies, size_t count) {
  std::vector<size_t> places(entropies.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, std::greater(), [&](size_t i) { return entropies[i]; });
  places.resize(std::min(places.size(), count));
  std::ranges::sort(places);
  return places;
}

}  // namespace

std::optional<size_t> TokensOfOpening(const Settings& settings) {
  return ParseTokenCount(option::kDistinctUntil.name, settings.Get(option::kDistinctUntil));
}

ForkPlaces::ForkPlaces(const Settings& settings) {
  const std::string rule = settings.Get(option::kForkAt);
  if (rule == "sentence") {
    rule_ = Rule::kSentence;
  } else if (rule == "line") {
    rule_ = Rule::kLine;
  } else if (rule == "entropy") {
    rule_ = Rule::kEntropy;
    count_ = settings.Get(option::kForks);
  } else if (const std::optional<size_t> tokens = ParseTokenCount(option::kForkAt.name, rule)) {
    count_ = *tokens;
  } else {
    Refuse("fork_at must be sentence, line, entropy or a number of tokens, not '{}'",
           Shortened(rule));
  }
}

std::vector<size_t> ForkPlaces::In(std::span<const std::string_view> pieces,
                                   std::span<const double> entropies) const {
  if (rule_ == Rule::kEntropy) return PlacesOfHighest(entropies, count_);
  if (rule_ != Rule::kTokens) return StartsOfLines(pieces, rule_ == Rule::kSentence);
  std::vector<size_t> places;
  for (size_t place = 0; place < pieces.size(); place += count_) places.push_back(place);
  return places;
}

size_t ForkPlaces::Expected(size_t length) const {
  if (rule_ == Rule::kEntropy) return std::min(length, count_);
  return CeilDiv(length, rule_ == Rule::kTokens ? count_ : kTokensInSentence);
}

}  // namespace decodelab
