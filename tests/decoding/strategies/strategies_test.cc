#include "decodelab/results/metrics/ngrams.h"
#include "support.h"

namespace decodelab {
namespace {

using testing::ElementsAre;

const ToyBench& Bench() {
  static const ToyBench kBench(Builtin(), ToyModel::Random(4, 7));
  return kBench;
}

TEST(Samplers, ASmallerSetIsTheStartOfALargerOne) {
  for (const char* name : {"ancestral", "stochastic_beam", "coupled_ancestral", "incremental"}) {
    const auto sets =
        Bench().Run({CellSettings(name, 3, 6), CellSettings(name, 300, 6)}, 10, {}).sets;
    for (size_t r = 0; r < 10; ++r) {
      ASSERT_TRUE(std::ranges::equal(sets[0][r].samples, std::span(sets[1][r].samples).first(3)))
          << name;
    }
  }
}

TEST(StochasticBeam, ReturnsTheWholeSupportInOrderOfKeys) {
  const Settings cell = CellSettings("stochastic_beam", 100, 3);
  const auto leaves = Enumerate(Bench(), cell);
  const std::vector<Sample> samples = Bench().Run(cell)[0].samples;
  ASSERT_EQ(samples.size(), leaves.size());
  EXPECT_TRUE(std::ranges::is_sorted(samples, std::greater(), &Sample::gumbel));
  for (const Sample& sample : samples) {
    EXPECT_NEAR(sample.sampler_logprob, leaves.at(sample.tokens), 1e-12);
  }
}

// Whether a beam wide enough for every sequence finds just those of Enumerate, each with its
// probability. The program transforms logits as floats, hence the tolerance.
bool MatchesEnumeration(const Registry& registry, const Settings& cell) {
  const ToyBench bench(registry, ToyModel::Random(6, 7));
  const auto leaves = Enumerate(bench, cell);
  const std::vector<Sample> samples = bench.Run(cell)[0].samples;
  return samples.size() == leaves.size() && std::ranges::all_of(samples, [&](const Sample& sample) {
           return leaves.contains(sample.tokens) &&
                  std::abs(sample.sampler_logprob - leaves.at(sample.tokens)) < 1e-5;
         });
}

// The built-in registry, but for one transform that reads its setting as `wrong`.
Registry WithPlantedTransform(std::string_view name, const Value& wrong) {
  Registry registry;
  registry.Add(Builtin().FindStrategy("stochastic_beam"));
  for (Transform transform : Builtin().transforms()) {
    if (transform.setting.name == name) {
      transform.apply = [apply = transform.apply, wrong](std::span<float> logits, const Value&,
                                                         const History& history) {
        apply(logits, wrong, history);
      };
    }
    registry.Add(transform);
  }
  return registry;
}

TEST(StochasticBeam, HasTheProbabilitiesOfThePlainTransformsAndShowsAFaultInOne) {
  Settings all = CellSettings("stochastic_beam", 216, 3);
  for (const auto& [name, right, wrong] :
       std::vector<std::tuple<const char*, Value, Value>>{{"repetition_penalty", 1.3, 1 / 1.3},
                                                          {"temperature", 0.7, 0.701},
                                                          {"top_k", int64_t{4}, int64_t{5}},
                                                          {"top_p", 0.9, 0.8},
                                                          {"min_p", 0.15, 0.3}}) {
    const Settings cell = CellSettings("stochastic_beam", 216, 3).Set(name, right);
    EXPECT_TRUE(MatchesEnumeration(Builtin(), cell)) << name;
    EXPECT_FALSE(MatchesEnumeration(WithPlantedTransform(name, wrong), cell)) << name;
    all.Set(name, right);
  }
  EXPECT_TRUE(MatchesEnumeration(Builtin(), all));
}

TEST(StochasticBeam, StaysFiniteAndDistinctOver500ColdTokens) {
  const Settings cell = CellSettings("stochastic_beam", 8, 500)
                            .Set(option::kTemperature, 0.2)
                            .Set(option::kStopAtEos, false);
  const std::vector<Sample> samples = Bench().Run(cell)[0].samples;
  EXPECT_EQ(DistinctSequences(samples).size(), 8);
  for (const Sample& sample : samples) EXPECT_TRUE(std::isfinite(sample.gumbel.value_or(NAN)));
}

TEST(CoupledAncestral, AddsNoRowsBesideStochasticBeam) {
  const Settings beam = CellSettings("stochastic_beam", 5, 8);
  EXPECT_EQ(Bench().Run({beam, CellSettings("coupled_ancestral", 5, 8)}, 4, {}).work.model_rows,
            Bench().Run({beam}, 4, {}).work.model_rows);
}

TEST(Incremental, DrawsStochasticBeamsSequencesUntilItsConditionHolds) {
  const SetResult all = Bench().Run(CellSettings("stochastic_beam", 30, 4))[0];
  EXPECT_EQ(Bench().Run(CellSettings("incremental", 30, 4))[0].samples, all.samples);

  size_t needed = 0;
  for (double mass = 0; mass < 0.4; ++needed) {
    mass += std::exp(all.samples.at(needed).sampler_logprob);
  }
  EXPECT_EQ(
      Bench().Run(CellSettings("incremental", 30, 4).Set("until_mass", 0.4))[0].samples.size(),
      needed);
  const SetResult until = Bench().Run(
      CellSettings("incremental", 30, 4).Set("until", "^" + all.samples[6].text + "$"))[0];
  EXPECT_EQ(until.samples.size(), 7);
  EXPECT_LT(until.model_rows, all.model_rows);
}

TEST(Arithmetic, GivesEachSequenceItsShareToWithinOne) {
  const Settings cell = CellSettings("arithmetic", 200, 3);
  const std::vector<Sample> samples = Bench().Run(cell)[0].samples;
  for (const auto& [tokens, logprob] : Enumerate(Bench(), cell)) {
    EXPECT_NEAR(std::ranges::count(samples, tokens, &Sample::tokens), 200 * std::exp(logprob), 1);
  }
}

// Without the refill, a fair coin would show only "a" after 53 tosses. False alarms: 1e-6.
TEST(Arithmetic, StaysExactBeyondADoublesBits) {
  const ToyBench bench(Builtin(), Fixed({0.5, 0.5, 0}));
  std::vector<std::pair<size_t, double>> last(2, {0, 0.5});
  for (const SetResult& set : bench.Run(CellSettings("arithmetic", 1, 80), 500)) {
    ++last.at(set.samples[0].tokens.back()).first;
  }
  EXPECT_GT(GoodnessOfFit(last), 1e-6);
}

TEST(Beam, WideEnoughItRanksEverySequence) {
  for (const double penalty : {0.0, 1.0}) {
    const Settings cell = CellSettings("beam", 64, 3).Set("length_penalty", penalty);
    std::multimap<double, std::vector<Token>, std::greater<>> ranked;
    for (const auto& [tokens, logprob] : Enumerate(Bench(), cell)) {
      ranked.emplace(logprob / std::pow(tokens.size(), penalty), tokens);
    }
    EXPECT_TRUE(std::ranges::equal(Bench().Run(cell)[0].samples, ranked, {}, &Sample::tokens,
                                   [](auto& r) { return r.second; }));
  }
}

TEST(Beam, OneOfFourEndsAtStepTwoWithEndOfTextCountedOnce) {
  const ToyModel model(4, [](std::span<const Token> history) {
    return LogsOf(history.size() == 3 && history.back() == 1
                      ? std::vector<float>{0.1, 0.1, 0.1, 0.7}
                      : std::vector<float>{0.6, 0.3, 0.1, 0});
  });
  const std::vector<Sample> samples =
      ToyBench(Builtin(), model).Run(CellSettings("beam", 4, 5))[0].samples;
  ASSERT_EQ(std::ranges::count(samples, Finish::kEos, &Sample::finish), 1);
  EXPECT_THAT(samples[0].tokens, ElementsAre(1, 3));
  EXPECT_EQ(samples[0].text, "b");
  EXPECT_NEAR(samples[0].model_logprob, std::log(0.3 * 0.7), 1e-6);
  EXPECT_EQ(samples[0].model_logprob,
            samples[0].token_model_logprobs.at(0) + samples[0].token_model_logprobs.at(1));
}

TEST(DiverseBeam, PenalisesTheTokensOfEarlierGroups) {
  const ToyBench bench(Builtin(), Fixed({0.5, 0.3, 0.2, 0}));
  const auto texts = [&](double penalty) {
    return TextsOf(
        bench.Run(CellSettings("diverse_beam", 3, 2).Set("diversity_penalty", penalty))[0]);
  };
  EXPECT_THAT(texts(0), ElementsAre("aa", "aa", "aa"));
  EXPECT_THAT(texts(0.6), ElementsAre("aa", "aa", "bb"));  // log(.5 / .3) < 0.6 < log(.5 / .2)
  EXPECT_THAT(texts(9), ElementsAre("aa", "bb", "cc"));
  EXPECT_EQ(
      Bench().Run(CellSettings("diverse_beam", 4, 6).Set("num_beam_groups", int64_t{1}))[0].samples,
      Bench().Run(CellSettings("beam", 4, 6))[0].samples);
}

// At this width the beams get their candidates in two batches.
TEST(DiverseBeam, WithOneWideGroupIsBeamSearch) {
  const Settings beam = CellSettings("beam", 800, 7).Set(option::kStopAtEos, false);
  const Settings diverse =
      Settings(beam).Set(option::kStrategy, "diverse_beam").Set("num_beam_groups", int64_t{1});
  EXPECT_EQ(Bench().Run(diverse), Bench().Run(beam));
}

TEST(Mirostat, RecordsItsOwnTruncation) {
  constexpr double kTau = 1.1;
  const Settings cell =
      CellSettings("mirostat", 50, 12).Set("mirostat_tau", kTau).Set("mirostat_eta", 0.5);
  for (const auto sets = Bench().Run(cell); const Sample& sample : sets[0].samples) {
    double mu = 2 * kTau;
    std::vector<Token> tokens;
    for (size_t i = 0; i < sample.tokens.size(); ++i) {
      std::vector<double> p;
      for (tokens.push_back(0); tokens.back() < 4; ++tokens.back()) {
        p.push_back(std::exp(Bench().Rescore(tokens).back()));
      }
      tokens.back() = sample.tokens[i];
      const double floor = std::min(std::exp2(-mu), std::ranges::max(p));
      for (double& each : p) each = each >= floor ? each : 0;
      const double truncated = p[tokens.back()] / std::accumulate(p.begin(), p.end(), 0.0);
      ASSERT_NEAR(sample.token_sampler_logprobs[i], std::log(truncated), 1e-6);
      mu -= 0.5 * (-std::log2(truncated) - kTau);
    }
  }
}

TEST(Contrastive, MatchesItsFormula) {
  const Settings cell =
      CellSettings("contrastive", 1, 12).Set("penalty_alpha", 0.7).Set(option::kStopAtEos, false);
  const auto cosine = [](const std::vector<float>& a, const std::vector<float>& b) {
    const auto dot = [](auto& x, auto& y) {
      return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    };
    return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
  };
  std::vector<Token> all = Bench().prompt;
  while (all.size() < 14) {
    std::vector<double> merits;
    for (all.push_back(0); all.back() < 4; ++all.back()) {
      double likeness = -1;
      for (size_t n = 1; n < all.size(); ++n) {
        likeness = std::max(
            likeness, cosine(ToyModel::Hidden(all), ToyModel::Hidden(std::span(all).first(n))));
      }
      merits.push_back(0.3 * std::exp(Bench().Rescore(std::span(all).subspan(2)).back()) -
                       0.7 * likeness);
    }
    all.back() = static_cast<Token>(std::ranges::max_element(merits) - merits.begin());
  }
  const std::vector<Token> tokens = Bench().Run(cell)[0].samples[0].tokens;
  EXPECT_EQ(tokens, std::vector<Token>(all.begin() + 2, all.end()));
  EXPECT_NE(tokens, Bench().Run(Settings(cell).Set("penalty_alpha", 0.0))[0].samples[0].tokens);
}

TEST(Reference, IsCutAtTheLimitAndIgnoresTransforms) {
  const Sample sample =
      Bench().Run(CellSettings("reference", 1, 4).Set(option::kTopK, 1))[0].samples[0];
  EXPECT_EQ(sample.text, "aabc");
  EXPECT_EQ(sample.sampler_logprob, sample.model_logprob);
}

}  // namespace
}  // namespace decodelab
