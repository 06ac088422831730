// Prompts that start alike share that start's rows, and nothing else about them changes.
#include <atomic>
#include <deque>
#include <mutex>

#include "decodelab/experiment/cell.h"
#include "decodelab/run/scoring/scoring.h"
#include "tiny_checkpoint.h"

namespace decodelab {
namespace {

using Prompts = std::vector<std::vector<Token>>;

// What the runners of one model have done, all together.
struct Meter {
  std::mutex mutex;
  size_t cached = 0;  // Positions in memory now.
  size_t most_cached = 0;
  std::vector<size_t> batches;

  [[nodiscard]] size_t rows() const { return std::reduce(batches.begin(), batches.end()); }
};

struct MeteredPosition {
  MeteredPosition(Meter& meter, std::vector<Token> tokens)
      : meter(meter), history(std::move(tokens)), hidden(ToyModel::Hidden(history)) {
    const std::scoped_lock lock(meter.mutex);
    ++meter.cached;
    meter.most_cached = std::max(meter.most_cached, meter.cached);
  }
  MeteredPosition(const MeteredPosition&) = delete;
  MeteredPosition& operator=(const MeteredPosition&) = delete;
  ~MeteredPosition() {
    const std::scoped_lock lock(meter.mutex);
    --meter.cached;
  }

  Meter& meter;
  std::vector<Token> history;
  std::vector<float> hidden;
};

// Like a real runner, it reads the cache of every ancestor of a row.
class MeteredRunner : public ModelRunner {
 public:
  MeteredRunner(const ToyModel& toy, Meter& meter, bool can_share)
      : toy_(toy), meter_(meter), can_share_(can_share) {}

  void Compute(std::span<const Slot> slots) override {
    cache_.resize(capacity());
    for (const Slot slot : slots) {
      std::vector<Token> history;
      for (const Slot at : Path(slot)) {
        history.push_back(entry(at).token);
        if (at != slot && (!cache_[at] || cache_[at]->history != history)) {
          throw std::logic_error("an ancestor's cache is missing, or is another prefix's");
        }
      }
      cache_[slot] = std::make_shared<const MeteredPosition>(meter_, std::move(history));
    }
    const std::scoped_lock lock(meter_.mutex);
    meter_.batches.push_back(slots.size());
  }
  SharedPosition Share(Slot slot) override { return can_share_ ? cache_[slot] : nullptr; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    cache_.resize(capacity());
    cache_[slot] = std::static_pointer_cast<const MeteredPosition>(position);
  }
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    auto to = out.begin();
    for (const Slot slot : slots) {
      to = std::ranges::copy(toy_.Logits(cache_[slot]->history), to).out;
    }
  }
  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return cache_[slot]->hidden;
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(cache_)) cache_[slot].reset();
  }

  const ToyModel& toy_;
  Meter& meter_;
  bool can_share_;
  std::vector<std::shared_ptr<const MeteredPosition>> cache_;
};

class MeteredModel : public Model {
 public:
  explicit MeteredModel(ToyModel toy, bool can_share = true)
      : Model(toy.info()), toy_(std::move(toy)), can_share_(can_share) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*pool*/) const override {
    return std::make_unique<MeteredRunner>(toy_, meter, can_share_);
  }

  mutable Meter meter;

 private:
  ToyModel toy_;
  bool can_share_;
};

// One set of each cell after each prompt, and the score of the prompt itself if that is asked for.
class PromptSweep {
 public:
  PromptSweep(const ModelInfo& model, const std::vector<Settings>& cells, bool scores_prompts)
      : scoring_(model), scores_prompts_(scores_prompts) {
    static const Keys kKeys(Builtin());
    for (const Settings& cell : cells) {
      configs_.emplace_back(Builtin().FindStrategy(cell.Get(option::kStrategy)),
                            Builtin().transforms(), NormalizeCell(cell, kKeys), model);
    }
  }

  // The smallest cache in which every set can run.
  [[nodiscard]] size_t FewestNodes(const Prompts& prompts) const {
    MemoryNeeds needs;
    for (const std::vector<Token>& prompt : prompts) {
      for (const GenerationConfig& config : configs_) needs.Include(config, prompt.size());
    }
    return needs.nodes;
  }

  // Returns [prompt][set].
  std::vector<std::vector<SetResult>> Run(const Engine& engine, const Prompts& prompts) {
    std::vector<std::vector<SetResult>> sets;
    sets.reserve(prompts.size());
    engine.Run([&]() -> std::optional<Job> {
      if (sets.size() == prompts.size()) return std::nullopt;
      const std::vector<Token>& prompt = prompts[sets.size()];
      return MakeJob(prompt, sets.emplace_back());
    });
    return sets;
  }

 private:
  Job MakeJob(const std::vector<Token>& prompt, std::vector<SetResult>& results) {
    Job job{prompt};
    if (scores_prompts_) {
      job.sets.push_back(
          {&scoring_.ForPrompt(prompt.size()), 1, {}, {prompt.begin() + 1, prompt.end()}});
    }
    for (const GenerationConfig& config : configs_) {
      job.sets.push_back({&config, prompt.size(), SetNoise(0, prompt, 0, 0), {0, 1, 1, 2}});
    }
    results.resize(job.sets.size());
    for (size_t i = 0; i < results.size(); ++i) {
      job.sets[i].done = [into = &results[i]](SetResult set) { *into = std::move(set); };
    }
    return job;
  }

  std::deque<GenerationConfig> configs_;
  ScoringConfigs scoring_;
  bool scores_prompts_;
};

// Each goes on from a part of an earlier one, so some are equal, and some are the start of another.
// They come in the order of their tokens.
Prompts BranchingPrompts(size_t count, std::mt19937_64& random) {
  Prompts prompts;
  while (prompts.size() < count) {
    std::vector<Token> prompt;
    if (!prompts.empty()) prompt = prompts[random() % prompts.size()];
    if (random() % 2 == 0) prompt.resize(random() % (prompt.size() + 1));
    const size_t length = std::max<size_t>(1, prompt.size() + random() % 5);
    while (prompt.size() < length) prompt.push_back(static_cast<Token>(random() % 4));
    prompts.push_back(std::move(prompt));
  }
  std::ranges::sort(prompts);
  return prompts;
}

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

// With random numbers of threads, workers and rows.
Engine RandomEngine(const Model& model, size_t nodes, std::mt19937_64& random) {
  const auto threads = static_cast<int>(1 + random() % 4);
  const Budget budget{.workers = static_cast<int>(1 + random() % threads),
                      .batch_rows = 1 + random() % 20,
                      .logit_rows = 1 + random() % 20,
                      .nodes = nodes};
  return {model, {}, budget, threads};
}

constexpr size_t kAmpleNodes = 1 << 20;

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
