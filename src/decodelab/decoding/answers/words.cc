// Words as answers: under `text` without regard to their case and markup, and under `exact` as they
// are.
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "decodelab/base/errors.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/answer_form.h"
#include "decodelab/decoding/answers/lines.h"
#include "decodelab/decoding/answers/number_value.h"
#include "decodelab/model/tokenizer/normalizer.h"

namespace decodelab {
namespace {

// Unicode's full case folding, after which an accented letter, an apostrophe and a hyphen each have
// one spelling.
std::string FoldCase(std::string_view text) {
  if (IsAscii(text)) return Lowercase(text);
  std::string folded;
  while (!text.empty()) {
    char32_t code = PopCodePoint(text);
    if (code == U'’' || code == U'‘' || code == U'ʼ') code = '\'';
    if (code == U'\u2010' || code == U'\u2011') code = '-';
    std::array<utf8proc_int32_t, 4> parts{};
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(),
                                UTF8PROC_CASEFOLD, nullptr);
    for (utf8proc_ssize_t i = 0; i < count; ++i) AppendCodePoint(parts.at(i), folded);
  }
  static const std::array kCompose{NormalizerStep{.kind = NormalizerStep::kNfc}};
  return NormalizeText(kCompose, folded, {});
}

// Without Markdown's emphasis and headings, or LaTeX's \text. A lone star stays, as in "A*". Each
// run of white space becomes one space.
std::string WithoutMarkup(std::string_view text) {
  static const Pattern kMarked(R"((?x)
      \\ (?:text|math) [a-z]{0,4} \{ ( [^{}]*+ ) \}
    | (?<! [\w*] ) (?| \*{1,3}+ ( [^*\s] [^*]*+ ) \*++ | _{1,2}+ ( [^_\s] [^_]*+ ) _++ ) (?! \w )
    | \\\( ( (?: [^\\] | \\ [^()] )*+ ) \\\)
    | ^ \s*+ \#{1,6} \h | \*\*
    | ( \s\s++ | [^\S\x20] ))",
                               "answer_type");
  std::string plain;
  size_t from = 0;
  while (const std::optional<Pattern::Match> marked = kMarked.Find(text, from)) {
    plain += text.substr(from, marked->begin - from);
    plain += Matched(text, kMarked.FindCapture(text, marked->begin).value().group);
    from = marked->end;
  }
  if (from == 0) return std::string(text);
  plain += text.substr(from);
  return fmt::format("{}", fmt::join(Words(plain), " "));
}

// Only punctuation that ends a sentence or a clause goes, so "C#" and "50%" keep their ends.
std::string_view WithoutWrapping(std::string_view text) {
  static const Pattern kOpening(R"(^[\s\p{Quotation_Mark}`]++)", "answer_type");
  static const Pattern kClosing(R"([\s\p{Quotation_Mark}`\p{Terminal_Punctuation}…])",
                                "answer_type");
  text = After(kOpening, text);
  while (kClosing.FoundIn(LastCharacter(text))) text.remove_suffix(LastCharacter(text).size());
  return text;
}

// An object or an array of JSON, with its keys in order and no spaces. Empty for any other text.
std::optional<std::string> RespellJson(std::string_view text) {
  if (Trim(text).find_first_of("{[") != 0) return std::nullopt;
  try {
    return nlohmann::json(ParseJson(text, "answer")).dump();
  } catch (const UserError&) {
    return std::nullopt;
  }
}

std::string NormalizeWords(std::string_view text) {
  static const Pattern kArticle(R"(^(?:an?|the)\s)", "answer_type");
  // Leading zeros belong to a code such as 007, which is no number.
  static const Pattern kDecimal(R"(^-?(?:0|[1-9][0-9]*+(?:,[0-9]{3})*+)(?:\.[0-9]++)?\z)",
                                "answer_type");
  // Most short answers are one plain word, which needs none of the steps below.
  static const Pattern kPlainWord(R"(^ ?\K[A-Za-z]++(?=\.?\z))", "answer_type");
  if (const auto word = kPlainWord.Find(text)) return Lowercase(Matched(text, *word));
  if (const std::optional<std::string> json = RespellJson(text)) return FoldCase(*json);
  const std::string folded = WithoutMarkup(FoldCase(text));
  const std::string_view answer = WithoutWrapping(After(kArticle, WithoutWrapping(folded)));
  return kDecimal.FoundIn(answer) ? ValueOfNumber(answer) : std::string(answer);
}

class WordsOfLine final : public AnswerForm {
 public:
  explicit WordsOfLine(bool is_exact) : is_exact_(is_exact) {}

  [[nodiscard]] std::optional<std::string> Whole(std::string_view text) const override {
    std::string answer = is_exact_ ? std::string(text) : NormalizeWords(text);
    if (answer.empty()) return std::nullopt;
    return answer;
  }

  [[nodiscard]] std::optional<std::string> Alone(std::string_view line) const override {
    return Whole(Trim(line));
  }

  // What is in bold or in quotes, or else the sentence up to any reason that it gives.
  [[nodiscard]] std::optional<Leading> AtStart(std::string_view text) const override {
    static const Pattern kLeadIn(R"(^(?:\*\*(?=\s))?+[\s:]*+)", "answer_type");
    static const Pattern kSetOff(R"(^(?|\*\*([^*\n]++)\*\*|["“]([^"”\n]++)["”]|\$([^$\n]++)\$))",
                                 "answer_type");
    static const Pattern kReason(R"(,? (?:because|since)\b|, (?:as|which)\b)", "answer_type");
    text = After(kLeadIn, text);
    std::string_view words = FirstSentence(text);
    if (const auto set_off = kSetOff.FindCapture(text)) {
      words = Matched(text, set_off->group);
    } else if (const auto reason = kReason.Find(words)) {
      words = words.substr(0, reason->begin);
    }
    const std::optional<std::string> answer = Whole(Trim(words));
    if (!answer) return std::nullopt;
    return Leading{*answer, words.size() < text.size()};
  }

  [[nodiscard]] std::optional<std::string> Search(std::string_view text,
                                                  bool /*last*/) const override {
    return Whole(SplitFirstLine(text).line);
  }

  // In "The capital is **Oslo**.", the bold type says which words are the answer.
  [[nodiscard]] std::optional<std::string> Conclusion(std::string_view reply) const override {
    static const Pattern kBoldEnd(R"(\h\*\*\K[^*]++(?=\*\*[.!]?\h*+\z))", "answer_type");
    const std::string_view line = SplitFirstLine(reply).line;
    const std::optional<Pattern::Match> bold = is_exact_ ? std::nullopt : kBoldEnd.Find(line);
    return Whole(bold ? Matched(line, *bold) : line);
  }

 private:
  bool is_exact_;
};

}  // namespace

const AnswerForm& WordsForm() {
  static const WordsOfLine kForm(/*is_exact=*/false);
  return kForm;
}

const AnswerForm& ExactForm() {
  static const WordsOfLine kForm(/*is_exact=*/true);
  return kForm;
}

}  // namespace decodelab
