// How an answer of each type is found and spelled.
#include "decoding/answers/answer_cases.h"

namespace decodelab {
namespace {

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

}  // namespace
}  // namespace decodelab
