#include "decodelab/answers/answer_reader.h"

#include "decodelab/base/strings.h"
#include "support.h"

namespace decodelab {
namespace {

constexpr std::string_view kNone = "<none>";

Settings OfType(const std::string& type, const std::string& match = "first") {
  return Settings().Set(option::kAnswerType, type).Set(option::kAnswerMatch, match);
}

// Each case is a text and its answer.
void ExpectAnswers(const Settings& keys,
                   const std::vector<std::pair<std::string_view, std::string_view>>& cases,
                   const Strings& stops = {}) {
  const AnswerReader reader(keys);
  for (const auto& [text, answer] : cases) {
    EXPECT_EQ(reader.Read(text, stops).value_or(std::string(kNone)), answer) << text;
  }
}

TEST(Answers, TextIgnoresCaseQuotesFinalPunctuationAndAnArticle) {
  ExpectAnswers({}, {{" Paris", "paris"},
                     {" \"The Hague.\" ", "hague"},
                     {"«PARIS»!", "paris"},
                     {"an apple", "apple"},
                     {"Theodore", "theodore"},
                     {" A", "a"},
                     {"A.", "a"},
                     {"Straße", "strasse"},
                     {"Zu\u0308rich", "zürich"},
                     {"東京。", "東京"},
                     {"C#", "c#"},
                     {"St. Louis", "st. louis"},
                     {" ... ", kNone},
                     {"", kNone}});
}

TEST(Answers, TextIsTheFirstFilledLineBeforeAnyStop) {
  ExpectAnswers({}, {{"\n \r\n Rome\r\nParis", "rome"}});
  ExpectAnswers({}, {{" Rome, Italy.", "rome"}, {" Rome. Italy,", "rome"}, {", Rome", kNone}},
                {".", ","});
}

TEST(Answers, ExactChangesNothing) {
  ExpectAnswers(OfType("exact"), {{" The Hague. \nNext", " The Hague. "}, {" \n", kNone}});
}

TEST(Answers, ANumberHasItsSignThousandsAndDecimals) {
  ExpectAnswers(OfType("number"), {{"It is 45, in all", "45"},
                                   {"9,000.", "9000"},
                                   {"#### -7", "-7"},
                                   {"So\n\nit costs $1,234,567.50", "1234567.5"},
                                   {"−3 or -$3", "-3"},
                                   {"a loss of -$3", "-3"},
                                   {R"(-\$5)", "-5"},
                                   {"答案是-5", "-5"},
                                   {R"(\boxed{1{,}000})", "1000"},
                                   {R"(10,\!000)", "10000"},
                                   {R"(1\,000\,000)", "1000000"},
                                   {"1\u202f000", "1000"},
                                   {"007.0", "7"},
                                   {"-0.0", "0"},
                                   {"about .5", "0.5"},
                                   {"1.5e3", "1500"},
                                   {"3 eggs", "3"},
                                   {"12,34", "12"},
                                   {"12345678901234567891", "12345678901234567891"},
                                   {"seven", kNone}});
}

TEST(Answers, TheLastNumberIsNotMadeNegativeByASubtraction) {
  ExpectAnswers(OfType("number", "last"), {{"10-5", "5"},
                                           {"vitamin B-12", "12"},
                                           {"3 - 10 = -7.", "-7"},
                                           {"1, 2, 3", "3"},
                                           {"First 4.\nThen 1,000.", "1000"}});
  ExpectAnswers(OfType("number", "last"), {{"2 and 3\nQ: 9", "3"}}, {"\nQ:"});
}

TEST(Answers, APatternGivesItsGroupOrElseItsMatch) {
  ExpectAnswers(Settings().Set(option::kAnswer, "is (\\w+)"),
                {{"It is Rome. It is Paris.", "rome"}, {"Rome", kNone}}, {"It"});
  ExpectAnswers(OfType("text", "last").Set(option::kAnswer, "is (\\w+)"),
                {{"It is Rome. It is Paris.", "paris"}});
  ExpectAnswers(OfType("exact").Set(option::kAnswer, "\\b[A-D]\\b"), {{"Answer: C or D", "C"}});
  ExpectAnswers(OfType("exact", "last").Set(option::kAnswer, "(.*)"), {{"é\nñ\n", "ñ"}});
  ExpectAnswers(OfType("number").Set(option::kAnswer, "#### (.*)"),
                {{"2 + 3\n#### 5,000 pens", "5000"}, {"2\n#### none", kNone}});
}

TEST(Answers, AGroupThatTookNoPartIsNoAnswer) {
  ExpectAnswers(Settings().Set(option::kAnswer, R"(is (\d+)?)"), {{"It is unknown", kNone}});
  ExpectAnswers(Settings().Set(option::kAnswer, R"(is (\d+)|#(\d+))"), {{"#4", "4"}});
}

TEST(Answers, AReferenceIsNormalizedButNeverSearched) {
  const AnswerReader words(Settings().Set(option::kAnswer, "is (\\w+)"));
  EXPECT_EQ(words.ReadReference(" This is Rome."), "this is rome");
  const AnswerReader numbers(OfType("number"));
  EXPECT_EQ(numbers.ReadReference("2 + 3 = 5\n#### 5.0"), "5");
  EXPECT_EQ(numbers.ReadReference("five"), std::nullopt);
}

// So a text that repeats a sample's `answer` has that answer.
TEST(Answers, ANumberIsItsOwnAnswer) {
  const AnswerReader reader(OfType("number"));
  std::mt19937_64 random = Seeded(1);
  size_t found = 0;
  for (int i = 0; i < 2000; ++i) {
    const std::string text = Mutate("-1,200.50e1", random);
    const std::optional<std::string> answer = IsUtf8(text) ? reader.Read(text, {}) : std::nullopt;
    if (!answer) continue;
    ++found;
    EXPECT_EQ(reader.Read(*answer, {}), answer) << text;
  }
  EXPECT_GT(found, 1000);
}

}  // namespace
}  // namespace decodelab
