// Numbers as answers. They are compared by value, without their units. A time or a root is one
// answer, and equals no plain number. A word such as "seven" counts only if it is announced, or
// starts a reply of up to three words.
#include <algorithm>

#include "decodelab/api/settings.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/answer_form.h"
#include "decodelab/decoding/answers/lines.h"
#include "decodelab/decoding/answers/number_value.h"

namespace decodelab {
namespace {

// The marks of Markdown and LaTeX, quotes and currencies, which may stand on either side.
constexpr std::string_view kDecoration = R"(
    (?: \\ (?: (?:text|math)[a-z]{0,4} \{ | [$%,;!\h()\[\]] | displaystyle )
      | [\s*_`"“”{}%~≈\p{Sc}] )
)";

// Each of NUMBER and DECORATION in `source` stands for its pattern.
Pattern PatternWithNumber(std::string_view source) {
  const std::string decorated = ReplaceAll(source, "DECORATION", kDecoration);
  return {"(?x)" + ReplaceAll(decorated, "NUMBER", NumberPattern()), "answer_type"};
}

// In running text. The digits of "cm^2", "m2" and "x_1" are passed over.
std::optional<Pattern::Match> FindNumber(std::string_view text, bool last) {
  static const Pattern kNumber = PatternWithNumber(R"(
      (?= [-−–0-9.\\√π^_] | negative )  # It lets a search skip all other characters.
      (?: (?: (?<= [\p{L})}] ) [\^_] \{? -? \d++ | (?<= \bm | \b[ckm]m ) [23] \b ) (*SKIP) (*FAIL)
        | NUMBER ))");
  return FindMatch(kNumber, text, last);
}

// Takes lines off the end of `text`, up to the last that has a number, and returns that with
// plain digits.
std::optional<std::string> PopLineWithNumber(std::string_view& text) {
  while (!text.empty()) {
    std::string line = WithPlainDigits(PopLastLine(text));
    if (FindNumber(line, /*last=*/false)) return line;
  }
  return std::nullopt;
}

// Such as "Seven apples". Only the start is read, since "one" has many other uses.
std::optional<AnswerForm::Leading> NumberInWords(std::string_view text) {
  static const Strings kWords = Split(
      "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
      "fifteen sixteen seventeen eighteen nineteen twenty",
      ' ');
  static const Pattern kWord(R"((?xi) ^ [a-z]{3,9}+
      (?! \h (?: of | and | hundred | thousand | million | half | third | quarter
               | one | two | three | four | five | six | seven | eight | nine ) \b
        | [-\w] ))",
                             "answer_type");
  const size_t end = kWord.MatchEnd(text).value_or(0);
  const auto word = std::ranges::find(kWords, Lowercase(text.substr(0, end)));
  if (word == kWords.end()) return std::nullopt;
  return AnswerForm::Leading{std::to_string(word - kWords.begin()), end + 1 < text.size()};
}

class Numbers final : public AnswerForm {
 public:
  // What is no number, such as "2x" or "3 + 4", is an answer too, and equals no number.
  [[nodiscard]] std::optional<std::string> Whole(std::string_view text) const override {
    static const Pattern kWithAnyWords = PatternWithNumber(R"(
        ^ (?: DECORATION | [\p{L}:] )*+ (NUMBER) (?! [a-finw-z] \b )
        (?: DECORATION | \^ \{? (?: \d | \\circ ) | [\p{L}°./] )*+ \z)");
    const std::string plain = WithPlainDigits(text.substr(text.rfind('=') + 1));
    if (const auto found = kWithAnyWords.FindCapture(plain)) {
      return ValueOfNumber(Matched(plain, found->group));
    }
    if (Trim(text).empty()) return std::nullopt;
    const std::optional<Leading> in_words = AtStart(text);
    if (in_words && !FindNumber(plain, /*last=*/false)) return in_words->answer;
    return std::string(Trim(text));
  }

  [[nodiscard]] std::optional<std::string> Alone(std::string_view line) const override {
    static const Pattern kWithUnit = PatternWithNumber(R"(
        ^ DECORATION*+ (NUMBER)
        (?: \^ \{? \\circ \}? | ° [CF]? | DECORATION++ (?: \p{Ll}++ [\h/]? ){1,2}+ (?: \}? \^ \d )? )?
        DECORATION*+ \.? DECORATION*+ \z)");
    const std::string plain = WithPlainDigits(line);
    const std::optional<Pattern::Capture> found = kWithUnit.FindCapture(plain);
    if (!found) return std::nullopt;
    return ValueOfNumber(Matched(plain, found->group));
  }

  [[nodiscard]] std::optional<Leading> AtStart(std::string_view text) const override {
    static const Pattern kLeadIn = PatternWithNumber(R"(
        ^ (?: DECORATION | [(:=,] | \\approx | \p{L} \h? =
            | (?: approximately | about | roughly | exactly | equal \h to | therefore | just ) \b )*+)");
    // The result of "5 + 3 = 8" is 8.
    static const Pattern kWorking(R"((?x)
        ^ (?: \h*+ \p{L}++ )? [\h)]*+ (?: [-+−×x*/÷] | \\times | \\cdot | \\div ) \h*+ [\d($\\]
        (?: (?! \.\s ) [^\n] ){0,200} =)",
                                  "answer_type");
    static const Pattern kNumber = PatternWithNumber("^ (?: NUMBER )");
    static const Pattern kAlternative =
        PatternWithNumber(R"(^ [*$]*+ \h or \h DECORATION*+ (NUMBER) (?! \h \p{L} ))");
    static const Pattern kFirstStep(R"(^\s*?\n[\s*]*+1[.)]\h)", "answer_type");
    // "2." may be the start of 2.5, and "2 " that of 2 1/2.
    static const Pattern kSequel(R"(\n|\p{L}|\*\*|\$)", "answer_type");
    if (kFirstStep.FoundIn(text)) return std::nullopt;
    const std::string plain = WithPlainDigits(text);
    std::string_view rest = After(kLeadIn, plain);
    std::optional<size_t> end = kNumber.MatchEnd(rest);
    if (!end) return NumberInWords(rest);
    if (const std::optional<size_t> working = kWorking.MatchEnd(rest.substr(*end))) {
      rest = After(kLeadIn, rest.substr(*end + *working));
      end = kNumber.MatchEnd(rest);
      if (!end) return std::nullopt;
    }
    std::string answer = ValueOfNumber(rest.substr(0, *end));
    const std::string_view sequel = rest.substr(*end);
    // A reply that offers two numbers is not right by naming the right one.
    if (const std::optional<Pattern::Capture> other = kAlternative.FindCapture(sequel)) {
      const std::string value = ValueOfNumber(Matched(sequel, other->group));
      if (value != answer && !sequel.substr(other->whole.end).starts_with('%')) {
        answer += " or " + value;
      }
    }
    return Leading{answer, kSequel.FoundIn(sequel)};
  }

  [[nodiscard]] std::optional<std::string> Search(std::string_view text, bool last) const override {
    const std::string plain = last ? PopLineWithNumber(text).value_or("") : WithPlainDigits(text);
    const std::optional<Pattern::Match> found = FindNumber(plain, last);
    if (!found) return std::nullopt;
    return ValueOfNumber(Matched(plain, *found));
  }

  // A number on a line of its own, unless it is the top of a column of arithmetic.
  [[nodiscard]] std::optional<Leading> Opening(std::string_view reply) const override {
    static const Pattern kBare = PatternWithNumber(R"(^ DECORATION*+ (?: NUMBER ) [\h*$%.]*+ \z)");
    static const Pattern kOperator(R"(^\r?\n\h*+[-+−×x÷=]\h*+\d)", "answer_type");
    const auto [line, rest] = SplitFirstLine(reply);
    if (rest.empty() || !kBare.FoundIn(line) || kOperator.FoundIn(rest)) return std::nullopt;
    const std::optional<std::string> number = Search(line, /*last=*/false);
    if (!number) return std::nullopt;
    return Leading{*number, /*has_ended=*/true};
  }

  // In "He needs **8** buses for the 240 pupils", the bold type says which number is the answer.
  [[nodiscard]] std::optional<std::string> Conclusion(std::string_view reply) const override {
    static const Pattern kBold(R"(\*\*[^*]{1,60}+\*\*)", "answer_type");
    // What follows the answer in "18 cookies (6 × 3)" and in "5 seeds in each of the 9 beds".
    static const Pattern kAside(R"(\([^()=]*+\)[.*\h]*+\z|\beach of (?:the )?\d[^=]{0,60}+\z)",
                                "answer_type");
    static const Pattern kCheck(R"(^[\s*#(]*+(?:Check|Verification|To (?:check|verify))\b)",
                                "answer_type");
    constexpr size_t kMostWordsOfShortReply = 3;
    std::string_view rest = reply;
    std::optional<std::string> line = PopLineWithNumber(rest);
    if (line && kCheck.FoundIn(*line)) {
      if (std::optional<std::string> before = PopLineWithNumber(rest)) line = std::move(before);
    }
    if (!line) {
      if (Words(reply).size() > kMostWordsOfShortReply) return std::nullopt;
      const std::optional<Leading> in_words = AtStart(reply);
      return in_words ? std::optional(in_words->answer) : std::nullopt;
    }
    const std::optional<Pattern::Match> bold = FindMatch(kBold, *line, /*last=*/true);
    if (bold && line->find('=', bold->end) == std::string::npos) {
      if (std::optional<std::string> answer = Alone(Matched(*line, *bold))) return answer;
    }
    if (const std::optional<Pattern::Match> aside = kAside.Find(*line)) {
      if (auto before = Search(line->substr(0, aside->begin), /*last=*/true)) return before;
    }
    return Search(*line, /*last=*/true);
  }
};

}  // namespace

const AnswerForm& NumberForm() {
  static const Numbers kForm;
  return kForm;
}

}  // namespace decodelab
