// Mathematical expressions as answers. They are only found here: math_verify.h says which of them
// are equal.
#include "decodelab/decoding/answers/expression.h"

#include <fmt/ranges.h>

#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/answer_form.h"
#include "decodelab/decoding/answers/lines.h"
#include "decodelab/decoding/answers/number_value.h"

namespace decodelab {
namespace {

// A formula between LaTeX's delimiters. The dollars of "$5 and $6" hold none.
constexpr std::string_view kFormula = R"(
    (?| \$\$ ( [^$]++ ) \$\$
      | (?<! \\ ) \$ ( (?: \\\$ | [^$\n] )++ ) \$ (?! \d )
      | \\\( ( (?: [^\\] | \\ [^()] )++ ) \\\)
      | \\\[ ( (?: [^\\] | \\ [^\[\]] )++ ) \\\] )
)";

const Pattern& FormulaPattern() {
  static const Pattern kPattern("(?x)" + std::string(kFormula), "answer_type");
  return kPattern;
}

// The words outside formulas and LaTeX's commands, but for the names of functions. Two letters
// together are taken as a product, unless they are a common word.
size_t CountProseWords(std::string_view text) {
  static const Pattern kWord("(?x) (?:" + std::string(kFormula) + R"(
      | \\ (?: text[a-z]{0,4} | mbox | mathrm | begin | end | operatorname ) \{ [^{}]*+ \}
      | \\ [A-Za-z]++
      | \b (?: sqrt | (?:arc)? (?: sin | cos | tan ) | log | exp | abs | mod | inf ) \b )
        (*SKIP) (*FAIL)
      | \p{L}{3,}+ | \b (?i: is | it | so | to | of | in | we | be | no ) \b | \p{Lo})",
                             "answer_type");
  size_t count = 0;
  for (auto word = kWord.Find(text); word; word = kWord.Find(text, word->end)) ++count;
  return count;
}

class Expressions final : public AnswerForm {
 public:
  // It keeps its spelling, without what surrounds it.
  [[nodiscard]] std::optional<std::string> Whole(std::string_view text) const override {
    static const Pattern kInBold(R"(^\*\*\K.+(?=\*\*\z))", "answer_type");
    static const Pattern kScientific(R"(^-?[0-9]++(?:\.[0-9]++)?[eE][-+]?[0-9]{1,3}\z)",
                                     "answer_type");
    text = Trim(text);
    if (text.ends_with('.') && !text.ends_with("\\right.")) text.remove_suffix(1);
    if (const auto bold = kInBold.Find(text)) text = Matched(text, *bold);
    const std::optional<Pattern::Capture> formula = FormulaPattern().FindCapture(text);
    if (formula && Matched(text, formula->whole) == text) text = Matched(text, formula->group);
    if (kScientific.FoundIn(text)) return ValueOfNumber(text);  // Its e is not Euler's number.
    std::string answer = fmt::format("{}", fmt::join(Words(text), " "));
    if (answer.empty()) return std::nullopt;
    return answer;
  }

  [[nodiscard]] std::optional<std::string> Alone(std::string_view line) const override {
    return CountProseWords(line) == 0 ? Whole(line) : NumberForm().Alone(line);
  }

  [[nodiscard]] std::optional<Leading> AtStart(std::string_view text) const override {
    static const Pattern kLeadIn(R"(^[\s*:]*+)", "answer_type");
    static const Pattern kAlternative(R"((?x) ^ \h (?: or | and ) \h)" + std::string(kFormula),
                                      "answer_type");
    text = After(kLeadIn, text);
    const std::optional<Pattern::Capture> formula = FormulaPattern().FindCapture(text);
    const bool starts_with_formula = formula && formula->whole.begin == 0;
    std::string_view sentence = FirstSentence(text);
    const bool has_ended = sentence.size() + 1 < text.size() || text.ends_with('\n');
    while (sentence.ends_with('*')) sentence.remove_suffix(1);

    std::optional<std::string> answer;
    if (starts_with_formula) {
      answer = Whole(Matched(text, formula->group));
      // "$1$ or $2$" is the set of both.
      const std::string_view sequel = text.substr(formula->whole.end);
      if (const auto other = kAlternative.FindCapture(sequel); other && answer) {
        *answer += ", " + Whole(Matched(sequel, other->group)).value_or("");
      }
    } else if (CountProseWords(sentence) == 0) {
      answer = Whole(sentence);
    }
    if (!answer) return NumberForm().AtStart(text);
    return Leading{*answer, starts_with_formula || has_ended};
  }

  // A reply that is one formula, or else a formula or a number in it.
  [[nodiscard]] std::optional<std::string> Search(std::string_view text, bool last) const override {
    const auto [line, rest] = SplitFirstLine(text);
    if (Trim(rest).empty() && IsOneFormula(line)) return Whole(line);
    const std::optional<Pattern::Match> formula = FindMatch(FormulaPattern(), text, last);
    std::string_view prose = text;  // What lies beyond that formula.
    if (formula) prose = last ? text.substr(formula->end) : text.substr(0, formula->begin);
    if (last) {
      if (std::optional<std::string> result = ResultOfLastLine(prose)) return result;
    }
    if (std::optional<std::string> number = NumberForm().Search(prose, last)) return number;
    return formula ? Whole(Matched(text, *formula)) : std::nullopt;
  }

 private:
  // It may have a few words, as in "odd $n$", but is no sentence.
  static bool IsOneFormula(std::string_view line) {
    static const Pattern kVerb(R"(\b(?:is|are|was|be|get|gives?|have|has|equals)\b)",
                               "answer_type");
    return CountProseWords(line) == 0 || (FormulaPattern().FoundIn(line) && !kVerb.FoundIn(line));
  }

  // A formula with no delimiters after the last word, as in "So the area is 2*x + 1."
  [[nodiscard]] std::optional<std::string> ResultOfLastLine(std::string_view text) const {
    static const Pattern kLeadIn(R"(\b(?:is|are|get|gives|equals|[Ss]o)\b:?|=)", "answer_type");
    text = Trim(text);
    std::string_view line = PopLastLine(text);
    if (const auto lead_in = FindMatch(kLeadIn, line, /*last=*/true)) {
      line.remove_prefix(lead_in->end);
    }
    const std::optional<std::string> result = Whole(line);
    return result && CountProseWords(*result) == 0 && IsExpression(*result) ? result : std::nullopt;
  }
};

}  // namespace

bool IsExpression(std::string_view text) {
  constexpr size_t kMostWordsBesideFormula = 8;
  static const Pattern kOfLatex(R"(\\[A-Za-z]{2,}|\\[{(\[]|\$[^$]++\$(?!\d))", "answer_type");
  static const Pattern kOfAlgebra(R"((?x)
      [\w)] \h? [\^=<>≤≥+*] \h? [-\w({] | [√π∞] | \b sqrt \b
    | [(\[{] \h? -? [\d.]++ \h? , \h? -? [\d.]
    | \b (?! \d{3,}+ s ) \d++ [a-z] \b | \b [a-z] \h? [-/] \h? \d | \d \h? [-/] \h? [a-z] \b)",
                                  "answer_type");
  text = Trim(text);
  if (text.find('\n') != std::string_view::npos && !text.starts_with('\\')) return false;
  const size_t words = CountProseWords(text);
  if (words == 0 && kOfAlgebra.FoundIn(text)) return true;
  return words <= kMostWordsBesideFormula && kOfLatex.FoundIn(text);
}

const AnswerForm& ExpressionForm() {
  static const Expressions kForm;
  return kForm;
}

}  // namespace decodelab
