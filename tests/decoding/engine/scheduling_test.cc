// How many jobs are under way at once: few, so that a kill loses little, and enough for full
// batches.
#include <atomic>
#include <mutex>

#include "decodelab/run/execute.h"
#include "decodelab/run/run.h"
#include "tiny_checkpoint.h"

namespace decodelab {
namespace {

// The share of the sets that had been delivered when half of the model rows were done.
double ShareKeptHalfWay(const fs::path& file, int threads) {
  const Keys keys(Builtin());
  const Prepared prepared({.file = file, .resources = {.threads = threads, .quiet = true}}, keys);
  Execution execution{prepared.plan};
  std::atomic<int> delivered = 0;
  std::vector<std::pair<int64_t, int>> history;  // The rows done, and the sets delivered by then.
  WorkDone done;
  execution.on_set = [&](const SetId&, const SetResult&) { ++delivered; };
  execution.on_batch = [&] { history.emplace_back(done.model_rows, delivered); };
  execution.Run(done);
  const auto half_way = std::ranges::lower_bound(history, std::pair(done.model_rows / 2, 0));
  return static_cast<double>(half_way->second) / delivered;
}

TEST(EngineScheduling, KeepsAThirdOfThirtyShortPromptsAtHalfWay) {
  const TinyCheckpoint checkpoint;
  const TempFolder folder;
  std::string experiment = "model: " + checkpoint.path() + R"(
samples: 6
max_new_tokens: 16
sweep: {strategy: [ancestral, stochastic_beam], temperature: [0.5, 1]}
prompts:
)";
  for (int i = 0; i < 30; ++i) experiment += fmt::format("- p{}\n", i);
  const fs::path file = folder.Write("e.yaml", experiment);
  for (const int threads : {1, 2, 8}) {
    EXPECT_GE(ShareKeptHalfWay(file, threads), 1.0 / 3) << threads << " threads";
  }
}

// The mean number of model rows in a step, over 1,000 prompts with greedy sets of 12 tokens.
double MeanRowsInAStep(size_t sets_in_job) {
  const ToyModel model = ToyModel::Random(6, 3);
  const Settings cell = CellSettings("greedy", 1, 12).Set(option::kStopAtEos, false);
  const GenerationConfig config(Builtin().FindStrategy("greedy"), {}, cell, model.info());
  int steps = 0;
  int64_t rows = 0;
  const auto count_step = [&](const WorkDone& done) {
    if (done.model_rows > rows) ++steps;
    rows = done.model_rows;
  };
  int jobs_left = 1000;
  const Budget budget{.batch_rows = 1024, .logit_rows = 1024, .nodes = 1 << 20};
  Engine{model, {}, budget, 1, true, count_step}.Run([&]() -> std::optional<Job> {
    if (jobs_left == 0) return std::nullopt;
    --jobs_left;
    const SetRequest request{
        .config = &config, .prompt_length = 1, .done = [](const SetResult&) {}};
    return Job{{1}, std::vector(sets_in_job, request)};
  });
  return static_cast<double>(rows) / steps;
}

TEST(EngineScheduling, FillsBatchesFromJobsOfOneSequence) { EXPECT_GT(MeanRowsInAStep(1), 100); }

TEST(EngineScheduling, FillsBatchesFromJobsWhoseSequencesAllShareARow) {
  EXPECT_GT(MeanRowsInAStep(10), 100);
}

TEST(EngineScheduling, RunsOnlyAsManySetsAtOnceAsTheirResultsHaveRoomFor) {
  const ToyModel model = ToyModel::Random(6, 3);
  int running = 0;
  int most_running = 0;
  Strategy counted = Builtin().FindStrategy("ancestral");
  counted.run = [&, run = counted.run](Search& search) {
    ++running;
    most_running = std::max(most_running, running);
    return run(search);
  };
  const GenerationConfig config(counted, {}, CellSettings("ancestral", 16, 4), model.info());
  const SetRequest request{
      .config = &config, .prompt_length = 1, .done = [&](const SetResult&) { --running; }};
  std::optional job = Job{{1}, std::vector(10, request)};
  const Budget budget{.batch_rows = 64,
                      .logit_rows = 64,
                      .nodes = 1 << 20,
                      .set_bytes = SetBytes(config, 4) * 7 / 2};
  Engine{model, {}, budget}.Run([&] { return std::exchange(job, std::nullopt); });
  EXPECT_EQ(most_running, 3);
}

}  // namespace
}  // namespace decodelab
