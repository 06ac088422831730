// Several contexts on one tree. Each fit has a false-alarm rate of 1e-6.
#include "decodelab/decoding/engine/joint_info.h"
#include "decoding/engine/metered.h"
#include "decoding/engine/two_models.h"

namespace decodelab {
namespace {

struct MixCase {
  double weight;
  std::string type;
  double floor;

  [[nodiscard]] Settings Set(const Settings& cell) const {
    return WithMix(cell, weight).Set(option::kMixType, type).Set(option::kMixFloor, floor);
  }
};

const std::vector<MixCase> kMixCases{
    {-0.5, "geometric", 0.2}, {0.5, "geometric", 0}, {0.3, "arithmetic", 0}, {1, "geometric", 0}};

TEST(EngineMix, StochasticBeamFitsTheEnumeratedMix) {
  const TwoModels models;
  const Settings cell = CellSettings("stochastic_beam", 2, 2).Set(option::kTemperature, 0.8);
  for (const MixCase& mix : kMixCases) {
    SCOPED_TRACE(mix.weight);
    const Masses masses =
        EnumerateTarget(models.Mixed(mix.weight, mix.type == "arithmetic", mix.floor), cell);
    const std::vector<SetResult> sets = models.Run(mix.Set(cell), 6000);
    EXPECT_GT(FitToTarget(sets, masses, 2, /*distinct=*/true), 1e-6);
    EXPECT_LT(FitToTarget(sets, EnumerateTarget(models.own, cell), 2, /*distinct=*/true), 1e-6);

    const std::map<std::vector<Token>, double> untouched =
        Enumerate(models.own, CellSettings("ancestral", 1, 2));
    for (const Sample& sample : sets[0].samples) {
      EXPECT_NEAR(sample.sampler_logprob, std::log(masses.at(sample.tokens)), 1e-5);
      EXPECT_NEAR(sample.model_logprob, untouched.at(sample.tokens), 1e-5);
    }
  }
}

TEST(EngineMix, AstarFitsTheEnumeratedTargetOfAMix) {
  const TwoModels models;
  const Settings cell =
      CellSettings("astar", 1, 4).Set(option::kConstraint, "[ab]*c[ab]?").Set(option::kPower, 1.5);
  for (const MixCase& mix : kMixCases) {
    SCOPED_TRACE(mix.weight);
    const Masses masses =
        EnumerateTarget(models.Mixed(mix.weight, mix.type == "arithmetic", mix.floor), cell);
    const std::vector<SetResult> sets = models.Run(mix.Set(cell), 3000);
    EXPECT_GT(FitToTarget(sets, masses, 1, /*distinct=*/false), 1e-6);
    EXPECT_LT(FitToTarget(sets, EnumerateTarget(models.own, cell), 1, /*distinct=*/false), 1e-6);
  }
}

// The distribution of the first token under a mix of two fixed rows.
std::vector<double> MixOfRows(const std::vector<float>& p, const std::vector<float>& q,
                              const Settings& cell) {
  const std::vector<float> own = LogsOf(p);
  const std::vector<float> other = LogsOf(q);
  ContextRows rows({own, other});
  std::vector<float> scores(own.size());
  Mixture(cell, {{"other", 1}}).Apply(rows, scores);
  std::vector<double> masses;
  for (const float score : scores) masses.push_back(std::exp(score));
  return Normalized(masses);
}

auto IsNear(const std::vector<double>& masses) {
  return testing::Pointwise(testing::DoubleNear(1e-6), Normalized(masses));
}

TEST(EngineMix, TokensThatAModelRulesOutGiveNoNanAndNoInfinity) {
  const std::vector<float> p{0.5, 0.25, 0.25, 0, 0};
  const std::vector<float> q{0.6, 0.1, 0, 0.3, 0};
  // Under a negative weight, the other's impossible token counts as its least likely one.
  EXPECT_THAT(MixOfRows(p, q, WithMix({}, -1)),
              IsNear({0.25 / 0.6, 0.0625 / 0.1, 0.0625 / 0.1, 0, 0}));
  EXPECT_THAT(MixOfRows(p, q, WithMix({}, 0.5)),
              IsNear({std::sqrt(0.3), std::sqrt(0.025), 0, 0, 0}));
  EXPECT_THAT(MixOfRows(p, q, WithMix({}, 1)), IsNear({0.6, 0.1, 0, 0.3, 0}));
  EXPECT_THAT(MixOfRows(p, q, WithMix({}, 2)),
              IsNear({0.36 / 0.5, 0.01 / 0.25, 0, 0.09 / 0.25, 0}));
  EXPECT_THAT(MixOfRows(p, q, WithMix({}, 0.5).Set(option::kMixType, "arithmetic")),
              IsNear({1.1, 0.35, 0.25, 0.3, 0}));
  EXPECT_THAT(MixOfRows({0.2, 0.8, 0}, {0, 0, 1}, WithMix({}, 0.5)), IsNear({0, 1, 0}));
}

TEST(EngineMix, PaddingThatOneModelLacksIsLeftOut) {
  const Settings even = WithMix({}, 0.5).Set(option::kMixType, "arithmetic");
  EXPECT_THAT(MixOfRows({0.1, 0.3, 0.6}, {0.5, 0.5}, even), IsNear({0.75, 1.25, 0}));
  EXPECT_THAT(MixOfRows({0.5, 0.5}, {0.1, 0.3, 0.6}, even), IsNear({0.75, 1.25}));
}

TEST(EngineMix, AnOtherSkipsPaddingThatItLacks) {
  const auto checked = [narrow = ToyModel::Random(4, 3)](std::span<const Token> history) {
    EXPECT_LT(std::ranges::max(history), 4);
    return narrow.Logits(history);
  };
  const TwoModels models{.other = ToyBench(Builtin(), ToyModel(4, checked))};
  const Settings cell = CellSettings("ancestral", 50, 5).Set(option::kCompareWith, "other");
  size_t paddings = 0;
  for (const SetResult set = models.Run(cell, 1)[0]; const Sample& sample : set.samples) {
    std::vector<Token> seen;
    for (size_t i = 0; i < sample.tokens.size(); ++i) {
      const Token token = sample.tokens[i];
      paddings += token == 4 ? 1 : 0;
      if (token >= 4) continue;
      EXPECT_NEAR(sample.token_records.at("other_logprobs")[i],
                  std::log(TwoModels::Next(models.other, seen)[token]), 1e-5);
      seen.push_back(token);
    }
  }
  EXPECT_GT(paddings, 5);
}

// Contexts 1 and 2 are a second model on the job's own prompt and the first on another.
void AddOthers(PromptSweep& sweep, const Prompts& others) {
  sweep.UseOthers({{"other", 1}, {"blank", 2}});
  sweep.edit_job = [&others](Job& job, size_t prompt) {
    job.others = {{job.tokens}, {others[prompt]}};
  };
}

TEST(EngineContexts, BitsDoNotDependOnThreadsBatchesOrMemory) {
  const Strings strategies{"ancestral", "stochastic_beam", "beam",
                           "smc",       "mirostat",        "contrastive"};
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const ToyModel own_toy = EndingWithChance(0.03F, seed);
    const ToyModel other_toy = ToyModel::Random(5, 100 + seed, 1);
    const Prompts prompts = BranchingPrompts(1 + random() % 6, random);
    const Prompts blanks = BranchingPrompts(prompts.size(), random);
    const Settings cell = CellSettings(strategies[seed % strategies.size()], 1 + random() % 12, 40);
    PromptSweep sweep(own_toy.info(),
                      {cell,
                       WithMix(cell, -0.5)
                           .Set(option::kRepetitionPenalty, 1.2)
                           .Set(option::kCompareWith, "blank"),
                       Settings(cell).Set(option::kMix, R"({"blank":-0.3,"other":0.4})"),
                       CellSettings("ancestral", 8, 40).Set(option::kCompareWith, "other")},
                      seed % 2 == 0);
    AddOthers(sweep, blanks);
    const auto expected = sweep.Run(
        {.model = own_toy, .budget = {.nodes = kAmpleNodes}, .others = {&other_toy, &own_toy}},
        prompts);

    const size_t fewest = std::max(sweep.FewestNodes(prompts), sweep.FewestNodes(blanks));
    for (const size_t nodes : {kAmpleNodes, fewest + random() % 200, fewest}) {
      const bool queues_work = random() % 3 == 0;
      const MeteredModel own(own_toy, /*can_share=*/true, queues_work);
      const MeteredModel other(other_toy, /*can_share=*/true, queues_work && random() % 2 == 0);
      Engine engine = RandomEngine(own, nodes, random);
      engine.others = {&other, &own};
      ASSERT_EQ(sweep.Run(engine, prompts), expected);
      EXPECT_LE(own.meter.most_cached, 2 * nodes);
      EXPECT_LE(other.meter.most_cached, nodes);
      EXPECT_EQ(own.meter.cached + other.meter.cached, 0);
    }
  }
}

TEST(EngineContexts, EachPrefixTakesOneRowInEachContextThatReadsIt) {
  const MeteredModel own(ToyModel::Random(5, 1));
  const MeteredModel other(ToyModel::Random(5, 2));
  const Settings cell = CellSettings("ancestral", 20, 6);
  PromptSweep sweep(own.info(), {cell, WithMix(cell, -0.3), WithMix(cell, 0.3)}, false);
  const Prompts prompts{{0, 1, 2}, {0, 1, 3}};
  const Prompts none(2);
  AddOthers(sweep, none);
  const auto sets = sweep.Run({.model = own,
                               .budget = {.batch_rows = 64, .logit_rows = 64, .nodes = kAmpleNodes},
                               .others = {&other, &own}},
                              prompts);

  const auto count_prefixes = [&](size_t first_cell) {
    std::set<std::vector<Token>> prefixes;
    for (size_t p = 0; p < prompts.size(); ++p) {
      for (const SetResult& set : std::span(sets[p]).subspan(first_cell)) {
        for (const Sample& sample : set.samples) {
          std::vector<Token> whole = prompts[p];
          whole.insert(whole.end(), sample.tokens.begin(), sample.tokens.end() - 1);
          for (; !whole.empty(); whole.pop_back()) prefixes.insert(whole);
        }
      }
    }
    return prefixes.size();
  };
  EXPECT_EQ(own.meter.rows(), count_prefixes(0));
  EXPECT_EQ(other.meter.rows(), count_prefixes(1));
}

TEST(EngineContexts, TheBudgetCountsEachModelOnceAndEachContextsCache) {
  const ModelInfo large{.vocabulary = 100,
                        .cost = {.fixed_bytes = 1 << 30, .position_bytes = 1 << 20}};
  const ModelInfo small{.vocabulary = 100,
                        .cost = {.fixed_bytes = 1 << 28, .position_bytes = 1 << 18}};
  const ModelInfo joint = JoinModels(std::vector{&large, &small, &large});
  EXPECT_EQ(joint.cost.fixed_bytes, (1 << 30) + (1 << 28));
  EXPECT_NEAR(joint.cost.position_bytes, 2 * (1 << 20) + (1 << 18), 1024);
}

}  // namespace
}  // namespace decodelab
