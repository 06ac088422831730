// The letters of a multiple-choice question as answers. Each is spelled as `text` would spell it.
#include <cctype>

#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/answer_form.h"
#include "decodelab/decoding/answers/lines.h"

namespace decodelab {
namespace {

constexpr std::string_view kMarkupOfChoice = R"(
    (?: \\ (?: (?:text|math)[a-z]{0,4} \{ | [()\[\]] ) | [\s*_`"“”'$(){}\[\]（）:]
      | (?i: option | choice | letter ) \b )
)";
// What follows a capital that is no part of a word or of an abbreviation.
constexpr std::string_view kEndOfLetter = R"( (?! [\p{Latin}\d] | [-.'’] \p{Latin} ) )";
// What makes "A" an article and "I" a pronoun.
constexpr std::string_view kNextWord = R"(
    \h++ (?! (?: is | and | or | because | since | as ) \b ) [\p{Latin}\d$]
)";

Pattern PatternOfChoice(std::string_view source) {
  std::string whole = ReplaceAll(source, "MARKUP", kMarkupOfChoice);
  whole = ReplaceAll(ReplaceAll(whole, "END", kEndOfLetter), "WORD", kNextWord);
  return {"(?x)" + whole, "answer_type"};
}

std::string SmallLetter(char letter) { return {static_cast<char>(std::tolower(letter))}; }

// The answer that starts with the letter at `position`. A reply that lists several, as in "A or C",
// has them all as its answer, and so is not right by naming the right one.
std::string LettersFrom(std::string_view text, size_t position) {
  static const Pattern kNext = PatternOfChoice(R"(
      ^ [)*}]*+ (?: \h? [,/&] \h? (?: (?: and | or ) \h )? | \h (?: and | or ) \h ) [(*]*+
      (?! (?<! or \h ) [A-J] \h (?: is | are ) \b | [AI] WORD ) \K [A-J] END)");
  std::string letters = SmallLetter(text[position]);
  text.remove_prefix(position + 1);
  while (const std::optional<Pattern::Match> next = kNext.Find(text)) {
    letters += ", " + SmallLetter(text[next->begin]);
    text.remove_prefix(next->end);
  }
  return letters;
}

class Choices final : public AnswerForm {
 public:
  [[nodiscard]] std::optional<std::string> Whole(std::string_view text) const override {
    if (const std::optional<Leading> leading = AtStart(text)) return leading->answer;
    return Search(text, /*last=*/false);
  }

  [[nodiscard]] std::optional<std::string> Alone(std::string_view line) const override {
    static const Pattern kAlone =
        PatternOfChoice(R"(^ MARKUP*+ ([A-Za-z]) (?: MARKUP | [.。] )*+ \z)");
    const std::optional<Pattern::Capture> found = kAlone.FindCapture(line);
    if (!found) return std::nullopt;
    return SmallLetter(line[found->group.begin]);
  }

  [[nodiscard]] std::optional<Leading> AtStart(std::string_view text) const override {
    static const Pattern kLeading = PatternOfChoice(R"(
        ^ MARKUP*+ ( (?! [AI] WORD ) [A-Z] | [a-z] (?! \h++ \S ) ) END)");
    static const Pattern kSequel(R"(^\h*+[^\h])", "answer_type");
    const std::optional<Pattern::Capture> found = kLeading.FindCapture(text);
    if (!found) return std::nullopt;
    return Leading{LettersFrom(text, found->group.begin),
                   kSequel.FoundIn(text.substr(found->group.end))};
  }

  // In running text only A to J count. A capital A in the middle of a sentence is a choice, since
  // an article would be in lower case. A letter that is rejected, as in "B rather than C", is
  // passed over.
  [[nodiscard]] std::optional<std::string> Search(std::string_view text, bool last) const override {
    static const Pattern kChoice = PatternOfChoice(R"(
        (?<! [\p{Latin}\d°\\^'’] | \p{Latin} [-._] | \b (?: not | than ) \h | nstead \h of \h
           | [A-J] , \h | [A-J] \h (?: or | and ) \h | [A-J] , \h (?: or | and ) \h )
        (?: [B-HJ] | (?<= [\p{Ll},] \h ) A | [AI] (?! WORD )
          | (?<= \( ) (?<! \w\( ) [a-j] (?= \) ) ) END)");
    if (std::optional<std::string> alone = Alone(text)) return alone;
    const std::optional<Pattern::Match> found = FindMatch(kChoice, text, last);
    if (!found) return std::nullopt;
    return LettersFrom(text, found->begin);
  }

  // A letter on a line of its own, or a labelled choice such as "B. whale" that starts no list.
  [[nodiscard]] std::optional<Leading> Opening(std::string_view reply) const override {
    static const Pattern kLabelled = PatternOfChoice(R"(^ MARKUP*+ ([A-J]) [.):] [\h*])");
    static const Pattern kNextLabel = PatternOfChoice(R"(\s [*(]{0,3}+ [A-J] [.):] [\h*])");
    const auto [line, rest] = SplitFirstLine(reply);
    if (const std::optional<std::string> alone = Alone(line)) return Leading{*alone, !rest.empty()};
    const std::optional<Pattern::Capture> label = kLabelled.FindCapture(reply);
    if (!label || kNextLabel.Find(reply, label->group.end)) return std::nullopt;
    return Leading{SmallLetter(reply[label->group.begin]), /*has_ended=*/true};
  }

  // In "It is (B) vitamin C", the brackets say which letter is the answer, and so would bold type.
  [[nodiscard]] std::optional<std::string> Conclusion(std::string_view reply) const override {
    static const Pattern kSetOff = PatternOfChoice(R"(
        (?<= \p{Ll} \h ) (?<! \b (?: not | than | or | and ) \h ) (?: \*\* \(? | \( ) \K [A-J] (?= [.):*] ))");
    while (!reply.empty()) {
      const std::string_view line = PopLastLine(reply);
      if (const auto set_off = FindMatch(kSetOff, line, /*last=*/true)) {
        return LettersFrom(line, set_off->begin);
      }
      if (std::optional<std::string> choice = Search(line, /*last=*/true)) return choice;
    }
    return std::nullopt;
  }
};

}  // namespace

const AnswerForm& ChoiceForm() {
  static const Choices kForm;
  return kForm;
}

}  // namespace decodelab
