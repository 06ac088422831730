#include "decodelab/answers/answer_reader.h"

#include <fmt/format.h>

#include "decodelab/base/strings.h"
#include "support.h"

namespace decodelab {
namespace {

constexpr std::string_view kNone = "<none>";

Settings OfType(const std::string& type, const std::string& match = "auto") {
  return Settings().Set(option::kAnswerType, type).Set(option::kAnswerMatch, match);
}

// How the replies came about.
struct Situation {
  Strings stops{};
  bool is_cut = false;
  bool is_chat = false;
  std::string prompt{};
};

// Each case is a text and its answer.
void ExpectAnswers(const Settings& keys,
                   const std::vector<std::pair<std::string_view, std::string_view>>& cases,
                   const Situation& situation = {}) {
  const AnswerReader reader(keys);
  const ReplyContext context =
      reader.ContextOf(situation.prompt, {}, situation.stops, situation.is_chat);
  for (const auto& [text, answer] : cases) {
    EXPECT_EQ(reader.Read(text, situation.is_cut, context).value_or(std::string(kNone)), answer)
        << text;
  }
}

void ExpectAllAre(const std::string& type, std::string_view answer,
                  const std::vector<std::string_view>& texts) {
  for (const std::string_view text : texts) ExpectAnswers(OfType(type), {{text, answer}});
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

TEST(Answers, TextIgnoresMarkupAndTheSpellingOfSpacesApostrophesAndNumbers) {
  ExpectAllAre(
      "text", "oslo",
      {"**Oslo**.", "**Oslo.**", "*Oslo*", "_Oslo_", "`Oslo`", "# Oslo", R"(\text{Oslo})"});
  ExpectAnswers({}, {{"New\u00a0York", "new york"},
                     {"New  York", "new york"},
                     {"O’Neill", "o'neill"},
                     {"A*", "a*"},
                     {"snake_case_name", "snake_case_name"},
                     {"12.0", "12"},
                     {"1,200", "1200"},
                     {"007", "007"}});
}

TEST(Answers, TextIsWhatIsAnnouncedOrElseTheFirstFilledLineBeforeAnyStop) {
  ExpectAllAre("text", "oslo",
               {"\n \r\n Oslo\r\nParis", "Hm.\nThe answer is Oslo. It is cold.",
                "**Answer:** Oslo\nMore", "Answer: **Oslo**, the capital",
                R"(So \boxed{\text{Oslo}})", "The answer is Oslo because it is.",
                "The capital is **Oslo**.", "Think.\n#### Oslo", "Oslo\n#### Notes\nIt is cold.",
                "Oslo.\nThe answer is based on a map.", "Oslo\nThis answer is short."});
  ExpectAnswers({}, {{"The answer is J. K. Rowling.", "j. k. rowling"}});
  ExpectAnswers({}, {{" Rome, Italy.", "rome"}, {" Rome. Italy,", "rome"}, {", Rome", kNone}},
                {.stops = {".", ","}});
  ExpectAnswers(OfType("text", "first"), {{"Rome\nAnswer: Oslo", "rome"}});
}

TEST(Answers, ExactChangesNothing) {
  ExpectAnswers(OfType("exact"), {{" The Hague. \nNext", " The Hague. "}, {" \n", kNone}});
}

TEST(Answers, ANumberHasItsSignThousandsAndDecimals) {
  ExpectAnswers(OfType("number", "first"), {{"It is 45, in all", "45"},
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
                                            {"12345678901234567891", "12345678901234567891"},
                                            {"none", kNone}});
}

TEST(Answers, ANumberIsReadAsEachCountryWritesIt) {
  ExpectAllAre("number", "1234.5",
               {"1,234.5", "1.234,5", "1 234,5", "1\u00a0234.5", "1234,5", "1'234.5",
                "１２３４．５", "১২৩৪.৫", R"(1.2345 \times 10^3)", "1.2345 × 10³"});
  ExpectAnswers(OfType("number"), {{"12,34", "12.34"},
                                   {"0,125", "0.125"},
                                   {"1,125", "1125"},
                                   {"1.125", "1.125"},
                                   {"1.125.000", "1125000"},
                                   {"1,00,000", "100000"},
                                   {"1,2,3", "3"},
                                   {"5 100-dollar notes", "100"}});
}

TEST(Answers, ANumberIsItsWholeValue) {
  ExpectAnswers(OfType("number"), {{"3/4", "0.75"},
                                   {"2/6", "1/3"},
                                   {"-3 1/4 hours", "-3.25"},
                                   {"2½", "2.5"},
                                   {R"(4\dfrac{1}{3})", "13/3"},
                                   {R"(\frac12)", "0.5"},
                                   {"5^2", "25"},
                                   {"2^{-2}", "0.25"},
                                   {"1.5 million", "1500000"},
                                   {"at 4:30", "4:30"},
                                   {R"(5\sqrt{3})", R"(5\sqrt{3})"},
                                   {"1/0", "1/0"},
                                   {"9^999", "9^999"},
                                   {"3/4/2020", "3/4/2020"},
                                   {R"(\boxed{8x})", "8x"},
                                   {R"(\boxed{3} or \boxed{8})", "3, 8"}});
  ExpectAllAre("number", "54",
               {"54 cm^2", "54 m²", "54 m2", R"(\boxed{54 \text{ cm}^2})", R"(\boxed{54^\circ})",
                R"(\boxed{x = 54})", "54%", "54 is x_1"});
}

TEST(Answers, AnAnnouncedNumberWinsOverTheLast) {
  ExpectAllAre("number", "8",
               {"The answer is 5 + 3 = 8, of 9.", "The answer is **8**. On to problem 2!",
                "The answer is 8 because 8 - 3 = 5.", "The answer is eight, not 9.",
                "### Final Answer\n8 of 9", "Final answer:\n\\[\n8\n\\]\nStep 2", "#### 8\nOf 9",
                "A: 8\nOf 9", "<answer>8</answer> 9", R"(\boxed{8}. The answer is 9. \boxed{})",
                "The answer is 5? No. Final answer: he has 8.", "8\n\nThat is 5 and 3.",
                "He needs **8** buses for the 240 pupils.", "Eight."});
  ExpectAllAre("number", "8",
               {"#### 1. Add\n5 + 3 = 8", "Answer:\n1. Add 5 and 3.\n2. We get 8.",
                "If the answer is 5, it fails. So 8.", "5\n+ 3\n= 8", "**Step 2** gives 8"});
}

TEST(Answers, TheLastNumberIsNotMadeNegativeByASubtraction) {
  ExpectAnswers(OfType("number", "last"), {{"10-5", "5"},
                                           {"vitamin B-12", "12"},
                                           {"3 - 10 = -7.", "-7"},
                                           {"1, 2, 3", "3"},
                                           {"The answer is 4.\nThen 1,000.", "1000"}});
  ExpectAnswers(OfType("number", "last"), {{"2 and 3\nQ: 9", "3"}}, {.stops = {"\nQ:"}});
}

TEST(Answers, AChoiceIsALetterThatIsNoWord) {
  ExpectAllAre("choice", "c",
               {"c", "(C)", "C)", "**C**", "C. whale\n\nA trout is a fish, and so is B.",
                "C\n\nA. is wrong", "A whale is a mammal.\nSo C", "I think it's C.",
                "The correct option is (c).", "The answer is option C because A is wrong",
                "Answer: A whale, so C", "A) no\nB) no\nC) yes", R"(\boxed{\text{C}})", "答案是C。",
                "It is **C**, not D.", "So C, as in the U.S.A. at 5 °F"});
  ExpectAnswers(OfType("choice"), {{"A whale, I think.", kNone},
                                   {"The answer is a whale.", kNone},
                                   {"The answer is A because of B.", "a"},
                                   {"I pick option A here.", "a"}});
  ExpectAnswers(OfType("choice", "first"), {{"Not B but C", "b"}});
}

TEST(Answers, AnExpressionKeepsItsSpelling) {
  ExpectAllAre("math", "x^2 + 1",
               {"x^2 + 1", "**x^2 + 1**", "So it is $x^2 + 1$.", "With 2 we get\n$$\nx^2 + 1\n$$",
                R"(Of 3, \( x^2 + 1 \) is left.)", "So the result is x^2 + 1.",
                "The final answer is $x^2 + 1$. I hope that 1 is right.",
                R"(\boxed{3}? No, \boxed{x^2 + 1})"});
  ExpectAnswers(OfType("math"), {{"It costs $5 and then $6.", "6"},
                                 {R"(\boxed{\{1, 2\}})", R"(\{1, 2\})"},
                                 {"1e-3", "0.001"},
                                 {"I do not know.", kNone}});
}

TEST(Answers, AThoughtIsNotRead) {
  ExpectAnswers(OfType("number"), {{"<think>\\boxed{7}</think>\n\n42", "42"},
                                   {"So 7.</think>It is 42.", "42"},
                                   {"<think>It is 42", kNone},
                                   {"<think>It is 42.</think>", kNone},
                                   {"<think>1</think>2<think>3", kNone}});
  for (const char* prompt : {"<|assistant|><think>\n", "Assistant: <think>Let me"}) {
    ExpectAnswers(OfType("number"), {{"It is 42.", kNone}, {"7</think>42", "42"}},
                  {.prompt = prompt});
  }
  for (const char* prompt : {"<think>\n\n</think>\n\n", "Reason in <think> tags.\nA:"}) {
    ExpectAnswers(OfType("number"), {{"It is 42.", "42"}}, {.prompt = prompt});
  }
  ExpectAnswers(OfType("number").Set(option::kThinkingEnd, "[/THINK]"),
                {{"[THINK]7[/THINK]42", "42"}, {"[THINK]7", kNone}});
  ExpectAnswers(Settings().Set(option::kAnswer, R"(</think>\s*(.*))"),
                {{"Hm</think> Oslo", "oslo"}});
  ExpectAnswers(OfType("number").Set(option::kThinkingEnd, ""), {{"<think>7", "7"}});
}

TEST(Answers, ACutReplyHasOnlyAnAnswerThatWasAnnouncedAndEnded) {
  for (const bool is_chat : {true, false}) {
    for (const char* match : {"auto", "last"}) {
      ExpectAnswers(OfType("number", match),
                    {{"The number of fish is 2", kNone},
                     {"There are 2 fish, and", kNone},
                     {"The answer is 2", kNone},
                     {"The answer is 2.", kNone},
                     {"The answer is 2 + 3", kNone},
                     {"#### 2", kNone},
                     {R"(\boxed{2)", kNone},
                     {R"(\boxed{20} so 3)", "20"},
                     {"The answer is 20. To check, 4", "20"}},
                    {.is_cut = true, .is_chat = is_chat});
    }
  }
  const Situation chat{.is_cut = true, .is_chat = true};
  ExpectAnswers({}, {{"Oslo\nIt is", kNone}, {"Answer: New", kNone}, {"Answer: Oslo\nIt", "oslo"}},
                chat);
  ExpectAnswers(OfType("choice"), {{"A", kNone}, {"Answer: B", kNone}, {"Answer: B.", "b"}}, chat);
  ExpectAnswers(OfType("number", "first"), {{"2 and", kNone}}, chat);
  ExpectAnswers(OfType("number").Set(option::kAnswer, R"(is (\d+))"),
                {{"It is 2", kNone}, {"It is 20 and", "20"}}, chat);
  ExpectAnswers(OfType("number").Set(option::kAnswer, R"(\d+)"), {{"20 and", kNone}}, chat);
}

TEST(Answers, APlainContinuationEndsAtItsFirstLineOrItsNextQuestion) {
  const Situation plain{.is_cut = true, .prompt = "Q: 1 + 1?\nA: 2\nQ: 2 + 2?\nA:"};
  ExpectAnswers(OfType("number"),
                {{" It is 4.\nQ: 3 + 3?\nA: 6\nQ", "4"}, {" 4\n3 + 3 = 6", "4"}, {" 4", kNone}},
                plain);
  ExpectAnswers(OfType("choice"), {{" B", "b"}}, plain);
  ExpectAnswers({}, {{" Oslo", "oslo"}, {" Oslo\nQ: Peru?\nA: Lima\n", "oslo"}}, plain);
}

TEST(Answers, AQuestionThatTheModelMakesUpIsNotRead) {
  const Situation examples{.is_cut = true, .prompt = "Peru?\nAnswer: Lima\n\nNorway?\nAnswer:"};
  ExpectAnswers({}, {{" Oslo\n\nName Italy's.\nAnswer: Rome\n\nAnd", "oslo"}}, examples);
  ExpectAnswers(OfType("choice"), {{" C\n\n0 + 1?\nA. 1\nB. 2\nAnswer: A\n", "c"}}, examples);
  ExpectAnswers(OfType("number"),
                {{" 4 and 3.\nThat is 7.\n\nBob has 1.\nAdd 1.\nAnswer: 2\n", "7"},
                 {" It is 7.\nAdd 1 and 1.\nAnswer: 2\n", "7"}},
                examples);
  ExpectAnswers(OfType("number"),
                {{" Add them.\n4 + 3\nAnswer: 7\nOf 9", "7"},
                 {" It is 7.\nAnd 1 + 1?\nAnswer: 2\n", "7"},
                 {" 7\nAdd 1 and 1.\nAnswer: 2\n", "7"}},
                {.prompt = "What is 4 + 3?\nAnswer:"});
}

TEST(Answers, NotEveryMentionOfAnAnswerAnnouncesOne) {
  ExpectAllAre(
      "choice", "b",
      {"The correct answer is B.\n\nThe incorrect answer is C.", "B\nThe incorrect option is C"});
  ExpectAnswers({}, {{"Oslo\n\nTell me if my answer is unclear.", "oslo"}});
  ExpectAnswers(OfType("number"), {{"A: 5 apples\nB: 13 apples\nThat is 18.", "18"},
                                   {"The answer is twenty five, 25", "25"},
                                   {"{}_5\nfoo", "5"}});
}

TEST(Answers, AReplyThatOffersSeveralAnswersHasThemAll) {
  ExpectAnswers(OfType("choice"), {{"Answer: A and C", "a, c"},
                                   {R"(\boxed{A, C})", "a, c"},
                                   {"The answer is **B** or **C**.", "b, c"},
                                   {"None of A, B, C or D is correct.", "a, b, c, d"},
                                   {"The answer is B, and C is wrong.", "b"}});
  ExpectAnswers(OfType("number"), {{"The answer is 5 or 6.", "5 or 6"},
                                   {"The answer is 0.5 or 1/2.", "0.5"},
                                   {"The answer is 0.5 or 50%.", "0.5"}});
  ExpectAnswers(OfType("math"), {{R"($x=\boxed{1}$ and $x=\boxed{2}$.)", "1, 2"},
                                 {"The answer is $1$ or $2$.", "1, 2"}});
}

TEST(Answers, WhatIsRejectedOrOnlyAddedIsPassedOver) {
  ExpectAllAre("choice", "b",
               {"It is (B) vitamin C.", "I would go with B rather than C.", "故选B。A错误。",
                R"({"answer": "b"})"});
  ExpectAllAre(
      "number", "18",
      {"So the answer is 10? Wait, no: 10 + 8 = 18.", "He has 18.\n\n**Check:** 18 + 2 = 20",
       "So she made 18 cookies (6 / 3).", "18 seeds in each of the 9 beds.",
       R"({"answer": 18, "confidence": 0.95})", "Ответ: 18 рублей за 2 дня.",
       "<thinking>The answer is 4.</thinking>\nIt is 18.", "[THINK]Answer: 4[/THINK]18"});
  ExpectAnswers(OfType("number"), {{"One way to see it: each gets five.", kNone},
                                   {"Answer: one third", kNone},
                                   {"The answer is negative 5.", "-5"},
                                   {"It costs $5k.", "5000"},
                                   {"一共有3万人。", "30000"},
                                   {R"(\boxed{3i})", "3i"}});
}

// Whatever a model writes at a high temperature, reading it does not throw.
TEST(Answers, AnyMixOfMarksIsRead) {
  const Strings pieces = Split(
      R"(1|23|0|.|,|/|^|_|{|}|*|**|$|-|=|:|(|)|\|\frac|\boxed{|\text{|\(|\)| |½|²|e|x|A|Answer:|####|)"
      "\n|\n\n|\r|the answer is |million|\\times|√|%|?|<answer>|</answer>",
      '|');
  std::mt19937_64 random = Seeded(3);
  for (const char* type : {"text", "number", "choice", "math", "exact"}) {
    const AnswerReader reader(OfType(type));
    const ReplyContext context = reader.ContextOf("Answer:", {}, {}, /*is_chat=*/false);
    for (int i = 0; i < 20'000; ++i) {
      std::string text;
      for (uint64_t n = random() % 12; n > 0; --n) text += pieces[random() % pieces.size()];
      EXPECT_NE(reader.Read(text, i % 2 == 0, context), "") << text;
      EXPECT_EQ(std::ranges::count(reader.Accepted({&text, 1}), ""), 0) << text;
    }
  }
}

TEST(Answers, APatternGivesItsGroupOrElseItsMatch) {
  ExpectAnswers(Settings().Set(option::kAnswer, "is (\\w+)"),
                {{"It is Rome. It is Paris.", "rome"}, {"Rome", kNone}}, {.stops = {"It"}});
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

TEST(Answers, AReferenceStandsForWhatItAnnouncesAndIsNeverSearched) {
  const auto accepted = [](const Settings& keys, const std::string& reference) {
    return AnswerReader(keys).Accepted({&reference, 1});
  };
  EXPECT_EQ(accepted(Settings().Set(option::kAnswer, "is (\\w+)"), " This is Rome."),
            Strings{"this is rome"});
  EXPECT_EQ(accepted(OfType("number"), "2 + 3 = 5\n#### 5.0"), Strings{"5"});
  EXPECT_EQ(accepted(OfType("number"), "five"), Strings());
  EXPECT_EQ(accepted(OfType("text"), "A: Rome"), Strings{"rome"});
  EXPECT_EQ(accepted(OfType("math"), R"(So $\boxed{2x}$ is 3.)"), Strings{"2x"});
  EXPECT_EQ(accepted(OfType("math"), R"(\text{Evelyn})"), Strings{"evelyn"});
  EXPECT_EQ(accepted(OfType("choice"), "2"), Strings{"c"});
}

TEST(Answers, TheReferencesChooseTheType) {
  const std::vector<std::pair<Strings, std::string>> cases{
      {{}, "text"},
      {{" 2", "", "$1,200", "3/4", "15%", "18 dollars", "4:30", "So 3.\n#### 18", "A: 18"},
       "number"},
      {{"A", "(b)", " C."}, "choice"},
      {{"2", R"(\sqrt{2})"}, "math"},
      {{"Oslo", "4a-2"}, "math"},
      {{"[0, 1]"}, "math"},
      {{"2", "B"}, "text"},
      {{"B-52", "1914-1918", "AC/DC", "n/a", "C++", "the 1990s", "1990s", "3D", "$5 and $6"},
       "text"},
      {{"def f(x):\n    return x + 1"}, "text"}};
  for (const auto& [references, type] : cases) {
    AnswerTypeChooser chooser;
    for (const std::string& reference : references) chooser.Add(reference);
    EXPECT_EQ(NameOf(chooser.type()), type) << testing::PrintToString(references);
  }
}

// So a text that repeats a sample's `answer` has that answer.
TEST(Answers, ANumberIsItsOwnAnswer) {
  const AnswerReader reader(OfType("number", "first"));
  const ReplyContext context{.type = AnswerType::kNumber};
  std::mt19937_64 random = Seeded(1);
  size_t found = 0;
  for (int i = 0; i < 2000; ++i) {
    const std::string text = Mutate(i % 2 == 0 ? "-1,200.50e1" : "12 3/8", random);
    if (!IsUtf8(text)) continue;
    const std::optional<std::string> answer = reader.Read(text, /*is_cut=*/false, context);
    if (!answer) continue;
    ++found;
    EXPECT_EQ(reader.Read(*answer, /*is_cut=*/false, context), answer) << text;
  }
  EXPECT_GT(found, 1000);
}

TEST(Answers, AFractionEqualsItsDecimalsAndItsMultiples) {
  const AnswerReader reader(OfType("number"));
  const auto read = [&](const std::string& text) {
    return reader.Read(text, /*is_cut=*/false, {.type = AnswerType::kNumber}).value();
  };
  std::mt19937_64 random = Seeded(2);
  for (int i = 0; i < 500; ++i) {
    const uint64_t top = 1 + random() % 99;
    const uint64_t bottom = 1 + random() % 64;
    const std::string value = read(fmt::format("{}/{}", top, bottom));
    EXPECT_EQ(read(fmt::format(R"(\frac{{{}}}{{{}}})", 7 * top, 7 * bottom)), value);
    EXPECT_NE(read(fmt::format("{}/{}", top + 1, bottom)), value);
    if (1'000'000 % bottom != 0) continue;
    EXPECT_EQ(read(fmt::format("{}e-6", top * (1'000'000 / bottom))), value);
  }
}

// A model that loops writes such texts. A pattern that backtracked over them would be stopped at
// its limit, which throws, or would take minutes.
TEST(Answers, LongLoopsAreRead) {
  for (const char* type : {"text", "number", "choice", "math"}) {
    const AnswerReader reader(OfType(type));
    const ReplyContext context{.type = reader.type()};
    for (const char* piece :
         {"1",           "1,11",  "1 ",      "1/", "1^",   "\\boxed{", "\\frac{",
          "{",           "$",     "\\(",     "*",  "**a ", " _a",      "The answer is ",
          "Answer: x\n", "#### ", "A ",      "(",  " ",    "\n",       "</think>",
          "<answer>",    "½",     "\\text{", "."}) {
      std::string text;
      while (text.size() < 100'000) text += piece;
      EXPECT_TRUE(reader.Read(text + "\n\n\\boxed{B}", /*is_cut=*/false, context));
      EXPECT_NE(reader.Read(text, /*is_cut=*/false, context), "") << type << ' ' << piece;
    }
  }
}

}  // namespace
}  // namespace decodelab
