// The metrics of compare_with, against enumeration and simulation. A mean may be 5 standard errors
// from the truth, which gives each check a false-alarm rate of about 1e-6.
#include "decodelab/results/measure/measured_set.h"
#include "decodelab/results/stats/inference.h"
#include "decoding/engine/two_models.h"

namespace decodelab {
namespace {

Settings Compared(const std::string& strategy, int64_t samples) {
  return CellSettings(strategy, samples, 4)
      .Set(option::kTemperature, 0.8)
      .Set(option::kCompareWith, "other");
}

Moments MeasureSets(const std::vector<SetResult>& sets, const Settings& cell,
                    const std::string& metric) {
  const Keys keys(Builtin());
  Design design = DescribeCells({NormalizeCell(cell, keys)}, {}, keys);
  design.cells[0].guarantee = Builtin().FindStrategy(cell.Get(option::kStrategy)).guarantee;
  design.cells[0].compares = true;
  design.cells[0].draws_as_compared = true;
  const TaskPlan plan(design, {}, nullptr, {}, Builtin());
  const MetricSpec& spec = *plan.Find(metric);
  std::vector<double> values;
  std::vector<double> denominators;
  for (const SetResult& set : sets) {
    const SavedSet saved{.prompt_id = "1", .result = set};
    MeasuredSet measured(saved, design.cells[0], plan);
    values.push_back(measured.ValueOf(spec));
    denominators.push_back(spec.denominator ? spec.denominator(measured) : 1);
  }
  return MomentsOf(LinearizeRatio(values, denominators));
}

double StandardError(const Moments& moments) {
  return moments.sd() / std::sqrt(static_cast<double>(moments.n()));
}

double EnumeratedKl(const ToyBench& from, const ToyBench& to, const Settings& cell) {
  const std::map<std::vector<Token>, double> others = Enumerate(to, cell);
  double kl = 0;
  for (const auto& [tokens, logprob] : Enumerate(from, cell)) {
    kl += std::exp(logprob) * (logprob - others.at(tokens));
  }
  return kl;
}

double Sum(const std::vector<double>& values) { return std::reduce(values.begin(), values.end()); }

TEST(Divergence, KlIsUnbiasedWithAndWithoutReplacement) {
  const TwoModels models;
  for (const char* strategy : {"ancestral", "stochastic_beam", "incremental", "arithmetic"}) {
    SCOPED_TRACE(strategy);
    const Settings cell = Compared(strategy, 6);
    const double truth = EnumeratedKl(models.own, models.other, cell);
    const std::vector<SetResult> sets = models.Run(cell, 4000);
    const Moments kl = MeasureSets(sets, cell, "kl");
    EXPECT_NEAR(kl.mean(), truth, 5 * StandardError(kl));
    if (std::string_view(strategy) != "stochastic_beam") continue;
    // The check can fail: these sets without their weights give another value.
    const Moments unweighted = MeasureSets(sets, Compared("ancestral", 6), "kl");
    EXPECT_GT(std::abs(unweighted.mean() - truth), 5 * StandardError(unweighted));
  }
}

TEST(Divergence, ASetOfEverySequenceGivesTheKlOfAMixExactly) {
  const TwoModels models;
  const Settings cell = Compared("stochastic_beam", 1000);
  const double truth = EnumeratedKl(models.Mixed(-0.5, false, 0), models.other, cell);
  EXPECT_NEAR(MeasureSets(models.Run(WithMix(cell, -0.5), 1), cell, "kl").mean(), truth, 1e-4);
}

TEST(Divergence, KlVariesLessThanTheMeanLogRatio) {
  const TwoModels models;
  const Settings cell = Compared("ancestral", 4);
  const std::vector<SetResult> sets = models.Run(cell, 3000);
  Moments log_ratio;
  for (const SetResult& set : sets) {
    double sum = 0;
    for (const Sample& sample : set.samples) {
      sum += sample.sampler_logprob - Sum(sample.token_records.at("other_logprobs"));
    }
    log_ratio.Add(sum / 4);
  }
  EXPECT_NEAR(log_ratio.mean(), EnumeratedKl(models.own, models.other, cell),
              5 * StandardError(log_ratio));
  const double ratio = MeasureSets(sets, cell, "kl").sd() / log_ratio.sd();
  RecordProperty("ratio_of_variances", std::to_string(ratio * ratio));
  EXPECT_LT(ratio, 0.9);
}

TEST(Divergence, AModelAgainstItselfGivesZero) {
  const TwoModels models{.other = TargetBench()};
  const Settings cell =
      Compared("ancestral", 8).Set(option::kTopK, 3).Set(option::kRepetitionPenalty, 1.3);
  const std::vector<SetResult> sets = models.Run(cell, 10);
  for (const char* metric : {"kl", "kl_per_token"}) {
    EXPECT_EQ(MeasureSets(sets, cell, metric).mean(), 0);
  }
  for (const char* metric : {"top1_agreement", "acceptance_rate"}) {
    EXPECT_EQ(MeasureSets(sets, cell, metric).mean(), 1);
  }
}

TEST(Divergence, EachPositionHasItsDefinitionUnderTruncationAndAPenalty) {
  const TwoModels models;
  const Settings cell =
      Compared("ancestral", 200).Set(option::kTopK, 5).Set(option::kRepetitionPenalty, 1.5);
  std::set<bool> were_infinite;
  for (const SetResult set = models.Run(cell, 1)[0]; const Sample& sample : set.samples) {
    for (size_t i = 0; i < sample.tokens.size(); ++i) {
      const auto p = TwoModels::Next(models.own, std::span(sample.tokens).first(i), cell);
      const auto q = TwoModels::Next(models.other, std::span(sample.tokens).first(i), cell);
      double kl = 0;
      double tv = 0;
      for (size_t t = 0; t < p.size(); ++t) {
        if (p[t] > 0) kl += p[t] * std::log(p[t] / q[t]);
        tv += std::abs(p[t] - q[t]) / 2;
      }
      were_infinite.insert(std::isinf(kl));
      EXPECT_THAT(sample.token_records.at("kl")[i], testing::DoubleNear(kl, 1e-5));
      EXPECT_NEAR(sample.token_records.at("tv")[i], tv, 1e-5);
      EXPECT_EQ(sample.token_sampler_top.value()[i][0].first,
                std::ranges::max_element(p) - p.begin());
      EXPECT_EQ(sample.token_other_top.value()[i][0].first,
                std::ranges::max_element(q) - q.begin());
    }
  }
  EXPECT_EQ(were_infinite.size(), 2);
}

// Draws one sequence as Leviathan, Kalman and Matias do. It gives how many of the drafts were
// accepted, and how many there were.
std::pair<double, double> SimulateSpeculation(const TwoModels& models, const Settings& cell,
                                              std::mt19937_64& random) {
  const auto draw = [&](const std::vector<double>& masses) {
    return std::discrete_distribution<Token>(masses.begin(), masses.end())(random);
  };
  std::vector<Token> tokens;
  double accepted = 0;
  while (std::ssize(tokens) < cell.Get(option::kMaxNewTokens) &&
         (tokens.empty() || tokens.back() != models.own.model().info().end_tokens[0])) {
    std::vector<double> p = TwoModels::Next(models.own, tokens, cell);
    const std::vector<double> q = TwoModels::Next(models.other, tokens, cell);
    const Token draft = draw(q);
    if (std::uniform_real_distribution<>()(random) * q[draft] < p[draft]) {
      ++accepted;
      tokens.push_back(draft);
      continue;
    }
    for (size_t t = 0; t < p.size(); ++t) p[t] = std::max(0.0, p[t] - q[t]);
    tokens.push_back(draw(p));
  }
  return {accepted, static_cast<double>(tokens.size())};
}

TEST(Divergence, AcceptanceRateIsThatOfASpeculativeSampler) {
  const TwoModels models;
  for (const auto& [strategy, samples] :
       {std::pair("ancestral", 1), {"ancestral", 4}, {"stochastic_beam", 4}}) {
    const Settings cell = Compared(strategy, samples).Set(option::kTopP, 0.9);
    std::mt19937_64 random = Seeded(0);
    Moments simulated;
    for (int run = 0; run < 100; ++run) {
      double accepted = 0;
      double drafts = 0;
      while (drafts < 1000) {
        const auto [more_accepted, more_drafts] = SimulateSpeculation(models, cell, random);
        accepted += more_accepted;
        drafts += more_drafts;
      }
      simulated.Add(accepted / drafts);
    }
    const Moments ours = MeasureSets(models.Run(cell, 4000), cell, "acceptance_rate");
    EXPECT_NEAR(ours.mean(), simulated.mean(),
                5 * std::hypot(StandardError(ours), StandardError(simulated)));
  }
}

}  // namespace
}  // namespace decodelab
