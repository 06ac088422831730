#include "decodelab/answers/answer_reader.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "decodelab/answers/number.h"
#include "decodelab/api/options.h"
#include "decodelab/base/strings.h"
#include "decodelab/tokenizer/normalizer.h"

namespace decodelab {
namespace {

// A match that holds nothing is passed over, so that `(.*)` does not end on the empty match that
// follows a text.
std::string_view SearchForAnswer(const Pattern& pattern, std::string_view text, bool last) {
  std::string_view answer;
  for (size_t from = 0; from < text.size();) {
    const std::optional<Pattern::Capture> found = pattern.FindCapture(text, from);
    if (!found) break;
    const auto [begin, end] = found->group;
    if (end > begin) {
      answer = text.substr(begin, end - begin);
      if (!last) break;
    }
    const bool advanced = found->whole.end > from;
    from = advanced ? found->whole.end : from + FirstCharacter(text.substr(from)).size();
  }
  return answer;
}

std::string_view BeforeFirstStop(std::string_view text, const Strings& stops) {
  size_t end = text.size();
  for (const std::string& stop : stops) end = std::min(end, text.find(stop));
  return text.substr(0, end);
}

std::string_view FirstFilledLine(std::string_view text) {
  static const Pattern kVisible(R"(\S)", "answer");
  const std::optional<Pattern::Match> visible = kVisible.Find(text);
  if (!visible) return {};
  const size_t break_before = text.find_last_of("\r\n", visible->begin);
  if (break_before != std::string_view::npos) text.remove_prefix(break_before + 1);
  return text.substr(0, text.find_first_of("\r\n"));
}

// Unicode's full case folding, after which an accented letter has one spelling.
std::string FoldCase(std::string_view text) {
  std::string folded;
  while (!text.empty()) {
    const auto code = static_cast<utf8proc_int32_t>(PopCodePoint(text));
    std::array<utf8proc_int32_t, 4> parts{};
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
    for (utf8proc_ssize_t i = 0; i < count; ++i) AppendCodePoint(parts.at(i), folded);
  }
  static const std::array kCompose{NormalizerStep{.kind = NormalizerStep::kNfc}};
  return NormalizeText(kCompose, folded, {});
}

// Only punctuation that ends a sentence or a clause goes, so "C#" and "50%" keep their ends.
std::string_view WithoutWrapping(std::string_view text) {
  static const Pattern kOpening(R"(^[\s\p{Quotation_Mark}`]++)", "answer_type");
  static const Pattern kClosing(R"([\s\p{Quotation_Mark}`\p{Terminal_Punctuation}…])",
                                "answer_type");
  text.remove_prefix(kOpening.MatchEnd(text).value_or(0));
  while (kClosing.FoundIn(LastCharacter(text))) text.remove_suffix(LastCharacter(text).size());
  return text;
}

std::string NormalizeWords(std::string_view text) {
  static const Pattern kArticle(R"(^(?:an?|the)\s)", "answer_type");
  const std::string folded = FoldCase(text);
  std::string_view answer = WithoutWrapping(folded);
  answer.remove_prefix(kArticle.MatchEnd(answer).value_or(0));
  return std::string(WithoutWrapping(answer));
}

}  // namespace

AnswerReader::AnswerReader(const Settings& settings)
    : last_(settings.Get(option::kAnswerMatch) == "last") {
  const std::string pattern = settings.Get(option::kAnswer);
  if (!pattern.empty()) pattern_.emplace(pattern, "answer");
  const std::string type = settings.Get(option::kAnswerType);
  if (type == "number") type_ = Type::kNumber;
  if (type == "exact") type_ = Type::kExact;
}

std::optional<std::string> AnswerReader::Read(std::string_view text, const Strings& stops) const {
  return Normalize(Locate(text, stops), last_);
}

std::optional<std::string> AnswerReader::ReadReference(std::string_view reference) const {
  return Normalize(reference, /*last_number=*/true);
}

std::string_view AnswerReader::Locate(std::string_view text, const Strings& stops) const {
  if (pattern_) return SearchForAnswer(*pattern_, text, last_);
  const std::string_view before_stop = BeforeFirstStop(text, stops);
  return type_ == Type::kNumber ? before_stop : FirstFilledLine(before_stop);
}

std::optional<std::string> AnswerReader::Normalize(std::string_view text, bool last_number) const {
  if (type_ == Type::kNumber) return FindNumber(text, last_number);
  std::string answer = type_ == Type::kText ? NormalizeWords(text) : std::string(text);
  if (answer.empty()) return std::nullopt;
  return answer;
}

}  // namespace decodelab
