// PCRE2 has accepted the pattern already, so nothing here looks for mistakes in it.
#include "decodelab/decoding/constraints/pattern_parser.h"

#include <optional>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr size_t kMostCharacterClasses = 500;
constexpr size_t kMostFieldBytes = 100'000;

// Each of these matches only at the place where it is tried.
Pattern Here(const std::string& source) { return {"\\G(?:" + source + ")", ""}; }

struct Unsupported {
  Pattern syntax;
  std::string_view name;
};

const std::vector<Unsupported>& UnsupportedSyntax() {
  static const std::vector<Unsupported> kAll{
      {Here(R"(\(\?[=!*])"), "a look-ahead"},
      {Here(R"(\(\?<[=!*])"), "a look-behind"},
      {Here(R"(\(\?(?:R|[-+]?\d|&|P>)|\\g[<'])"), "recursion"},
      {Here(R"(\\[1-7][0-7]{2})"), "an octal code that is not written as \\o{...}"},
      {Here(R"(\\[1-9gk]|\(\?P=)"), "a back-reference"},
      {Here(R"(\(\?>)"), "an atomic group"},
      {Here(R"(\(\?\()"), "a conditional group"},
      {Here(R"(\(\?C)"), "a callout"},
      {Here(R"(\(\?\[)"), "an extended character class"},
      {Here(R"(\(\*)"), "a verb such as (*SKIP)"},
      {Here(R"(\(\?[-^a-zA-Z]*(?:[ar]|xx))"), "one of the options a, r and xx"},
      {Here(R"(\[\[:[<>]:\]\])"), "[[:<:]] or [[:>:]]"},
      {Here(R"(\\R)"), "\\R"},
      {Here(R"(\\X)"), "\\X"},
      {Here(R"(\\K)"), "\\K"},
      {Here(R"(\\G)"), "\\G"}};
  return kAll;
}

// The options that change which texts match.
struct PatternOptions {
  bool caseless = false;
  bool multiline = false;
  bool dot_all = false;
  bool extended = false;

  // `letters` is such as "i", "^s" or "m-x".
  void Change(std::string_view letters) {
    bool on = true;
    for (const char letter : letters) {
      if (letter == '^') *this = {};
      if (letter == '-') on = false;
      if (letter == 'i') caseless = on;
      if (letter == 'm') multiline = on;
      if (letter == 's') dot_all = on;
      if (letter == 'x') extended = on;
    }
  }
};

class PatternParser {
 public:
  PatternParser(SyntaxTree& tree, const std::map<std::string, std::string>& fields)
      : tree_(tree), source_(tree.source), text_(source_.plain()), fields_(fields) {}

  // Reads up to the end of the group, or of the pattern.
  SyntaxNode Choice() {
    SyntaxNode choice{.kind = SyntaxNode::kChoice, .place = at_};
    do {
      choice.children.push_back(Sequence());
    } while (Take("|"));
    return choice;
  }

 private:
  bool Take(std::string_view start) {
    if (!text_.substr(at_).starts_with(start)) return false;
    at_ += start.size();
    return true;
  }

  std::optional<std::string_view> Take(const Pattern& pattern) {
    const std::optional<size_t> end = pattern.MatchEnd(text_, at_);
    if (!end) return std::nullopt;
    const size_t begin = std::exchange(at_, *end);
    return text_.substr(begin, at_ - begin);
  }

  [[noreturn]] void RefuseSyntax(std::string_view name, size_t place) const {
    Refuse("{} has {} at character {}, which is not supported; write it without", source_.Name(),
           name, source_.CharacterAt(place));
  }

  [[noreturn]] void RefuseSize(std::string_view excess) const {
    Refuse("{} is too large at character {}: {}", source_.Name(), source_.CharacterAt(at_), excess);
  }

  // Passes over comments and the ends of \Q...\E, and under (?x) over white space.
  void SkipIgnored() {
    static const Pattern kComment = Here(R"(\(\?#[^)]*\))");
    static const Pattern kLayout = Here(R"([\t-\r \x85\x{200e}\x{200f}\x{2028}\x{2029}]+|#.*)");
    while (true) {
      if (Take("\\E")) {
        quoting_ = false;
      } else if (!quoting_ && Take("\\Q")) {
        quoting_ = true;
      } else if (quoting_ || !(Take(kComment) || (options_.extended && Take(kLayout)))) {
        return;
      }
    }
  }

  SyntaxNode Sequence() {
    SyntaxNode sequence{.kind = SyntaxNode::kSequence, .place = at_};
    while (true) {
      SkipIgnored();
      if (at_ == text_.size()) return sequence;
      if (!quoting_ && (text_[at_] == '|' || text_[at_] == ')')) return sequence;
      sequence.children.push_back(WithRepeat(Item()));
    }
  }

  SyntaxNode WithRepeat(SyntaxNode item) {
    static const Pattern kQuantifier =
        Here(R"([*+?]|\{[ \t]*(?:[0-9]+[ \t]*(?:,[ \t]*[0-9]*)?|,[ \t]*[0-9]+)[ \t]*\})");
    SkipIgnored();
    SyntaxNode repeat{.kind = SyntaxNode::kRepeat, .place = at_};
    const std::optional<std::string_view> quantifier = quoting_ ? std::nullopt : Take(kQuantifier);
    if (!quantifier) return item;
    std::tie(repeat.min, repeat.max) = Counts(*quantifier);
    SkipIgnored();
    if (!quoting_ && Take("+")) RefuseSyntax("a possessive repeat", repeat.place);
    if (!quoting_) Take("?");  // A lazy repeat allows the same texts.
    repeat.children.push_back(std::move(item));
    return repeat;
  }

  static std::pair<size_t, size_t> Counts(std::string_view quantifier) {
    if (quantifier == "*") return {0, SyntaxNode::kUnbounded};
    if (quantifier == "+") return {1, SyntaxNode::kUnbounded};
    if (quantifier == "?") return {0, 1};
    const std::string_view inside = quantifier.substr(1, quantifier.size() - 2);
    const auto number = [](std::string_view digits, size_t fallback) -> size_t {
      return Trim(digits).empty() ? fallback : std::stoul(std::string(digits));
    };
    const size_t comma = inside.find(',');
    const size_t min = number(inside.substr(0, comma), 0);
    if (comma == std::string_view::npos) return {min, min};
    return {min, number(inside.substr(comma + 1), SyntaxNode::kUnbounded)};
  }

  SyntaxNode Item() {
    static const Pattern kCharacterEscape =
        Here(R"(\\(?:[pPxo]\{[^}]*\}|N\{\s*U\+[^}]*\}|[pPc].|x[0-9a-fA-F]{0,2}|0[0-7]{0,2}|)"
             R"([dDwWsShHvVNaefnrt]))");
    const size_t place = at_;
    if (quoting_) return NextLiteral();
    if (source_.fields().contains(place)) return FieldValue();
    for (const auto& [syntax, name] : UnsupportedSyntax()) {
      if (syntax.MatchEnd(text_, place)) RefuseSyntax(name, place);
    }
    if (text_[at_] == '(') return Group();
    if (text_[at_] == '[') return Class(BracketedClass(), place);
    if (const std::optional<Anchor> anchor = TakeAnchor()) {
      return {.kind = SyntaxNode::kAnchor, .place = place, .anchor = *anchor};
    }
    if (Take(".")) return Class(options_.dot_all ? "(?s)." : ".", place);
    if (const auto escape = Take(kCharacterEscape)) return Class(std::string(*escape), place);
    Take("\\");
    return NextLiteral();
  }

  std::optional<Anchor> TakeAnchor() {
    if (Take("^")) return options_.multiline ? Anchor::kLineStart : Anchor::kTextStart;
    if (Take("$")) return options_.multiline ? Anchor::kLineEnd : Anchor::kTextEndOrLastNewline;
    if (Take("\\A")) return Anchor::kTextStart;
    if (Take("\\z")) return Anchor::kTextEnd;
    if (Take("\\Z")) return Anchor::kTextEndOrLastNewline;
    if (Take("\\b")) return Anchor::kWordBoundary;
    if (Take("\\B")) return Anchor::kNoWordBoundary;
    return std::nullopt;
  }

  SyntaxNode Group() {
    static const Pattern kOptions = Here(R"(\(\?[-^a-zA-Z]*[:)])");
    static const Pattern kOpening = Here(R"(\((?:\?(?:\||P?<[^>]*>|'[^']*'))?)");
    const PatternOptions outside = options_;
    if (const std::optional<std::string_view> options = Take(kOptions)) {
      options_.Change(*options);
      // Options without a colon hold for the rest of the group that they stand in.
      if (options->ends_with(')')) return {.kind = SyntaxNode::kSequence, .place = at_};
    } else {
      Take(kOpening);
    }
    SyntaxNode group = Choice();
    Take(")");
    options_ = outside;
    return group;
  }

  [[nodiscard]] const std::string& ValueOf(const PatternSource::Field& field) {
    const std::string& value = fields_.at(field.name);
    field_bytes_ += value.size();
    if (field_bytes_ > kMostFieldBytes) {
      RefuseSize(fmt::format("its fields hold more than {} bytes", kMostFieldBytes));
    }
    return value;
  }

  SyntaxNode FieldValue() {
    const PatternSource::Field& field = source_.fields().at(at_);
    SyntaxNode sequence{.kind = SyntaxNode::kSequence, .place = at_};
    for (std::string_view rest = ValueOf(field); !rest.empty();) {
      sequence.children.push_back(Literal(PopCodePoint(rest), at_));
    }
    at_ = field.end;
    return sequence;
  }

  std::string BracketedClass() {
    // A closing bracket is a member if it comes first, is escaped or quoted, or ends [:alpha:].
    static const Pattern kClass = Here(R"((?s)\[(?:\\E|\\Q\\E)*+\^?+(?:\\E|\\Q\\E)*+\]?+)"
                                       R"((?:\\Q.*?\\E|\\c?.|\[:\^?[a-z]+:\]|[^\]])*+\])");
    const size_t end = kClass.MatchEnd(text_, at_).value_or(0);
    Assert(end > at_, "a class that PCRE2 has accepted is closed");

    std::string filled;
    while (at_ < end) {
      const auto field = source_.fields().find(at_);
      if (field == source_.fields().end()) {
        filled += text_[at_++];
        continue;
      }
      const std::string& value = ValueOf(field->second);
      // A class cannot be empty, so an empty field becomes the surrogates, which match no text.
      filled += value.empty() ? "\\p{Cs}" : EscapeForPattern(value);
      at_ = field->second.end;
    }
    return filled;
  }

  SyntaxNode NextLiteral() {
    const size_t place = at_;
    std::string_view rest = text_.substr(at_);
    const char32_t code = PopCodePoint(rest);
    at_ = text_.size() - rest.size();
    return Literal(code, place);
  }

  SyntaxNode Literal(char32_t code, size_t place) {
    const std::string item = fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(code));
    if (options_.caseless && HasCase(code)) return Class(item, place);
    return Character(item, place, [&] { return CodePoints{{code, code + 1}}; });
  }

  static bool HasCase(char32_t code) {
    static const Pattern kCased(R"(\p{Cased}|\p{Changes_When_Casemapped})", "");
    std::string character;
    AppendCodePoint(code, character);
    return kCased.FoundIn(character);
  }

  SyntaxNode Class(const std::string& item, size_t place) {
    const std::string with_options = options_.caseless ? "(?i)" + item : item;
    return Character(with_options, place, [&] {
      if (++class_count_ > kMostCharacterClasses) {
        RefuseSize(fmt::format("it has more than {} different classes and caseless letters",
                               kMostCharacterClasses));
      }
      return At(source_.Name(), [&] { return CodePointsOf(with_options); });
    });
  }

  // Items that are spelled alike share one set.
  template <class F>
  SyntaxNode Character(const std::string& spelling, size_t place, F code_points) {
    const auto [set, is_new] = sets_.try_emplace(spelling, tree_.character_sets.size());
    if (is_new) tree_.character_sets.push_back(code_points());
    return {.kind = SyntaxNode::kCharacter, .place = place, .characters = set->second};
  }

  SyntaxTree& tree_;
  const PatternSource& source_;
  std::string_view text_;
  const std::map<std::string, std::string>& fields_;

  size_t at_ = 0;
  bool quoting_ = false;  // Between \Q and \E.
  PatternOptions options_;
  std::map<std::string, size_t> sets_;
  size_t class_count_ = 0;
  size_t field_bytes_ = 0;
};

}  // namespace

SyntaxTree ParsePattern(PatternSource source, const std::map<std::string, std::string>& fields) {
  SyntaxTree tree{std::move(source)};
  tree.root = PatternParser(tree, fields).Choice();
  return tree;
}

}  // namespace decodelab
