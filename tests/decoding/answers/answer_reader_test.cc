// Which part of a reply, or of a reference, is its answer.
#include "decodelab/decoding/answers/answer_reader.h"

#include <fmt/format.h>

#include "decoding/answers/answer_cases.h"

namespace decodelab {
namespace {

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

}  // namespace
}  // namespace decodelab
