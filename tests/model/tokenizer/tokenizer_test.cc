#include "decodelab/base/json.h"
#include "decodelab/model/open/source.h"
#include "support.h"

namespace decodelab {
namespace {

const Tokenizer& Gpt2() {
  static const Tokenizer kTokenizer = OpenTokenizer("openai-community/gpt2", {}).tokenizer;
  return kTokenizer;
}

// GPT-2's vocabulary as vocab.json and merges.txt, with the given side files.
Tokenizer OlderGpt2(TokenizerFiles files) {
  static const TokenizerFiles kPair = [] {
    TokenizerFiles hub = ReadTokenizerFiles("openai-community/gpt2", {});
    if (!hub.contains("tokenizer.json")) return hub;
    const auto model = nlohmann::json::parse(hub.at("tokenizer.json")).at("model");
    std::string merges;
    for (const auto& merge : model.at("merges")) merges += merge.get<std::string>() + '\n';
    return TokenizerFiles{{"vocab.json", model.at("vocab").dump()}, {"merges.txt", merges}};
  }();
  for (const char* name : {"vocab.json", "merges.txt"}) files[name] = kPair.at(name);
  return ParseTokenizer(files, "t");
}

// The first release gave this hash, and its stored results are found by it.
TEST(Tokenizer, KeepsTheHashOfGpt2) {
  constexpr std::string_view kHash =
      "bf98d87f364b8b6c1b04f61178be07afb65e8b1b3daac4ccfe281ff710501eca";
  EXPECT_EQ(Gpt2().hash(), kHash);
  EXPECT_EQ(OlderGpt2({}).hash(), kHash);
}

TEST(Tokenizer, ReadsTheAddedTokensOfAFineTune) {
  const TokenizerFiles either{
      {"added_tokens.json", R"({"<pad>": 50257, "<|story|>": 50258, "<sep>": 50259})"},
      {"tokenizer_config.json", R"({"added_tokens_decoder": {"50257": {"content": "<pad>"},
        "50258": {"content": "<|story|>", "special": true}, "50259": {"content": "<sep>"}}})"}};
  for (const auto& file : either) {
    const Tokenizer tokenizer = OlderGpt2({file});
    const std::vector<Token> tokens = tokenizer.Encode("<|story|>Rain<sep> fell");
    EXPECT_THAT(tokens, testing::ElementsAre(50258, 31443, 50259, 3214)) << file.first;
    EXPECT_EQ(tokenizer.Decode(tokens), "<|story|>Rain<sep> fell");
  }
}

TEST(Tokenizer, FollowsTheFlagsOfTokenizerConfig) {
  const auto encode = [](const char* config) {
    return OlderGpt2({{"tokenizer_config.json", config}}).Encode("Rain fell");
  };
  EXPECT_THAT(encode(R"({"add_prefix_space": true})"), testing::ElementsAre(10301, 3214));
  EXPECT_THAT(encode(R"({"add_bos_token": true})"), testing::ElementsAre(50256, 31443, 3214));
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
