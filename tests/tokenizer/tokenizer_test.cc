#include "decodelab/backends/source.h"
#include "support.h"

namespace decodelab {
namespace {

const Tokenizer& Gpt2() {
  static const Tokenizer kTokenizer = OpenTokenizer("openai-community/gpt2", "", {});
  return kTokenizer;
}

TEST(Tokenizer, RoundTripsAnyBytes) {
  auto random = Seeded(1);
  std::string text = "It's 12.5°C in Zürich 😀<|endoftext|>  why ? ok .\r\n\t日本語 they'll";
  for (int i = 0; i < 3000; ++i) {
    text = Mutate(text + static_cast<char>(random()), random).substr(0, 120);
    ASSERT_EQ(Gpt2().Decode(Gpt2().Encode(text)), text);
  }
}

// A quadratic tokenizer would take hours here.
TEST(Tokenizer, TakesAMillionRepeatedLetters) {
  const std::vector<Token> four = Gpt2().Encode("aaaa");
  ASSERT_EQ(four.size(), 1);
  EXPECT_EQ(Gpt2().Encode(std::string(1'000'000, 'a')), std::vector<Token>(250'000, four[0]));
  EXPECT_EQ(Gpt2().Encode(std::string(300'000, ' ') + "x").size(), 300'000);
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer = ParseTokenizer(
      {{"vocab.json", R"({"a": 0, "b": 1, "ab": 2, "aa": 3})"}, {"merges.txt", "a b\na a"}}, "t");
  EXPECT_THAT(tokenizer.Encode("aaaab"), testing::ElementsAre(3, 0, 2));
  EXPECT_THROW(static_cast<void>(tokenizer.Encode("c")), UserError);
}

}  // namespace
}  // namespace decodelab
