#include "decodelab/decoding/engine/tree.h"
#include "support.h"

namespace decodelab {
namespace {

TEST(Engine, ComputesEachDistinctPrefixOnce) {
  const ToyBench bench(Builtin(), ToyModel::Random(5, 2));
  const auto outcome = bench.Run({CellSettings("ancestral", 3, 6),
                                  CellSettings("ancestral", 2, 4).Set(option::kTemperature, 0.5),
                                  CellSettings("greedy", 1, 7)},
                                 2000, {.threads = 3});
  std::set<std::vector<Token>> prefixes;
  for (const auto& cell : outcome.sets) {
    for (const SetResult& set : cell) {
      std::set<std::vector<Token>> own;
      for (const Sample& s : set.samples) {
        for (auto end = s.tokens.begin() + 1; end < s.tokens.end(); ++end) {
          own.emplace(s.tokens.begin(), end);
        }
      }
      ASSERT_EQ(set.model_rows, std::ssize(own));
      prefixes.merge(own);
    }
  }
  EXPECT_EQ(outcome.work.model_rows, std::ssize(prefixes) + std::ssize(bench.prompt));
}

TEST(Engine, ASmallBudgetCostsRowsAndChangesNoResult) {
  const ToyBench bench(Builtin(), ToyModel::Random(4, 2));
  const std::vector cells{CellSettings("stochastic_beam", 4, 6), CellSettings("ancestral", 40, 6)};
  const auto roomy = bench.Run(cells, 30, {});
  const auto tight = bench.Run(cells, 30, {.nodes = 0});
  EXPECT_EQ(tight.sets, roomy.sets);
  EXPECT_GT(tight.work.model_rows, 2 * roomy.work.model_rows);
}

TEST(Engine, WithoutACacheRecomputesEachPrefix) {
  const ToyBench bench(Builtin(), Fixed({0.9, 0.1}));
  EXPECT_EQ(bench.Run({CellSettings("greedy", 1, 3)}, 1, {.kv_cache = false}).work.model_rows,
            2 + 3 + 4);
}

MemoryNeeds Exactly(const Memory& memory) { return {.least = memory, .most = memory}; }

TEST(Engine, RefusesWhatCannotFitWithItsCause) {
  const ModelInfo info{.vocabulary = 10, .cost = {.position_bytes = 1 << 20}};
  const Resources resources{.threads = 2, .memory_bytes = 1 << 30};
  const auto refusal = [&](const MemoryNeeds& needs) -> std::string {
    try {
      DivideMemory(info, resources, needs);
    } catch (const UserError& error) {
      return error.what();
    }
    return "";
  };
  using testing::AllOf;
  using testing::HasSubstr;
  EXPECT_GE(DivideMemory(info, resources, Exactly({.nodes = 800})).nodes, 800);
  EXPECT_THAT(refusal(Exactly({.nodes = 2048})),
              AllOf(HasSubstr("needs 2.2G"), HasSubstr("beam_width")));
  EXPECT_THAT(refusal({.least = {2048}, .most = {2048}, .prompt_nodes = 2000}),
              AllOf(HasSubstr("shorten the prompts"), Not(HasSubstr("beam_width"))));
  EXPECT_THAT(refusal(Exactly({.bytes = 1 << 30})),
              AllOf(HasSubstr("needs 1.1G"), HasSubstr("1.0G for its results")));
  EXPECT_THAT(refusal({.held_bytes = 1 << 30, .held_name = "the prompts"}),
              AllOf(HasSubstr("1.0G of it for the prompts"), Not(HasSubstr("beam_width"))));
}

TEST(Engine, AGpuHasABudgetOfItsOwn) {
  constexpr int64_t kMebibyte = 1 << 20;
  const MemoryCost on_gpu{500 * kMebibyte, kMebibyte, kMebibyte / 8};
  ModelInfo info{.vocabulary = 1 << 14,
                 .cost = {.position_bytes = 64},
                 .pass_bytes = 100 * kMebibyte,
                 .gpu = GpuInfo{"Example", 0, on_gpu},
                 .most_runners = 4,
                 .full_batch = 512};
  // The host could hold neither the weights nor the cache.
  const Resources resources{.threads = 8, .memory_bytes = 600 * kMebibyte};
  const auto divide = [&](int64_t mebibytes, int64_t nodes) {
    info.gpu->limit_bytes = mebibytes * kMebibyte;
    return DivideMemory(info, resources, Exactly({.nodes = nodes}));
  };
  const Budget roomy = divide(8000, 1000);
  EXPECT_EQ(roomy.workers, 4);
  EXPECT_EQ(roomy.batch_rows, 1024);
  EXPECT_GT(roomy.nodes, 5000);
  EXPECT_EQ(roomy.pass_bytes, info.pass_bytes);
  for (const int64_t limit : {1720, 1800, 1880, 3000, 8000}) {
    const Budget budget = divide(limit, 1000);
    EXPECT_GE(budget.nodes, 1000);
    const size_t logits = budget.workers * budget.logit_rows * info.vocabulary * sizeof(float);
    const size_t working = budget.batch_rows * on_gpu.row_bytes + budget.pass_bytes + logits;
    EXPECT_GE(budget.idle_gpu_bytes, working);  // Or each step would give its memory back.
    EXPECT_LE(
        on_gpu.fixed_bytes + budget.nodes * on_gpu.position_bytes + working + budget.idle_gpu_bytes,
        limit * kMebibyte);
  }
  info.sequences.emplace();
  EXPECT_GT(divide(8000, 1000).pass_bytes, 5 * info.pass_bytes);
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  EXPECT_THAT([&] { divide(1500, 1000); }, ThrowsMessage<UserError>(testing::AllOf(
                                               HasSubstr("needs 1.7G of the GPU's memory"),
                                               HasSubstr("Example"), HasSubstr("beam_width"))));
  EXPECT_THAT([&] { divide(550, 1); }, ThrowsMessage<UserError>(HasSubstr("a smaller model")));
}

ToyBench::Outcome RunOnce(const std::function<Task<Prefixes>(Search&)>& run, int64_t length) {
  Registry registry = Builtin();
  registry.Add(Strategy{.name = "mine", .run = run, .size = Size::kOne});
  const Settings cell = CellSettings("mine", 1, length).Set(option::kStopAtEos, false);
  return ToyBench(registry, ToyModel::Random(4, 9)).Run({cell}, 1, {});
}

TEST(Engine, DeliversAnEmptySetWithTheRowsThatItCost) {
  const auto give_up = [](Search& search) -> Task<Prefixes> {
    co_await search.Unroll(1,
                           [](size_t, const Prefix&, const Distribution& d) { return d.Best(); });
    co_return Prefixes();
  };
  EXPECT_EQ(RunOnce(give_up, 4).sets[0][0], (SetResult{.samples = {}, .model_rows = 3}));
}

TEST(Engine, DestroysALongChainOfPrefixesWithoutRecursion) {
  constexpr int64_t kLength = 1 << 19;
  const auto repeat = [](Search& search) -> Task<Prefixes> {
    Prefix prefix = search.root();
    while (!prefix.finished()) prefix = search.Extend(prefix, {.token = 1});
    co_return Prefixes(1, prefix);
  };
  EXPECT_EQ(RunOnce(repeat, kLength).sets[0][0].samples.at(0).tokens.size(), kLength);
}

TEST(Engine, DestroysADeepTreeWithoutRecursion) {
  const ToyModel model = ToyModel::Random(4, 9);
  ThreadPool thread_pool(1);
  const std::unique_ptr<ModelRunner> runner = model.NewRunner(thread_pool);
  const NodeRef prompt = std::make_shared<Node>(nullptr, 1);
  const std::vector<size_t> vocabularies{4};
  Tree tree({PromptNodes{std::make_shared<PromptNode>(*runner, nullptr, prompt)}}, vocabularies);
  EXPECT_EQ(tree.Descend(prompt, std::vector<Token>(1 << 17, 1))->depth, 1 + (1 << 17));
}

// The inner model has more tokens, and a transform of its own.
TEST(Engine, AStrategyOrATransformCanRunAnotherModel) {
  const ToyBench inner(Builtin(), ToyModel::Random(50, 1));
  const auto run_inner = [&] {
    EXPECT_EQ(inner.Run(CellSettings("greedy", 1, 2).Set(option::kTopK, 3))[0].samples.size(), 1);
  };
  const auto draw = [&](Search& search) {
    const Noise noise = search.noise("ancestral");
    return search.Unroll(search.samples(),
                         [&, noise](size_t i, const Prefix& prefix, const Distribution& next) {
                           run_inner();
                           return next.Draw(noise.Fork(i).Fork(prefix.length()));
                         });
  };
  const Option<bool> asks{"asks_another", false, "Runs another model, and changes nothing."};
  Registry registry = Builtin();
  registry.Add(Strategy{.name = "asking", .run = draw});
  registry.Add(Transform(asks, [&](std::span<float>, bool, const History&) { run_inner(); }));

  const ToyBench outer(registry, ToyModel::Random(4, 2));
  const Settings plain = CellSettings("ancestral", 3, 4).Set(option::kTemperature, 0.5);
  const std::vector<SetResult> expected = outer.Run(plain);
  EXPECT_EQ(outer.Run(Settings(plain).Set(option::kStrategy, "asking")), expected);
  EXPECT_EQ(outer.Run(Settings(plain).Set(asks, true)), expected);
}

// Walks down greedily, then returns to every ancestor and reads its hidden vector.
TEST(Engine, AStrategyCanRevisitNodesAndReadHiddenVectors) {
  std::vector<std::vector<float>> seen;
  Registry registry = Builtin();
  const auto run = [&](Search& search) -> Task<Prefixes> {
    Prefixes path{search.root()};
    const auto best = [](size_t, const Distribution& d) { return d.Best(); };
    while (!path.back().finished()) {
      const auto next = co_await search.Map(Prefixes(1, path.back()), best);
      path.push_back(search.Extend(path.back(), next[0]));
    }
    const auto read = [](size_t, const Distribution& d) {
      const std::span<const float> last = d.Hidden().back();
      return std::vector<float>(last.begin(), last.end());
    };
    seen = co_await search.Map(path, read);
    co_return Prefixes(1, path.back());
  };
  registry.Add(Strategy{.name = "revisit", .run = run, .size = Size::kOne, .needs_hidden = true});
  const ToyBench bench(registry, ToyModel::Random(4, 9));
  const auto outcome =
      bench.Run({CellSettings("revisit", 1, 5).Set(option::kStopAtEos, false)}, 1, {});
  EXPECT_EQ(outcome.work.model_rows, 2 + 5);
  ASSERT_EQ(seen.size(), 6);
  std::vector<Token> history = bench.prompt;
  for (size_t i = 0; i < seen.size(); ++i) {
    EXPECT_EQ(seen[i], ToyModel::Hidden(history));
    if (i < 5) history.push_back(outcome.sets[0][0].samples[0].tokens[i]);
  }
}

TEST(Engine, RecordsDescribeTheUntouchedModelAtThePredictingPosition) {
  ToyBench bench(Builtin(), Fixed({0.25, 0.25, 0.5}));
  bench.reference = {1, 0, 2};
  const Strings record{"entropy", "rank", "top_logprobs", "position"};
  const Sample sample =
      bench.Run(CellSettings("reference", 1, 5).Set(option::kRecord, record))[0].samples[0];
  EXPECT_THAT(sample.token_records.at("rank"), testing::ElementsAre(3, 2, 1));
  EXPECT_THAT(sample.token_records.at("position"), testing::ElementsAre(1, 2, 3));
  const Sample cut =
      bench
          .Run(
              CellSettings("ancestral", 1, 1).Set(option::kTopK, 1).Set(option::kRecord, record))[0]
          .samples[0];
  EXPECT_NEAR(cut.token_records.at("entropy")[0], 1.5 * std::log(2), 1e-6);
  EXPECT_THAT(cut.token_top_logprobs->at(0),
              testing::ElementsAre(testing::Key(2), testing::Key(0), testing::Key(1)));
}

}  // namespace
}  // namespace decodelab
