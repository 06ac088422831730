#include "decodelab/decoding/answers/announcement.h"

#include <ranges>
#include <vector>

#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/lines.h"

namespace decodelab {
namespace {

std::vector<Pattern::Match> AllMatches(const Pattern& pattern, std::string_view text,
                                       size_t from = 0) {
  std::vector<Pattern::Match> matches;
  for (auto match = pattern.Find(text, from); match; match = pattern.Find(text, match->end)) {
    matches.push_back(*match);
  }
  return matches;
}

// Where the brace that was opened just before `text` is closed, or npos.
size_t ClosingBrace(std::string_view text) {
  size_t depth = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '{') {
      ++depth;
    } else if (text[i] == '}' && --depth == 0) {
      return i;
    }
  }
  return std::string_view::npos;
}

// The text between one announcement and the next. Only the last can have been cut by the limit.
struct Announced {
  std::string_view words;
  std::string_view text;
  bool is_last;
};

// Four hashes are also a Markdown heading, so the answer must have their line to itself.
std::optional<std::string> AfterHashes(const Announced& announced, const AnswerForm& form,
                                       bool is_cut) {
  const auto [line, rest] = SplitFirstLine(announced.text);
  if (is_cut && announced.is_last && rest.empty()) return std::nullopt;
  const bool takes_any_line = &form == &WordsForm() || &form == &ExactForm();
  if (takes_any_line && !(announced.is_last && Trim(rest).empty())) return std::nullopt;
  return form.Alone(line);
}

std::optional<std::string> AfterWords(const Announced& announced, const AnswerForm& form,
                                      bool is_cut) {
  if (announced.words == "####") return AfterHashes(announced, form, is_cut);
  const bool starts_list =
      &form == &ChoiceForm() || announced.text.find("\nB:") != std::string_view::npos;
  if (announced.words == "A:" && starts_list) return std::nullopt;
  static const Pattern kOnlyAsks(R"(^[^\n.!]{0,24}?\?)", "answer");  // "So the answer is 10? No."
  if (kOnlyAsks.FoundIn(announced.text) && announced.words.ends_with("is")) return std::nullopt;
  const bool reaches_cut = is_cut && announced.is_last;
  if (const std::optional<AnswerForm::Leading> leading = form.AtStart(announced.text)) {
    if (leading->has_ended || !reaches_cut) return leading->answer;
    return std::nullopt;
  }
  // A label may head a whole sentence, as in "Answer: she has 8 left".
  const bool is_label = announced.words.ends_with(':') || announced.words.ends_with('\n');
  return is_label && !reaches_cut ? form.Conclusion(announced.text) : std::nullopt;
}

}  // namespace

std::optional<std::string> LastBox(std::string_view text) {
  static const Pattern kOpening(R"((?:boxed|\\fbox)\h?\{|<answer>)", "answer");
  static const Pattern kOnlyJoins(R"(^(?:[\s,;$]|\\[(),]|\\q?quad|and|or|[a-z](?:_\d)?\h?=)*+\\\z)",
                                  "answer");
  constexpr size_t kMostJoined = 16;
  const std::vector<Pattern::Match> openings = AllMatches(kOpening, text);
  std::optional<std::string> boxes;
  size_t joined = 0;
  // Each box is read only up to the next, which keeps this linear.
  for (const Pattern::Match& opening : openings | std::views::reverse) {
    const std::string_view inside = text.substr(opening.end);
    const bool is_tag = text[opening.begin] == '<';
    const size_t end = is_tag ? inside.find("</answer>") : ClosingBrace(inside);
    text = text.substr(0, opening.begin);
    const bool is_whole = end != std::string_view::npos && !Trim(inside.substr(0, end)).empty();
    if (!boxes && !is_whole) continue;
    const std::string content(Trim(inside.substr(0, end)));
    if (!boxes) {
      boxes = content;
    } else if (is_whole && kOnlyJoins.FoundIn(inside.substr(end + 1)) && ++joined < kMostJoined) {
      if (content != *boxes) boxes = content + ", " + *boxes;
    } else {
      break;
    }
  }
  return boxes;
}

std::optional<std::string> AnnouncedAnswer(std::string_view text, const AnswerForm& form,
                                           bool is_cut) {
  // Each alternative starts with a literal, and only then looks behind. That lets PCRE2 skip ahead.
  static const Pattern kAnnouncement(R"((?x)
      (?: [Aa]nswer | ANSWER | option (?<= orrect \h option | est \h option )
                             | choice (?<= orrect \h choice | est \h choice ) )
      (?<! [Ii]ncorrect .{7} | [Ww]rong .{7} | [Ii]f \h the .{7} | [Ii]f \h my .{7}
         | hether \h the .{7} | [Tt]h(?:is|at) .{7} | [Yy]our .{7} | \b [Aa]n .{7} )
      [*_"\h]{0,4}+
      (?: [:：] | \r?\n (?<= [*\#] \h Answer \n | (?i: inal ) \h Answer \n | \*\* \n | inal \h answer \n )
        | (?: to \h [^.\n]{1,60}? \h )? (?: is | (?: would | will | should | must ) \h be ) \b
          (?! \h (?: not | correct | right | wrong | incorrect | based | found | given ) \b ) )
    | \#\#\#\# (?<! \#{5} ) (?! \# )
    | A: (?<! [^\n] A: )
    | (?: Antwort | Réponse \h? | Respuesta | Resposta | Risposta | Ответ ) \*{0,2}+ :
    | 答案 [是为為:：] | 故选)",
                                     "answer");
  if (const std::optional<std::string> box = LastBox(text)) {
    if (std::optional<std::string> answer = form.Whole(*box)) return answer;
  }
  // Most replies announce their answer on the last line, so the lines are searched from there.
  size_t end = text.size();  // Of what follows an announcement.
  for (size_t unsearched = text.size(); unsearched > 0;) {
    const size_t line_start = unsearched < 2 ? 0 : text.rfind('\n', unsearched - 2) + 1;
    const auto announcements = AllMatches(kAnnouncement, text.substr(0, unsearched), line_start);
    for (const Pattern::Match& each : announcements | std::views::reverse) {
      const Announced announced{Matched(text, each), Matched(text, {each.end, end}),
                                end == text.size()};
      if (std::optional<std::string> answer = AfterWords(announced, form, is_cut)) return answer;
      end = each.begin;
    }
    unsearched = line_start;
  }
  return std::nullopt;
}

}  // namespace decodelab
