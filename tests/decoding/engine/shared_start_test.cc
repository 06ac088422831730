// Prompts that start alike share that start's rows, and nothing else about them changes.
#include "decoding/engine/metered.h"
#include "tiny_checkpoint.h"

namespace decodelab {
namespace {

size_t CountDistinctPrefixes(const Prompts& prompts) {
  std::set<std::vector<Token>> prefixes;
  for (const std::vector<Token>& prompt : prompts) {
    for (auto end = prompt.end(); end != prompt.begin(); --end) {
      prefixes.emplace(prompt.begin(), end);
    }
  }
  return prefixes.size();
}

// A few strategies, some with a transform that reads the prompt.
std::vector<Settings> RandomCells(std::mt19937_64& random) {
  std::vector<Settings> cells;
  for (size_t count = 1 + random() % 3; count > 0; --count) {
    const Strategy& strategy = Builtin().strategies()[random() % Builtin().strategies().size()];
    const auto samples = static_cast<int64_t>(1 + random() % 6);
    const auto length = static_cast<int64_t>(1 + random() % 4);
    Settings cell = CellSettings(strategy.name, samples, length);
    if (random() % 2 == 0) cell.Set(option::kRepetitionPenalty, 1.5);
    if (random() % 4 == 0) cell.Set(option::kNoRepeatNgramSize, 3);
    cells.push_back(std::move(cell));
  }
  return cells;
}

TEST(EngineSharedStart, SetsEqualThoseOfEachPromptAloneAndTheBudgetHolds) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const ToyModel toy = ToyModel::Random(6, seed).WithEndTokens(1 + seed % 2);
    Prompts prompts = BranchingPrompts(1 + random() % 40, random);
    if (seed % 4 == 0) std::ranges::shuffle(prompts, random);
    PromptSweep sweep(toy.info(), RandomCells(random), random() % 2 == 0);

    std::vector<std::vector<SetResult>> alone;
    for (const std::vector<Token>& prompt : prompts) {
      alone.push_back(sweep.Run({toy, {}, {.nodes = kAmpleNodes}}, {prompt})[0]);
    }
    const size_t fewest = sweep.FewestNodes(prompts);
    for (const size_t nodes : {fewest, fewest + random() % (3 * fewest), kAmpleNodes}) {
      const MeteredModel model(toy);
      ASSERT_EQ(sweep.Run(RandomEngine(model, nodes, random), prompts), alone);
      EXPECT_LE(model.meter.most_cached, nodes);
      EXPECT_EQ(model.meter.cached, 0);
    }
    const MeteredModel unable(toy, /*can_share=*/false);
    ASSERT_EQ(sweep.Run(RandomEngine(unable, fewest, random), prompts), alone);
    Engine uncached = RandomEngine(toy, fewest, random);
    uncached.kv_cache = false;
    ASSERT_EQ(sweep.Run(uncached, prompts), alone);
  }
}

// Sets of one token add no rows. These are so wide that each worker takes one job at a time.
TEST(EngineSharedStart, EachPrefixOfThePromptsTakesOneRowInAnyBudget) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const ToyModel toy = ToyModel::Random(6, seed);
    const Prompts prompts = BranchingPrompts(30, random);
    PromptSweep sweep(toy.info(), {CellSettings("beam", 4096, 1)}, random() % 2 == 0);
    for (const size_t nodes : {sweep.FewestNodes(prompts), kAmpleNodes}) {
      const MeteredModel model(toy);
      sweep.Run(RandomEngine(model, nodes, random), prompts);
      EXPECT_EQ(model.meter.rows(), CountDistinctPrefixes(prompts));

      const MeteredModel unable(toy, /*can_share=*/false);
      sweep.Run({unable, {}, {.batch_rows = 7, .nodes = nodes}}, prompts);
      EXPECT_EQ(unable.meter.rows(), CountDistinctPrefixes(prompts));
    }
  }
}

TEST(EngineSharedStart, PromptsInAnyOrderShareAllIfTheJobsSayWhatComesLater) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random = Seeded(seed);
    const MeteredModel model(ToyModel::Random(6, seed));
    Prompts prompts = BranchingPrompts(30, random);
    std::ranges::shuffle(prompts, random);
    PromptSweep sweep(model.info(), {CellSettings("beam", 4096, 1)}, random() % 2 == 0);
    sweep.edit_job = [&](Job& job, size_t prompt) {
      for (const std::vector<Token>& later : std::span(prompts).subspan(prompt + 1)) {
        job.shared_later = std::max(job.shared_later, CommonStart(job.tokens, later));
      }
    };
    const auto roomy = sweep.Run(RandomEngine(model, kAmpleNodes, random), prompts);
    EXPECT_EQ(model.meter.rows(), CountDistinctPrefixes(prompts));

    // What is kept for later gives way to the job at hand.
    model.meter.most_cached = 0;
    EXPECT_EQ(sweep.Run(RandomEngine(model, sweep.FewestNodes(prompts), random), prompts), roomy);
    EXPECT_LE(model.meter.most_cached, sweep.FewestNodes(prompts));
  }
}

// Each question is two tokens after one of `starts` sets of examples.
Prompts Questions(size_t count, size_t starts, size_t start_length) {
  Prompts prompts;
  for (size_t i = 0; i < count; ++i) {
    std::vector<Token>& prompt = prompts.emplace_back(start_length, static_cast<Token>(i % starts));
    prompt.push_back(static_cast<Token>(i / 16 % 16));
    prompt.push_back(static_cast<Token>(i % 16));
  }
  std::ranges::sort(prompts);
  return prompts;
}

TEST(EngineSharedStart, TheBudgetCountsAStartOnceSoThatItsJobsRunTogether) {
  const MeteredModel model(ToyModel::Random(16, 1));
  const Settings cell = CellSettings("greedy", 1, 3).Set(option::kStopAtEos, false);
  PromptSweep sweep(model.info(), {cell}, false);
  const Budget budget{.batch_rows = 256, .logit_rows = 256, .nodes = 100 + 8 * (2 + 2)};
  sweep.Run({model, {}, budget}, Questions(8, 1, 100));
  EXPECT_THAT(model.meter.batches, testing::ElementsAre(100 + 1 + 8, 8, 8));
}

TEST(EngineSharedStart, ShortAnswersToManyQuestionsFillTheirBatches) {
  const MeteredModel model(ToyModel::Random(16, 1, 8));
  std::vector<Settings> cells;
  for (const char* strategy : {"ancestral", "stochastic_beam"}) {
    for (const double temperature : {0.3, 0.6}) {
      cells.push_back(CellSettings(strategy, 4, 6).Set(option::kTemperature, temperature));
    }
  }
  PromptSweep sweep(model.info(), cells, false);
  const Budget budget{.workers = 2, .batch_rows = 256, .logit_rows = 192, .nodes = kAmpleNodes};
  sweep.Run({model, {}, budget, 2}, Questions(200, 5, 30));
  EXPECT_GT(model.meter.rows() / model.meter.batches.size(), 80);
}

TEST(EngineSharedStart, ScoringSharesTheStartsOfPromptsInAnyOrder) {
  const TinyCheckpoint checkpoint;
  const Resources resources = ResolveResources({.threads = 3, .quiet = true});
  const auto source = OpenModel(checkpoint.path(), "", resources);
  const ToyModel toy = ToyModel::Random(16, 1);
  Prompts prompts = Questions(200, 3, 20);
  std::mt19937_64 random = Seeded(1);
  std::ranges::shuffle(prompts, random);
  std::vector<ScoreRequest> requests;
  for (const std::vector<Token>& prompt : prompts) requests.push_back({prompt, {3, 1}});

  const MeteredModel model(toy);
  const std::vector<Sample> scored =
      ScoreAll({model, source->tokenizer().pieces(), resources}, requests);
  EXPECT_EQ(model.meter.rows(), CountDistinctPrefixes(prompts) + prompts.size());
  for (size_t i = 0; i < requests.size(); i += 20) {
    EXPECT_EQ(scored[i], ScoreAll({toy, source->tokenizer().pieces(), resources},
                                  std::span(requests).subspan(i, 1))[0]);
  }
}

TEST(EngineSharedStart, TheTunedBackendGivesTheBitsOfEachPromptAlone) {
  const TinyCheckpoint checkpoint;
  const Resources resources = ResolveResources({.threads = 1, .backend = "tuned", .quiet = true});
  const std::shared_ptr<const Model> model = OpenModel(checkpoint.path(), "", resources)->Load();
  std::mt19937_64 random = Seeded(1);
  const Prompts prompts = BranchingPrompts(30, random);
  PromptSweep sweep(model->info(),
                    {CellSettings("ancestral", 64, 2), CellSettings("contrastive", 1, 2)}, true);
  std::vector<std::vector<SetResult>> alone;
  for (const std::vector<Token>& prompt : prompts) {
    alone.push_back(sweep.Run({*model, {}, {.nodes = kAmpleNodes}}, {prompt})[0]);
  }
  for (const size_t nodes : {sweep.FewestNodes(prompts), kAmpleNodes}) {
    const Budget budget{.workers = 4, .batch_rows = 5, .logit_rows = 5, .nodes = nodes};
    EXPECT_EQ(sweep.Run({*model, {}, budget, 4}, prompts), alone);
  }
}

}  // namespace
}  // namespace decodelab
