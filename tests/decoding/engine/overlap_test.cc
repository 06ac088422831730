// A model that queues its work, as on a GPU, is given more before its tokens are chosen.
#include "decoding/engine/metered.h"

namespace decodelab {
namespace {

Budget OverlappingBudget(int workers, size_t nodes) {
  return {.workers = workers,
          .batch_rows = 256,
          .logit_rows = 128,
          .nodes = nodes,
          .keeps_hidden = false};
}

TEST(EngineOverlap, ItChangesNoSetAndStaysWithinTheBudget) {
  const Strings strategies{"ancestral", "arithmetic", "mirostat", "stochastic_beam", "smc", "beam"};
  size_t busy_waits = 0;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const ToyModel toy = EndingWithChance(0.01F, seed);
    const Prompts prompts = BranchingPrompts(1 + random() % 2, random);
    const Settings other = CellSettings(strategies[seed % strategies.size()], 60, 70);
    PromptSweep sweep(toy.info(),
                      {CellSettings("ancestral", 100 + random() % 100, 70),
                       Settings(other).Set("frequency_penalty", 0.1)},
                      random() % 2 == 0);
    const auto expected = sweep.Run({toy, {}, {.nodes = kAmpleNodes}}, prompts);
    for (const size_t nodes : {kAmpleNodes, 8000 + random() % 3000}) {
      const MeteredModel model(toy, /*can_share=*/true, /*queues_work=*/true);
      Budget budget = OverlappingBudget(static_cast<int>(1 + random() % 2), nodes);
      budget.batch_rows = 20 + random() % 200;
      budget.logit_rows = 20 + random() % 200;
      ASSERT_EQ(sweep.Run({model, {}, budget, 3}, prompts), expected);
      EXPECT_LE(model.meter.most_cached, nodes);
      EXPECT_EQ(model.meter.cached, 0);
      busy_waits += model.meter.waits - model.meter.idle_waits;
    }
  }
  EXPECT_GT(busy_waits, 300);  // The sweeps were wide enough to overlap.
}

TEST(EngineOverlap, WithOnePromptTheModelHasABatchWheneverTokensAreChosen) {
  constexpr size_t kLength = 200;
  const ToyModel toy = ToyModel::Random(12, 1, 1);
  const Settings cell = CellSettings("ancestral", 200, kLength).Set(option::kStopAtEos, false);
  PromptSweep sweep(toy.info(), {cell}, false);
  const MeteredModel plain(toy);
  const MeteredModel model(toy, /*can_share=*/true, /*queues_work=*/true);
  for (const MeteredModel* each : {&plain, &model}) {
    sweep.Run({*each, {}, OverlappingBudget(1, kAmpleNodes)}, {{0}});
  }
  EXPECT_EQ(plain.meter.idle_waits, plain.meter.waits);
  EXPECT_LE(model.meter.idle_waits, 5);  // Before the sequences have parted, and at their end.
  EXPECT_EQ(model.meter.rows(), plain.meter.rows());
  EXPECT_LE(model.meter.batches.size(), 2 * kLength);
}

TEST(EngineOverlap, ABeamOverlapsWithinEachStepAndAFewRowsAreNotSplit) {
  constexpr size_t kLength = 100;
  const ToyModel toy = ToyModel::Random(12, 1, 1);
  const auto run = [&](const std::string& strategy, int64_t width) {
    const MeteredModel model(toy, /*can_share=*/true, /*queues_work=*/true);
    const Settings cell = CellSettings(strategy, width, kLength)
                              .Set(option::kBeamWidth, width)
                              .Set(option::kStopAtEos, false);
    PromptSweep(toy.info(), {cell}, false)
        .Run({model, {}, OverlappingBudget(1, kAmpleNodes)}, {{0}});
    return std::pair(model.meter.batches.size(), model.meter.waits - model.meter.idle_waits);
  };
  EXPECT_GE(run("beam", 128).second, kLength - 5);
  EXPECT_EQ(run("ancestral", 32).first, kLength);
}

TEST(EngineOverlap, AnErrorWhileTheNextBatchIsQueuedStopsTheRunCleanly) {
  const ToyModel toy = EndingWithChance(0, 1);
  PromptSweep sweep(toy.info(), {CellSettings("ancestral", 200, 100)}, false);
  for (int last = 30; last < 40; ++last) {
    const MeteredModel model(toy, /*can_share=*/true, /*queues_work=*/true);
    int reports = 0;
    const auto stop = [&](const WorkDone&) {
      if (++reports == last) throw Interrupted();
    };
    const Engine engine{model, {}, OverlappingBudget(1, kAmpleNodes), 3, true, stop};
    EXPECT_THROW(sweep.Run(engine, {{0}}), Interrupted);
    EXPECT_EQ(model.meter.cached, 0);
  }
}

}  // namespace
}  // namespace decodelab
