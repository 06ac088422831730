// Memory goes by what sequences use. Too little of it costs rows, and changes no result.
#include "decoding/engine/metered.h"

namespace decodelab {
namespace {

// Every reply is ten tokens and an end token, whatever the strategy.
ToyModel EndingAfterTen(size_t prompt_length) {
  return {5, [random = ToyModel::Random(5, 1, 2), prompt_length](std::span<const Token> history) {
            std::vector<float> logits = random.Logits(history);
            if (history.size() >= prompt_length + 10) std::ranges::fill(logits, -INFINITY);
            logits.back() = history.size() >= prompt_length + 10 ? 0 : -INFINITY;
            return logits;
          }};
}

Settings Bounded(const Strategy& strategy, Settings cell) {
  if (strategy.most_visits) cell.Set("max_rows", int64_t{150});
  if (strategy.name == "mcmc") cell.Set("mcmc_steps", int64_t{2});
  return cell;
}

std::vector<Settings> RandomLongCells(std::mt19937_64& random) {
  std::vector<Settings> cells;
  for (size_t count = 1 + random() % 3; count > 0; --count) {
    const Strategy& strategy = Builtin().strategies()[random() % Builtin().strategies().size()];
    Settings cell = CellSettings(strategy.name, 1 + random() % 8, 20 + random() % 60);
    if (random() % 3 == 0) cell.Set("frequency_penalty", 0.1);
    if (random() % 3 == 0) cell.Set("dry_multiplier", 0.2);
    cells.push_back(Bounded(strategy, std::move(cell)));
  }
  return cells;
}

TEST(EngineEviction, RandomSweepsGiveTheSameSetsInAnyBudgetAndStayWithinIt) {
  int evictions = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const ToyModel toy = EndingWithChance(0.03F, seed);
    const Prompts prompts = BranchingPrompts(1 + random() % 6, random);
    PromptSweep sweep(toy.info(), RandomLongCells(random), random() % 2 == 0);
    const MeteredModel roomy(toy);
    const auto expected = sweep.Run({roomy, {}, {.nodes = kAmpleNodes}}, prompts);

    const Memory fewest = sweep.Needs(prompts).most;
    for (const int64_t tenths : {10, 15, 30}) {
      const MeteredModel model(toy);
      Engine engine = RandomEngine(model, fewest.nodes * tenths / 10, random);
      if (random() % 2 == 0) engine.budget.set_bytes = fewest.bytes * tenths / 10;
      ASSERT_EQ(sweep.Run(engine, prompts), expected);
      EXPECT_LE(model.meter.most_cached, engine.budget.nodes);
      EXPECT_EQ(model.meter.cached, 0);
      if (model.meter.rows() > roomy.meter.rows()) ++evictions;
    }
  }
  EXPECT_GT(evictions, 60);
}

TEST(EngineEviction, ASetOfManyTimesTheMemoryFinishesForFewMoreRows) {
  const ToyModel toy = EndingWithChance(0.002F, 1);
  for (const char* strategy :
       {"ancestral", "stochastic_beam", "coupled_ancestral", "incremental"}) {
    SCOPED_TRACE(strategy);
    PromptSweep sweep(toy.info(), {CellSettings(strategy, 16, 200)}, false);
    const MeteredModel roomy(toy);
    const auto expected = sweep.Run({roomy, {}, {.nodes = kAmpleNodes}}, {{1}});
    ASSERT_GT(roomy.meter.most_cached, 2000);
    for (const size_t nodes : {200, 500}) {
      const MeteredModel model(toy);
      EXPECT_EQ(sweep.Run({model, {}, {.nodes = nodes}}, {{1}}), expected);
      EXPECT_LE(model.meter.most_cached, nodes);
      EXPECT_LT(model.meter.rows(), roomy.meter.rows() * 5 / 4);
    }
  }
}

TEST(EngineEviction, ASetThatCannotFitIsGivenUpAndTheOthersAreKept) {
  const ToyModel toy = EndingWithChance(0, 1);
  const Prompts prompts{{0}, {1}, {2}};
  PromptSweep sweep(
      toy.info(),
      {CellSettings("ancestral", 4, 60), CellSettings("smc", 8, 60), CellSettings("greedy", 1, 60)},
      false);
  auto expected = sweep.Run({toy, {}, {.nodes = kAmpleNodes}}, prompts);
  for (std::vector<SetResult>& sets : expected) sets[1] = {};

  const Engine engine{toy, {}, {.workers = 2, .nodes = 100, .remedy = "it needs 7G"}, 2};
  EXPECT_THAT([&] { sweep.Run(engine, prompts); },
              testing::ThrowsMessage<UserError>(
                  testing::MatchesRegex("a set of smc outgrew .* it needs 7G")));
  std::atomic<int> given_up = 0;
  sweep.edit_job = [&](Job& job, size_t) {
    job.sets[1].too_large = [&](const std::string&) { ++given_up; };
  };
  EXPECT_EQ(sweep.Run(engine, prompts), expected);
  EXPECT_EQ(given_up, 3);
}

TEST(EngineEviction, ResultsThatOutgrowTheirRoomAreRefused) {
  const ToyModel toy = EndingWithChance(0, 1);
  PromptSweep sweep(toy.info(), {CellSettings("ancestral", 50, 100)}, false);
  const MemoryNeeds needs = sweep.Needs({{0}});
  const Budget budget{.nodes = kAmpleNodes,
                      .set_bytes = (needs.least.bytes + needs.most.bytes) / 2};
  EXPECT_THROW(sweep.Run({toy, {}, budget}, {{0}}), UserError);
}

TEST(EngineEviction, AGenerousLimitChangesNoStepOfAnyStrategy) {
  const Prompts prompts{{0, 0}, {0, 1}, {1, 2}, {2, 3}, {3, 3}};
  const ToyModel toy = EndingAfterTen(2);
  for (const Strategy& strategy : Builtin().strategies()) {
    SCOPED_TRACE(strategy.name);
    const auto batches_under = [&](int64_t limit) {
      const MeteredModel model(toy);
      PromptSweep sweep(toy.info(), {Bounded(strategy, CellSettings(strategy.name, 16, limit))},
                        false);
      const Budget budget{
          .batch_rows = 256, .logit_rows = 256, .nodes = 1500, .set_bytes = 1 << 20};
      sweep.Run({model, {}, budget}, prompts);
      return std::pair(model.meter.batches, model.meter.most_cached);
    };
    EXPECT_EQ(batches_under(8000), batches_under(64));
  }
}

TEST(EngineEviction, NewSequencesTakeThePlacesOfThoseThatEnd) {
  const MeteredModel model(EndingWithChance(0.05F, 1));
  PromptSweep sweep(model.info(), {CellSettings("ancestral", 2000, 400)}, false);
  sweep.Run({model, {}, {.batch_rows = 256, .logit_rows = 256, .nodes = kAmpleNodes}}, {{0}});
  // In waves of 256, each as long as its longest sequence, the mean would be about 40.
  EXPECT_GT(model.meter.rows() / model.meter.batches.size(), 80);
}

TEST(EngineEviction, ProgressLearnsTheLengthsAndEndsAtItsTotal) {
  for (const char* strategy : {"ancestral", "stochastic_beam"}) {
    SCOPED_TRACE(strategy);
    const ToyModel toy = EndingWithChance(0.02F, 3);
    PromptSweep sweep(toy.info(), {CellSettings(strategy, 32, 1000)}, false);
    std::vector<WorkDone> reports;
    Engine engine{toy, {}, {.batch_rows = 256, .logit_rows = 256, .nodes = kAmpleNodes}};
    engine.on_progress = [&](const WorkDone& done) { reports.push_back(done); };
    sweep.Run(engine, {{0}});

    const double total = reports.back().expected_effort;
    EXPECT_NEAR(reports.back().effort, total + 1, 1e-6);  // With the prompt's row.
    for (const WorkDone& done : reports) {
      if (done.ended_sequences < 8) continue;
      EXPECT_THAT(done.expected_effort / total, testing::AllOf(testing::Gt(0.5), testing::Lt(2)));
    }
  }
}

// Keeps what it is given, and stops the run once it has enough.
struct KeeperInMemory : SequenceKeeper {
  void Keep(size_t index, const SetResult& sequence) override {
    kept[index] = sequence;
    if (kept.size() == stop_at) throw Interrupted();
  }
  [[nodiscard]] std::optional<SetResult> Find(size_t index) const override {
    return kept.contains(index) ? std::optional(kept.at(index)) : std::nullopt;
  }

  std::map<size_t, SetResult> kept;
  size_t stop_at = 8;
};

TEST(EngineEviction, SequencesThatWereKeptAreNotMadeAgain) {
  const ToyModel toy = EndingWithChance(0.015F, 2);
  for (const Strategy& strategy : Builtin().strategies()) {
    if (!strategy.returns_unrolled) continue;
    SCOPED_TRACE(strategy.name);
    const Settings cell = CellSettings(strategy.name, 24, 120)
                              .Set(option::kRecord, {"entropy", "top_logprobs"})
                              .Set(option::kPower, 1.5);
    PromptSweep sweep(toy.info(), {cell}, false);
    const MeteredModel whole(toy);
    const auto expected = sweep.Run({whole, {}, {.nodes = kAmpleNodes}}, {{0}});

    const auto keeper = std::make_shared<KeeperInMemory>();
    sweep.edit_job = [&](Job& job, size_t) { job.sets[0].keeper = keeper; };
    EXPECT_THROW(sweep.Run({toy, {}, {.nodes = kAmpleNodes}}, {{0}}), Interrupted);
    const MeteredModel rest(toy);
    EXPECT_EQ(sweep.Run({rest, {}, {.nodes = kAmpleNodes}}, {{0}}), expected);
    EXPECT_LT(rest.meter.rows(), whole.meter.rows() - 8 * (kLongLength - 8));
  }
}

}  // namespace
}  // namespace decodelab
