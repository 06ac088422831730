#include "decodelab/results/metrics/selectors.h"

#include "support.h"

namespace decodelab {
namespace {

// A set in which each text is its own answer, and an empty text has none.
struct Candidates {
  Candidates(const Strings& texts, std::vector<double> weights) {
    for (const std::string& text : texts) {
      samples.push_back({text});
      set.answers.push_back(text.empty() ? std::nullopt : std::optional(text));
    }
    set.samples = samples;
    set.weights = std::move(weights);
  }

  [[nodiscard]] std::optional<size_t> Choose(const std::string& selector) const {
    return Builtin().FindSelector(selector).choose(set);
  }

  std::vector<Sample> samples;
  SampleSet set;
};

TEST(Selectors, AVoteFollowsTheWeightsAndNotTheCount) {
  EXPECT_EQ(Candidates({"a", "b", "a"}, {0.2, 0.6, 0.2}).Choose("vote"), 1);
  EXPECT_EQ(Candidates({"b", "a", "a"}, {0.4, 0.3, 0.3}).Choose("vote"), 1);
  EXPECT_EQ(Candidates({"b", "a"}, {0.5, 0.5}).Choose("vote"), 0);
}

TEST(Selectors, ATextWithNoAnswerCastsNoVote) {
  EXPECT_EQ(Candidates({"", "", "a"}, {0.45, 0.45, 0.1}).Choose("vote"), 2);
  EXPECT_EQ(Candidates({""}, {1}).Choose("vote"), std::nullopt);
}

TEST(Selectors, LikeliestAndBestTakeTheFirstOfTheHighest) {
  Candidates candidates({"a", "b", "c"}, {0.8, 0.1, 0.1});
  candidates.samples[0].model_logprob = -2;
  EXPECT_EQ(candidates.Choose("likeliest"), 1);
  candidates.set.select_by = {NAN, -5, -4};
  EXPECT_EQ(candidates.Choose("best"), 2);
  candidates.set.select_by = {NAN, NAN, NAN};
  EXPECT_EQ(candidates.Choose("best"), std::nullopt);
}

TEST(Selectors, MbrPicksTheTextNearestToTheWeight) {
  const Strings texts{"zebra", "the cat sat", "the cat sat down", "a cat sat down"};
  EXPECT_EQ(Candidates(texts, {0.31, 0.23, 0.23, 0.23}).Choose("mbr"), 2);
  EXPECT_EQ(Candidates(texts, {0.7, 0.1, 0.1, 0.1}).Choose("mbr"), 0);
}

TEST(Selectors, MbrCountsDistinctTextsAgainstItsLimit) {
  const auto numbers = [](size_t distinct) {
    Strings texts;
    for (size_t i = 0; i < 20000; ++i) texts.push_back(std::to_string(i % distinct));
    return texts;
  };
  const std::vector<double> weights(20000, 1 / 20000.0);
  EXPECT_NE(Candidates(numbers(kMostTextsForMbr), weights).Choose("mbr"), std::nullopt);
  EXPECT_THAT([&] { return Candidates(numbers(kMostTextsForMbr + 1), weights).Choose("mbr"); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("1025 distinct texts")));
}

}  // namespace
}  // namespace decodelab
