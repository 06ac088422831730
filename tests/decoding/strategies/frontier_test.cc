// Searches fill their batches from the frontier, which must change neither results nor model_rows.
#include "decodelab/decoding/strategies/frontier.h"

#include "decodelab/decoding/strategies/stochastic_beam.h"
#include "targets.h"

namespace decodelab {
namespace {

// The plain algorithm: every child goes into one heap, and one prefix is expanded at a time.
Task<Prefixes> OneAtATime(Search& search, bool on_target) {
  const size_t max_rows = search.settings().Get(kMaxRows);
  std::multimap<double, Prefix, std::greater<>> heap{{0, KeyedRoot(search)}};
  Prefixes drawn;
  size_t rows = 0;
  SearchOutcome outcome;
  while (!heap.empty() && drawn.size() < search.samples()) {
    const Prefix best = heap.begin()->second;
    const bool is_row = !best.finished() && best.length() > 0;
    outcome.out_of_rows = on_target && is_row && rows == max_rows;
    if (outcome.out_of_rows) break;
    heap.erase(heap.begin());
    if (best.finished()) {
      drawn.push_back(best);
      continue;
    }
    if (is_row) ++rows;
    const auto expand = [&](size_t, const Distribution& next) {
      return (on_target ? KeyedTargetChildren : KeyedChildren)(search, best, next, 1000);
    };
    const auto children = co_await search.Map(Prefixes(1, best), expand);
    for (const Scored& child : children[0]) {
      heap.emplace(child.score, KeyedExtend(search, best, child));
    }
  }
  double lower = kLogZero;
  for (const Prefix& prefix : drawn) lower = LogAdd(lower, prefix.log_target());
  double upper = lower;
  for (const auto& [key, prefix] : heap) upper = LogAdd(upper, prefix.log_target());
  if (on_target) search.ReportOutcome({outcome.out_of_rows, lower, upper});
  co_return drawn;
}

Registry WithPlainSearches() {
  Registry registry = BuiltinRegistry();
  registry.Add(Strategy{.name = "plain_incremental",
                        .run = [](Search& search) { return OneAtATime(search, false); }});
  registry.Add(AsTargetSearch(
      {.name = "plain_astar", .run = [](Search& search) { return OneAtATime(search, true); }}));
  return registry;
}

// Far more tokens than are fetched at once.
ToyBench WideBench(const Registry& registry) {
  Strings pieces;
  for (size_t i = 0; i < 90; ++i) pieces.push_back(fmt::format("{:02}", i));
  return {registry, ToyModel::Random(90, 5, 8), pieces};
}

TEST(Frontier, IncrementalIsThePlainSearch) {
  const Registry registry = WithPlainSearches();
  const ToyBench bench = WideBench(registry);
  for (const int64_t samples : {1, 5, 40, 600}) {
    for (const char* constraint : {"", "(.[1-5])*7."}) {
      const Settings cell =
          CellSettings("incremental", samples, 4).Set(option::kConstraint, constraint);
      EXPECT_EQ(bench.Run(cell, 4), bench.Run(WithStrategy(cell, "plain_incremental", samples), 4));
    }
  }
}

TEST(Frontier, AStarDistinctIsThePlainSearchAtAnyBudget) {
  const Registry registry = WithPlainSearches();
  const ToyBench bench = WideBench(registry);
  size_t out_of_rows = 0;
  for (const int64_t rows : {0, 3, 50, 333, 10'000}) {
    const Settings cell = CellSettings("astar_distinct", 20, 3)
                              .Set(option::kConstraint, "[0-6]*7.")
                              .Set(option::kPower, 1.2)
                              .Set(kMaxRows, rows);
    const std::vector<SetResult> plain = bench.Run(WithStrategy(cell, "plain_astar", 20), 6);
    const std::vector<SetResult> batched = bench.Run(cell, 6);
    for (size_t i = 0; i < plain.size(); ++i) {
      EXPECT_EQ(batched[i].samples, plain[i].samples);
      EXPECT_EQ(batched[i].model_rows, plain[i].model_rows);
      EXPECT_EQ(batched[i].outcome.out_of_rows, plain[i].outcome.out_of_rows);
      EXPECT_EQ(batched[i].outcome.log_lower_bound, plain[i].outcome.log_lower_bound);
      EXPECT_NEAR(batched[i].outcome.log_upper_bound.value(),
                  plain[i].outcome.log_upper_bound.value(), 1e-5);
      if (plain[i].outcome.out_of_rows) ++out_of_rows;
    }
  }
  EXPECT_THAT(out_of_rows, testing::AllOf(testing::Gt(6), testing::Lt(30)));
}

TEST(Frontier, WithoutATargetAStarDistinctIsStochasticBeam) {
  const ToyBench bench = WideBench(Builtin());
  EXPECT_EQ(TextsOf(bench.Run(CellSettings("astar_distinct", 50, 5))[0]),
            TextsOf(bench.Run(CellSettings("stochastic_beam", 50, 5))[0]));
}

// A step is one call of the model.
TEST(Frontier, FillsBatches) {
  const ToyBench bench = WideBench(Builtin());
  const auto steps_and_work = [&](const Settings& cell) {
    const GenerationConfig config(Builtin().FindStrategy(cell.Get(option::kStrategy)), {}, cell,
                                  bench.model().info());
    std::set<int64_t> totals;
    std::optional job =
        Job{bench.prompt, {{&config, bench.prompt.size(), {}, {}, [](const SetResult&) {}}}};
    Engine engine{bench.model(), bench.pieces(), {1, 256, 256, 1 << 20}};
    engine.on_progress = [&](const WorkDone& done) { totals.insert(done.model_rows); };
    const int64_t rows = engine.Run([&] { return std::exchange(job, std::nullopt); }).model_rows;
    return std::pair(totals.size(), rows);
  };
  const auto [beam_steps, beam_rows] =
      steps_and_work(CellSettings("stochastic_beam", 16, 12).Set(option::kBeamWidth, 16));
  const auto [steps, rows] = steps_and_work(CellSettings("incremental", 16, 12));
  EXPECT_EQ(steps, beam_steps);
  EXPECT_LE(rows, beam_rows);

  const auto [search_steps, search_rows] = steps_and_work(CellSettings("astar", 1, 12)
                                                              .Set(option::kPower, 3)
                                                              .Set(option::kStopAtEos, false)
                                                              .Set(kMaxRows, 2000));
  EXPECT_THAT(search_rows, testing::AllOf(testing::Gt(2000), testing::Lt(2500)));
  EXPECT_LT(search_steps, search_rows / 10);
}

TEST(Frontier, ASearchFitsTheLeastCacheAndGivesTheSame) {
  const ToyBench bench = WideBench(Builtin());
  const Settings cell = CellSettings("astar", 8, 4).Set(option::kPower, 2).Set(kMaxRows, 1500);
  const ToyBench::Outcome roomy = bench.Run({cell}, 2, {});
  const ToyBench::Outcome tight = bench.Run({cell}, 2, {.threads = 2, .nodes = 0});
  EXPECT_EQ(tight.sets, roomy.sets);
  EXPECT_GT(tight.work.model_rows, roomy.work.model_rows) << "nothing was evicted";
}

}  // namespace
}  // namespace decodelab
