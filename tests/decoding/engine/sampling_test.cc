#include "decodelab/decoding/transforms/softmax.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"
#include "support.h"

namespace decodelab {
namespace {

std::vector<float> SomeLogits(size_t size, float spread) {
  return ToyModel::Random(size, 5, spread).Logits({});
}

TEST(Noise, IsPhilox) {  // Random123's known answers.
  EXPECT_THAT(Noise(0, 0).Bits(0), testing::ElementsAre(0xE169C58D6627E8D5, 0x9B00DBD8BC57AC4C));
  EXPECT_THAT(Noise(~0ULL, ~0ULL).Bits(~0ULL),
              testing::ElementsAre(0x41C83B0E408F276D, 0x6D5451FDA20BC7C6));
  EXPECT_GT(OpenUniform(0), 0);
  EXPECT_LT(OpenUniform(~0ULL), 1);
}

TEST(GumbelTop, EqualsPerturbingEveryToken) {
  for (const float spread : {0.0F, 5.0F, 200.0F}) {
    std::vector<float> logits = SomeLogits(1000, spread);
    std::fill_n(logits.begin() + 100, 300, kRemoved);
    const Softmax softmax(logits);
    for (uint64_t key = 0; key < 30; ++key) {
      std::vector<Ranked> all;
      for (Token t = 0; t < 1000; ++t) {
        if (logits[t] != kRemoved) {
          all.push_back({softmax.Logprob(t) + TokenGumbel({key, 0}, t), t});
        }
      }
      std::sort(all.begin(), all.end());
      for (const size_t k : {1, 16, 900}) {
        const std::vector<Ranked> top = softmax.GumbelTop({key, 0}, k);
        ASSERT_TRUE(std::ranges::equal(top, std::span(all).first(std::min(k, all.size())), {},
                                       &Ranked::token, &Ranked::token));
      }
    }
  }
}

// The blocks of the noise must not show. Each fit has a false-alarm rate of 1e-6.
TEST(GumbelTop, DrawsExactPairsWithinAndAcrossBlocks) {
  std::vector<float> logits(400, kRemoved);
  for (const Token t : {0, 1, 127, 128, 300, 399}) logits[t] = static_cast<float>(t % 5) / 2;
  const Softmax softmax(logits);
  std::map<std::pair<Token, Token>, size_t> counts;
  std::vector<std::pair<size_t, double>> deciles(10, {0, 0.1});
  for (uint64_t key = 0; key < 40000; ++key) {
    const std::vector<Ranked> top = softmax.GumbelTop({key, 1}, 2);
    ++counts[{top[0].token, top[1].token}];
    const double quantile = std::exp(-std::exp(-top[0].score));  // The maximum is Gumbel(0).
    ++deciles[static_cast<size_t>(10 * quantile)].first;
  }
  std::vector<std::pair<size_t, double>> pairs;
  for (const auto& [pair, count] : counts) {
    const double first = std::exp(softmax.Logprob(pair.first));
    pairs.emplace_back(count, first * std::exp(softmax.Logprob(pair.second)) / (1 - first));
  }
  EXPECT_GT(GoodnessOfFit(pairs), 1e-6);
  EXPECT_GT(GoodnessOfFit(deciles), 1e-6);
}

TEST(Softmax, MatchesDoubles) {
  const std::vector<float> logits = SomeLogits(20001, 30);
  const Softmax softmax(logits);
  double below = 0;
  double entropy = 0;
  for (Token t = 0; t < std::ssize(logits); ++t) {
    const double p = std::exp(softmax.Logprob(t));
    if (p > 1e-4) {
      const Located found = softmax.Locate(below + p / 2);
      ASSERT_EQ(found.candidate.token, t);
      ASSERT_NEAR(found.low, below, 1e-7);
    }
    below += p;
    entropy -= p * std::log(p);
  }
  EXPECT_NEAR(below, 1, 1e-7);
  EXPECT_NEAR(softmax.Entropy(), entropy, 1e-5);
}

std::vector<float> Applied(const Settings& settings, std::vector<float> logits,
                           const std::vector<Token>& seen = {0}) {
  TransformChain(Builtin().transforms(), settings).Apply(logits, {seen, 1, std::vector{3}});
  return logits;
}

// The tokens that survive, as digits.
std::string Kept(const Settings& settings, const std::vector<Token>& seen = {0}) {
  const std::vector<float> logits = Applied(settings, LogsOf({0.5, 0.25, 0.125, 0.125}), seen);
  std::string kept;
  for (size_t t = 0; t < logits.size(); ++t) kept += logits[t] != kRemoved ? std::to_string(t) : "";
  return kept;
}

TEST(Transforms, KeepWhatTheirDefinitionsSay) {
  for (const auto& [name, value, kept] : std::vector<std::tuple<const char*, Value, const char*>>{
           {"top_k", int64_t{3}, "012"},
           {"top_k", int64_t{9}, "0123"},
           {"top_p", 0.75, "01"},
           {"top_p", 0.76, "012"},
           {"top_p", 1e-9, "0"},
           {"min_p", 0.3, "01"},
           {"min_p", 1.0, "0"},
           {"epsilon_cutoff", 0.2, "01"},
           {"epsilon_cutoff", 0.9, "0"},
           {"eta_cutoff", 0.25, "01"},
           {"eta_cutoff", 0.16, "0123"},
           {"typical_p", 0.2, "1"},
           {"typical_p", 0.5, "01"},
           {"top_h", 0.6, "01"},
           {"top_h", 0.01, "0"},
           {"top_n_sigma", 1.3, "01"},
           {"top_n_sigma", 1.1, "0"},
           {"temperature", 0.0, "0"},
           {"temperature", 1e-40, "0"},
           {"min_new_tokens", int64_t{1}, "012"},
           {"no_repeat_ngram_size", int64_t{1}, "123"}}) {
    EXPECT_EQ(Kept(Settings().Set(name, value)), kept) << name;
  }
  EXPECT_EQ(Kept(Settings().Set(option::kNoRepeatNgramSize, 2), {1, 2, 0, 1}), "013");
  EXPECT_EQ(Kept(Settings().Set(option::kMinNewTokens, 1), {0, 0}), "0123");
}

TEST(Transforms, LeaveOneTokenAtLeast) {
  EXPECT_EQ(Kept(Settings().Set(option::kNoRepeatNgramSize, 1), {3, 2, 1, 0}), "0");
}

TEST(Transforms, PenaliseEachSeenTokenOnceBySign) {
  EXPECT_THAT(Applied(Settings().Set(option::kRepetitionPenalty, 2), {4, -4, 4, 0}, {0, 1, 0}),
              testing::ElementsAre(2, -8, 4, 0));
}

TEST(Transforms, FollowTheOrderGiven) {
  Settings settings = Settings().Set(option::kTemperature, 0.5).Set(option::kTopP, 0.7);
  EXPECT_EQ(Kept(settings), "0");
  EXPECT_EQ(Kept(settings.Set(option::kTransformOrder, {"top_p"})), "01");
}

}  // namespace
}  // namespace decodelab
