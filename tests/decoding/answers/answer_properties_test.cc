// What holds of the answers of generated texts.
#include <fmt/format.h>

#include "decodelab/base/strings.h"
#include "decoding/answers/answer_cases.h"

namespace decodelab {
namespace {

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
