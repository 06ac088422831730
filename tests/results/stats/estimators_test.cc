#include "decodelab/results/stats/estimators.h"

#include "decodelab/decoding/strategies/stochastic_beam.h"
#include "decodelab/results/stats/inference.h"
#include "support.h"

namespace decodelab {
namespace {

using testing::ElementsAre;

// Estimates of the entropy, and of the probability that the text has a "b", with the truth.
struct Trial {
  Trial(const Registry& registry, const Settings& cell, float spread, size_t repeats) {
    const ToyBench bench(registry, ToyModel::Random(4, 3, spread));
    for (const auto& [tokens, logprob] : Enumerate(bench, cell)) {
      truth["entropy"] -= std::exp(logprob) * logprob;
      truth["event:b"] += std::ranges::count(tokens, 1) > 0 ? std::exp(logprob) : 0;
    }
    const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
    const Sampling sampling = SamplingOf(strategy.guarantee, /*stops_early=*/false);
    const Strings names = EstimatorsFor(strategy, cell);
    const std::vector<Estimator> estimators = ParseEstimators(names);
    const Events events{{"b", Pattern("b", "")}};
    for (const SetResult& set : bench.Run(cell, repeats)) {
      const WeightedSet weighted(set.samples, sampling, cell.Get(option::kSamples));
      for (const Estimate& e : EstimateAll({set.samples}, weighted, estimators, events)) {
        moments[{e.quantity, std::string(EstimatorName(e.estimator))}].Add(e.value);
        if (!truth.contains(e.quantity)) continue;
        const double error = e.value - truth[e.quantity];
        if (e.estimator == Estimator::kLowerBound && error > 1e-12) ++broken_bounds;
        if (e.estimator == Estimator::kUpperBound && error < -1e-12) ++broken_bounds;
      }
    }
  }
  // In standard errors. A limit of 5 gives false alarms at 6e-7.
  [[nodiscard]] double Bias(const std::string& quantity, const std::string& estimator) const {
    const Moments& m = moments.at({quantity, estimator});
    return std::abs(m.mean() - truth.at(quantity)) / m.sd() * std::sqrt(m.n());
  }

  std::map<std::string, double> truth;
  std::map<std::pair<std::string, std::string>, Moments> moments;
  int broken_bounds = 0;
};

TEST(Estimators, AreUnbiasedAndBoundsAlwaysHold) {
  for (const auto& [strategy, estimators] :
       std::map<std::string, Strings>{{"ancestral", {"mean"}},
                                      {"coupled_ancestral", {"mean"}},
                                      {"arithmetic", {"mean"}},
                                      {"incremental", {"unordered_set"}},
                                      {"stochastic_beam", {"unordered_set", "threshold"}}}) {
    const Trial trial(Builtin(), CellSettings(strategy, 4, 3), 3, 15000);
    for (const std::string& estimator : estimators) {
      EXPECT_LT(trial.Bias("entropy", estimator), 5) << strategy << " " << estimator;
      EXPECT_LT(trial.Bias("event:b", estimator), 5) << strategy << " " << estimator;
    }
    EXPECT_EQ(trial.broken_bounds, 0);
  }
}

// The keys that the same sample would have had with the root's key at 0.
Task<Prefixes> RootKeyAtZero(Search& search) {
  Prefixes sample = co_await SampleWithoutReplacement(search, search.samples());
  const double root = sample[0].gumbel.value_or(0);
  for (Prefix& each : sample) {
    each.gumbel = -std::log(1 - std::exp(-root) + std::exp(-each.gumbel.value_or(0)));
  }
  co_return sample;
}

TEST(Estimators, AFixedRootKeyBiasesTheThreshold) {
  Registry registry = Builtin();
  registry.Add(Strategy{.name = "fixed",
                        .run = RootKeyAtZero,
                        .guarantee = Guarantee::kWithoutReplacement,
                        .threshold_keys = true});
  const Trial trial(registry, CellSettings("fixed", 4, 3), 3, 15000);
  EXPECT_GT(trial.Bias("entropy", "threshold"), 5);
  EXPECT_LT(trial.Bias("entropy", "unordered_set"), 5);
}

TEST(Estimators, WithoutReplacementVariesLessOnAPeakedModel) {
  const Trial with(Builtin(), CellSettings("ancestral", 4, 3), 10, 2000);
  const Trial without(Builtin(), CellSettings("stochastic_beam", 4, 3), 10, 2000);
  EXPECT_LT(without.moments.at({"entropy", "unordered_set"}).sd(),
            0.7 * with.moments.at({"entropy", "mean"}).sd());
}

TEST(Estimators, AreExactOnceTheSupportIsDrawn) {
  for (const int64_t k : {40, 41}) {
    const Trial trial(Builtin(), CellSettings("stochastic_beam", k, 3), 3, 1);
    for (const char* name : {"unordered_set", "threshold", "threshold_normalized", "lower_bound"}) {
      EXPECT_NEAR(trial.moments.at({"entropy", name}).mean(), trial.truth.at("entropy"), 1e-12)
          << name;
    }
  }
}

TEST(Estimators, AreOfferedOnlyWhereValid) {
  const auto of = [](const Settings& cell) {
    return EstimatorsFor(Builtin().FindStrategy(cell.Get(option::kStrategy)), cell);
  };
  EXPECT_THAT(of(CellSettings("stochastic_beam", 1, 1)),
              ElementsAre("unordered_set", "lower_bound", "upper_bound"));
  EXPECT_THAT(of(CellSettings("incremental", 4, 1).Set("until_mass", 0.5)),
              ElementsAre("lower_bound", "upper_bound"));
  EXPECT_THAT(of(CellSettings("beam", 4, 1)), ElementsAre("lower_bound", "upper_bound"));
  EXPECT_THAT(of(CellSettings("reference", 1, 1)), testing::IsEmpty());
}

TEST(Estimators, AnUnknownNameIsRefused) {
  EXPECT_THROW(ParseEstimators({"mean", "threshole"}), UserError);
}

// A weight is the probability that its element was drawn first, given the set.
TEST(UnorderedSet, MatchesTheSumOverOrderings) {
  for (const auto& [p, rest] : std::vector<std::pair<std::vector<double>, double>>{
           {{0.3}, 0.7},
           {{0.5, 0.2}, 0.3},
           {{0.4, 0.3, 0.01, 1e-9}, 0.29 - 1e-9},
           {{0.6, 0.3, 0.1 - 1e-12}, 1e-12},
           {{1 - 3e-12, 2e-12}, 1e-12},
           {{0.1, 0.1, 0.1, 0.2, 0.2, 0.25}, 0.05}}) {
    std::vector<size_t> order(p.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<double> first(p.size());
    do {
      double probability = 1;
      double left = rest;
      for (auto drawn = order.rbegin(); drawn != order.rend(); ++drawn) {
        left += p[*drawn];
        probability *= p[*drawn] / left;
      }
      first[order[0]] += probability;
    } while (std::ranges::next_permutation(order).found);
    std::vector<double> logs;
    for (const double each : p) logs.push_back(std::log(each));
    const std::vector<double> weights = UnorderedSetWeights(logs, rest);
    for (size_t i = 0; i < p.size(); ++i) {
      EXPECT_NEAR(weights[i], first[i] / std::accumulate(first.begin(), first.end(), 0.0), 1e-10);
    }
  }
}

TEST(UnorderedSet, StaysFiniteAtTheExtremes) {
  EXPECT_THAT(UnorderedSetWeights(std::vector{-2000.0, -1990.0, -2100.0, -900.0}, 1),
              testing::Each(testing::DoubleNear(0.25, 1e-10)));
  for (const double rest : {0.5, 1e-12}) {
    const std::vector<double> logs(4096, std::log((1 - rest) / 4096));
    EXPECT_THAT(UnorderedSetWeights(logs, rest),
                testing::Each(testing::DoubleNear(1 / 4096.0, 1e-11)));
  }
}

}  // namespace
}  // namespace decodelab
