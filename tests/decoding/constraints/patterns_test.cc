// The automaton behind `constraint` and `forbid`, against PCRE2.
#include <fmt/ranges.h>

#include "decodelab/decoding/constraints/model_constraints.h"
#include "targets.h"

namespace decodelab {
namespace {

using State = ConstraintState::Pointer;
using testing::HasSubstr;
using testing::ThrowsMessage;

State StartOn(const Strings& pieces, const Settings& cell,
              const ModelConstraints::Fields& fields = {}) {
  return ModelConstraints(Builtin().constraints(), pieces, pieces.size()).Start(cell, fields).start;
}

Strings EveryByte() {
  Strings pieces;
  for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
  return pieces;
}

Settings Matching(const std::string& pattern) {
  return Settings().Set(option::kConstraint, pattern);
}

// `state` is on a vocabulary of every byte.
bool AcceptsBytes(State state, std::string_view bytes) {
  for (const unsigned char byte : bytes) {
    state = state->After(byte);
    if (!state) return false;
  }
  return state->accepts();
}

class RandomPatterns {
 public:
  explicit RandomPatterns(uint64_t seed) : random_(Seeded(seed)) {}

  std::string Next(int depth = 3) {
    if (depth == 0 || random_() % 5 == 0) return random_() % 6 == 0 ? Pick(kAnchors) : Pick(kAtoms);
    const std::string one = Next(depth - 1);
    const std::string other = Next(depth - 1);
    switch (random_() % 6) {
      case 0:
        return "(?:" + one + "|" + other + ")";
      case 1:
        return Pick(kOpenings) + one + ")" + other;
      case 2:
        return Pick(kOpenings) + one + other + ")" + Pick(kRepeats);
      case 3:
        return Pick(kAtoms) + Pick(kRepeats) + other;
      default:
        return one + other;
    }
  }

 private:
  const std::string& Pick(const Strings& choices) { return choices[random_() % choices.size()]; }

  inline static const Strings kAtoms{"a",
                                     "a",
                                     "K",
                                     " ",
                                     "é",
                                     "🦉",
                                     "\\n",
                                     ".",
                                     "\\w",
                                     "\\W",
                                     "\\s",
                                     "\\S",
                                     "[^a]",
                                     "[aé🦉]",
                                     "[]a-k]",
                                     "\\p{L}",
                                     "\\x{fffd}",
                                     "\\Qa\\E",
                                     "\\x61",
                                     "\\N",
                                     "[[:^alpha:]]",
                                     "[\\x{1F900}-\\x{1F9FF}]"};
  inline static const Strings kAnchors{"\\b", "\\B", "^",    "$",     "\\A",
                                       "\\z", "\\Z", "(?i)", "(?#|)a"};
  inline static const Strings kRepeats{"*", "+", "?", "{2}", "{0,2}", "{1,}", "*?", "??", "{,1}"};
  inline static const Strings kOpenings{
      "(", "(?:", "(?i:", "(?s:", "(?m:", "(?ms-i:", "(?|", "(?^:"};
  std::mt19937_64 random_;
};

// Characters whole, cut in pieces, and joined to parts of their neighbours. The Kelvin sign is a
// capital of k.
const Strings kAwkwardPieces{"a",        "k",    " ",    "\n",    "\u212A", "\xC3", "\xA9",
                             "\xF0\x9F", "\xA6", "\x89", "\x89k", "a\xC3",  "É",    "a\n"};

// Walks every sequence of up to three tokens, and counts those that PCRE2 allows.
struct Oracle {
  void Visit(const State& state, const std::string& bytes, size_t room) {
    const std::string text = RepairUtf8(bytes);
    const bool is_allowed = whole.FoundIn(text) && !(forbid && forbid->FoundIn(text));
    ASSERT_EQ(state && state->accepts(), is_allowed) << "on '" << Printable(text) << "'";
    if (is_allowed) ++allowed;
    if (room == 0) return;

    const TokenMask none(kAwkwardPieces.size());
    const TokenMask mask = state ? state->Allowed() : none;
    const TokenMask within = state ? state->AllowedWithin(room) : none;
    const TokenMask completing = state ? state->Completing(mask) : none;
    for (Token token = 0; token < std::ssize(kAwkwardPieces); ++token) {
      const State next = state ? state->After(token) : nullptr;
      ASSERT_EQ(mask.Has(token), next != nullptr);
      ASSERT_EQ(completing.Has(token), next && next->accepts());
      const size_t before = allowed;
      ASSERT_NO_FATAL_FAILURE(Visit(next, bytes + kAwkwardPieces[token], room - 1));
      ASSERT_TRUE(within.Has(token) || allowed == before) << "after '" << Printable(text) << "'";
    }
  }

  Pattern whole;
  std::optional<Pattern> forbid{};
  size_t allowed = 0;
};

TEST(Patterns, MasksAllowJustTheTextsThatPcre2Matches) {
  RandomPatterns patterns(1);
  size_t with_matches = 0;
  size_t refused = 0;
  for (int round = 0; round < 400; ++round) {
    const std::string constraint = round % 4 == 3 ? "" : patterns.Next(1 + round % 3);
    const std::string forbid = round % 4 >= 2 ? patterns.Next(2) : "";
    SCOPED_TRACE("constraint " + constraint + ", forbid " + forbid);
    Oracle oracle{Pattern(constraint.empty() ? "" : "\\A(?:" + constraint + ")\\z", "")};
    if (!forbid.empty()) oracle.forbid.emplace(forbid, "");
    State start;
    try {
      start = StartOn(kAwkwardPieces, Matching(constraint).Set(option::kForbid, forbid));
    } catch (const UserError& error) {
      ASSERT_THAT(error.what(), testing::ContainsRegex("matches nothing|found in every text"));
      ++refused;
    }
    ASSERT_NO_FATAL_FAILURE(oracle.Visit(start, "", 3));
    if (oracle.allowed > 0) ++with_matches;
  }
  EXPECT_GT(with_matches, 200);
  EXPECT_GT(refused, 10);
}

// So a mask that allows a token is right to: some text can follow. A walk at random finds one.
TEST(Patterns, NoAllowedByteIsADeadEndAndEveryFinishedTextMatches) {
  RandomPatterns patterns(2);
  auto random = Seeded(3);
  size_t finished = 0;
  for (int round = 0; round < 150; ++round) {
    const Settings cell =
        Matching(patterns.Next()).Set(option::kForbid, round % 2 == 0 ? "" : "aK|\\s$");
    SCOPED_TRACE(cell.Get(option::kConstraint));
    State state;
    try {
      state = StartOn(EveryByte(), cell);
    } catch (const UserError& error) {
      ASSERT_THAT(error.what(), HasSubstr("matches nothing"));
      continue;
    }
    for (std::string bytes; bytes.size() < 40;) {
      if (state->accepts()) {
        ASSERT_TRUE(IsAllowedText(RepairUtf8(bytes), cell)) << Printable(RepairUtf8(bytes));
        ++finished;
      }
      const std::vector<Token> allowed = state->Allowed().Tokens();
      ASSERT_TRUE(state->accepts() || !allowed.empty()) << Printable(RepairUtf8(bytes));
      if (allowed.empty()) break;
      const Token token = allowed[random() % allowed.size()];
      bytes += static_cast<char>(token);
      state = state->After(token);
    }
  }
  EXPECT_GT(finished, 150);
}

TEST(Patterns, ReadBrokenBytesAsTheSavedTextDoes) {
  auto random = Seeded(5);
  constexpr std::string_view kBytes =
      "a\x80\x8F\x90\x9F\xA0\xBF\xC0\xC2\xE0\xE1\xED\xF0\xF1\xF4\xF5";
  for (int round = 0; round < 1000; ++round) {
    std::string bytes;
    while (bytes.size() < 6) bytes += kBytes[random() % kBytes.size()];
    const std::string text = RepairUtf8(bytes);
    ASSERT_TRUE(AcceptsBytes(StartOn(EveryByte(), Matching(text)), bytes)) << text;
  }
}

TEST(Patterns, TheRestOfTheSyntaxMeansWhatItDoesInPcre2) {
  const Strings texts{"",   "a",  "ab", "aB", "abb", "a b", "a#",   "aaaa", "a{x",  "]",
                      "\\", "\t", "1",  "a|", "b",   "B",   "a{,}", "é",    "\x01", "aa"};
  for (const char* pattern : {"(?x) a \\  b # |a\n | a[#]",
                              "(?x)a b +",
                              "a(?i)b|b",
                              "(a(?i)b)b",
                              "(?<n>a)(?'m'b)(?P<o>b)?",
                              "\\Qa|\\E",
                              "\\Qab\\E+",
                              "\\Qa",
                              "(a{2}){2}",
                              "a{ 1, 2 }",
                              "a{x",
                              "a{,}",
                              "[]]|[\\\\]",
                              "[\\Q]\\E]",
                              "\\cI|\\o{141}|\\011",
                              "\\N{U+e9}|\\N{2}",
                              "\\pL\\PN",
                              "\\h|\\d",
                              "a\\E+\\Q\\E?",
                              "(?U)a+b?",
                              "(?n)(a)|",
                              "\\01",
                              "(?i)[^b]",
                              "[^]a]",
                              "[\\E^\\Q\\E]]",
                              "[[:a]",
                              "[\\c]1]",
                              "[\\]a]",
                              "(?J)(?<n>a)|(?<n>b)"}) {
    const State start = StartOn(EveryByte(), Matching(pattern));
    const Pattern whole(fmt::format("\\A(?:{}\\E{})\\z", pattern,
                                    std::string_view(pattern).starts_with("(?x)") ? "\n" : ""),
                        "");
    for (const std::string& text : texts) {
      EXPECT_EQ(AcceptsBytes(start, text), whole.FoundIn(text)) << pattern << " on " << text;
    }
  }
}

TEST(Patterns, AFieldIsLiteralText) {
  const auto accepts = [](const std::string& pattern, const std::string& value, const char* text) {
    return AcceptsBytes(StartOn(EveryByte(), Matching(pattern), {{"x", value}}), text);
  };
  EXPECT_TRUE(accepts("<{x}>", "a.*(\\E", "<a.*(\\E>"));
  EXPECT_FALSE(accepts("<{x}>", "a.", "<ab>"));
  EXPECT_TRUE(accepts("{x}{2}", "ab", "abab"));
  EXPECT_TRUE(accepts("(?ix) {x} !", "É b", "é B!"));
  EXPECT_TRUE(accepts("[{x}]+", "^a-c]", "]-^"));
  EXPECT_FALSE(accepts("[{x}]+", "^a-c]", "b"));
  EXPECT_TRUE(accepts("a{x}[b{x}]", "", "ab"));

  const auto fields = [](const std::string& pattern) {
    return ConstraintFields(Builtin().constraints(), Matching(pattern));
  };
  EXPECT_EQ(fields(R"(\d{2,3}\p{L}\P{N}\x{e9}\N{U+41}\{a}\Q{b}\E(?#{c}))"), Strings());
  EXPECT_EQ(fields(R"(\d{_a}\\{meta.last name}{é})"), Strings({"_a", "meta.last name", "é"}));
}

TEST(Patterns, AreRefusedWithTheCauseAndThePlace) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"éé(a", "is wrong at character 4: missing closing parenthesis"},
      {"{x}a**", "'{x}a**' is wrong at character"},
      {"é(?=a)", "has a look-ahead at character 1"},
      {"a(?<!a)", "has a look-behind at character 1"},
      {"(a)\\1", "has a back-reference at character 3"},
      {"(?<n>a)\\k{n}", "has a back-reference at character 7"},
      {"a(?R)?", "has recursion at character 1"},
      {"(?>a)", "has an atomic group at character 0"},
      {"ab*+", "has a possessive repeat at character 2"},
      {"(a)?(?(1)b)", "has a conditional group at character 4"},
      {"a(*SKIP)", "has a verb"},
      {"a\\R", "has \\R at character 1"},
      {"(?aD)\\d", "has one of the options"},
      {"ab\\bcd", "matches nothing: no text gets past character 4"},
      {"a[^\\s\\S]b", "matches nothing: no text gets past character 1"},
      {"(?:a{1000}){1000}", "is too large at character 3"},
      {".*a.{20}", "is too large at character"}};
  for (const auto& [pattern, message] : cases) {
    EXPECT_THAT([&] { StartOn(EveryByte(), Matching(pattern), {{"x", ""}}); },
                ThrowsMessage<UserError>(HasSubstr(message)));
  }
  EXPECT_THAT(
      [] { StartOn(EveryByte(), Settings().Set(option::kForbid, "e*")); },
      ThrowsMessage<UserError>(HasSubstr("forbid: the pattern 'e*' is found in every text")));
  EXPECT_THAT([] { StartOn(EveryByte(), Matching("a+b").Set(option::kForbid, "ab")); },
              ThrowsMessage<UserError>(HasSubstr("'ab' is found in all its matches")));
}

TEST(Patterns, MustFitInTheTokensThatThereAre) {
  const State start = StartOn({"a", "aa", "aaab", "b"}, Matching("a{7}b"));
  EXPECT_TRUE(start->Check(Settings().Set(option::kMaxNewTokens, 3)).empty());
  EXPECT_THAT(
      [&] { return start->Check(Settings().Set(option::kMaxNewTokens, 2)); },
      ThrowsMessage<UserError>(HasSubstr("needs at least 3 tokens, but max_new_tokens is 2")));
  EXPECT_EQ(start->AllowedWithin(3).Tokens(), std::vector<Token>{1});
}

TEST(Patterns, WarnWithAPatternThatHoldsTheStopStrings) {
  const Settings stops = Settings().Set(option::kStop, {"\n", "."});
  const Strings warnings = StartOn(EveryByte(), Matching("yes|no"))->Check(stops);
  const std::string advised = R"((?:yes|no)(?s:\n.*|\..*)?)";
  ASSERT_THAT(warnings, testing::ElementsAre(testing::EndsWith(advised)));
  const State start = StartOn(EveryByte(), Matching(advised));
  EXPECT_TRUE(start->Check(stops).empty());
  for (const char* text : {"yes", "no\n\n", "no.\""}) EXPECT_TRUE(AcceptsBytes(start, text));

  const auto advice = [&](const Settings& cell) {
    return StartOn(EveryByte(), cell)->Check(stops).at(0);
  };
  EXPECT_THAT(advice(Matching("^a$")), HasSubstr("as (?:^a)(?s:"));
  EXPECT_THAT(advice(Matching("(?x) a # one letter")), HasSubstr("make the patterns allow"));
  EXPECT_THAT(advice(Matching("a").Set(option::kForbid, "\\W")),
              HasSubstr("make the patterns allow"));
}

TEST(Patterns, ALongListOfWordsCanBeForbidden) {
  auto random = Seeded(6);
  Strings words(2000);
  for (std::string& word : words) {
    while (word.size() < 7) word += static_cast<char>('a' + random() % 26);
  }
  const std::string pattern = fmt::format("(?i)\\b({})\\b", fmt::join(words, "|"));
  const State start = StartOn(EveryByte(), Settings().Set(option::kForbid, pattern));
  EXPECT_FALSE(AcceptsBytes(start, "a " + words[1234] + "."));
  EXPECT_TRUE(AcceptsBytes(start, "a " + words[1234] + "s."));
}

}  // namespace
}  // namespace decodelab
