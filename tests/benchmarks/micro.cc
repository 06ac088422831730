// Timings of the parts. Products are given as a share of a pure FMA loop timed beside them.
#include <benchmark/benchmark.h>

#include <cstring>
#include <deque>

#include "decodelab/base/system/log.h"
#include "decodelab/decoding/engine/set_memory.h"
#include "decodelab/decoding/transforms/softmax.h"
#include "decodelab/decoding/transforms/transform_chain.h"
#include "decodelab/decoding/transforms/transforms.h"
#include "decodelab/model/backends/cpu/attention_plan.h"
#include "decodelab/model/backends/cpu/kernels/pages.h"
#include "decodelab/model/backends/cpu/kernels/product.h"
#include "decodelab/model/backends/cpu/packer.h"
#include "decodelab/model/backends/run_passes.h"
#include "decodelab/model/open/source.h"
#include "decodelab/model/toy_model.h"
#include "decodelab/results/metrics/metrics.h"
#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {
namespace {

constexpr size_t kVocabulary = 50257;

// Like GPT-2's: a few likely tokens and a long tail.
std::vector<float> TypicalLogits() {
  std::vector<float> logits(kVocabulary);
  for (size_t i = 0; i < logits.size(); ++i) {
    logits[i] = static_cast<float>(1.3 * Noise(1, 0).Gumbel(i) - 100);
  }
  return logits;
}

void Peak(benchmark::State& state) {
  double flops = 0;
  for ([[maybe_unused]] const auto iteration : state) flops += FmaLoop(20'000'000);
  state.counters["FLOP"] = {flops, benchmark::Counter::kIsRate};
}
BENCHMARK(Peak)->Threads(1)->Threads(2)->UseRealTime()->Unit(benchmark::kMillisecond);

// The matrices of one step of a model, each in memory of its own.
struct StepMatrices {
  // Without a type, they are in int16.
  StepMatrices(std::optional<NumberType> type, size_t layers,
               const std::vector<std::pair<size_t, size_t>>& shapes, size_t vocabulary) {
    const auto add = [&](size_t inputs, size_t outputs) {
      const size_t floats = type ? PackedWeights::Floats(*type, inputs, outputs)
                                 : Int16Weights::Floats(inputs, outputs);
      const Pages pages(floats);
      std::memset(pages.data(), 0x3C, floats * sizeof(float));  // A modest number in every type.
      if (type) {
        matrices.emplace_back(pages, PackedWeights(pages.data(), *type, inputs, outputs));
      } else {
        matrices.emplace_back(pages, Int16Weights(pages.data(), inputs, outputs));
      }
    };
    for (size_t layer = 0; layer < layers; ++layer) {
      for (const auto& [inputs, outputs] : shapes) add(inputs, outputs);
    }
    add(shapes[0].first, vocabulary);
  }

  std::vector<std::pair<Pages, TunedMatrix>> matrices;
};

StepMatrices Gpt2(std::optional<NumberType> type) {
  return {type, 12, {{768, 2304}, {768, 768}, {768, 3072}, {3072, 768}}, 50257};
}
StepMatrices Gpt2Float32() { return Gpt2(NumberType::kFloat32); }
StepMatrices Gpt2Int16() { return Gpt2(std::nullopt); }

StepMatrices SmolLm2Bfloat16() {
  return {NumberType::kBfloat16,
          30,
          {{576, 960}, {576, 576}, {576, 1536}, {576, 1536}, {1536, 576}},
          49152};
}

// All the products of one step on one core, with the weights coming from memory.
template <StepMatrices (*kMake)()>
void Products(benchmark::State& state) {
  static const auto kMatrices = kMake().matrices;
  const size_t rows = state.range(0);
  std::vector<float> in(rows * 3088, 0.5F);
  std::vector<float> out(rows * (kVocabulary + 16));
  Int16Rows rounded;
  ThreadPool thread_pool(1);
  double flops = 0;
  double seconds = 0;
  double peak = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const Stopwatch beside;
    const double done = FmaLoop(10'000'000);
    peak += done / beside.seconds();
    const Stopwatch clock;
    const auto multiply = [&]<class Weights>(const Weights& weights) {
      const MatrixView from{in.data(), weights.inputs() + 16};
      const MatrixView to{out.data(), weights.outputs() + 16};
      if constexpr (std::is_same_v<Weights, Int16Weights>) {
        rounded.Set(thread_pool, rows, weights.inputs(), from);
        Multiply(thread_pool, rounded, weights, {}, to);
      } else {
        Multiply(thread_pool, rows, from, weights, {}, to);
      }
      flops += static_cast<double>(2 * rows * weights.inputs() * weights.outputs());
    };
    for (const auto& [pages, weights] : kMatrices) std::visit(multiply, weights);
    state.SetIterationTime(clock.seconds());
    seconds += clock.seconds();
  }
  state.counters["GFLOP/s"] = flops / seconds / 1e9;
  state.counters["share_of_peak"] =
      flops / seconds / (peak / static_cast<double>(state.iterations()));
}
void ByRows(benchmark::Benchmark* cases) {
  cases->RangeMultiplier(2)->Range(1, 512)->Iterations(4)->UseManualTime();
  cases->Unit(benchmark::kMillisecond);
}
BENCHMARK(Products<Gpt2Float32>)->Apply(ByRows);
BENCHMARK(Products<Gpt2Int16>)->Apply(ByRows);
BENCHMARK(Products<SmolLm2Bfloat16>)->Apply(ByRows);

// All the heads of SmolLM2-135M, for 16 rows with some positions in common and some of their own.
template <NumberType kType>
void TreeAttention(benchmark::State& state) {
  constexpr size_t kRows = 16;
  constexpr size_t kQueries = 3;
  const size_t shared = state.range(0);
  const size_t own = state.range(1);
  Architecture architecture;
  architecture.layers.resize(30);
  architecture.kv_heads = 3;
  architecture.head_size = 64;
  KvCache cache(PageLayout(architecture, kType));

  std::deque<CachedPosition> positions;
  const auto extend = [&](const CachedPosition* parent) {
    return &positions.emplace_back(cache, parent, std::numeric_limits<size_t>::max());
  };
  const CachedPosition* start = nullptr;
  for (size_t i = 0; i < shared; ++i) start = extend(start);
  std::vector<const CachedPosition*> ends(kRows, start);
  for (size_t i = 0; i < own; ++i) std::ranges::transform(ends, ends.begin(), extend);

  const std::vector<float> numbers(kQueries * architecture.head_size, 0.1F);
  std::vector<CachedHead> heads;
  for (size_t i = 0; i < architecture.layers.size() * architecture.kv_heads; ++i) {
    heads.push_back(cache.layout().Head(i / architecture.kv_heads, i % architecture.kv_heads));
    for (const CachedPosition& each : positions) {
      benchmark::DoNotOptimize(
          StoreInCache(numbers.data(), numbers.data(), heads.back(), each.place()));
    }
  }

  AttentionPlan plan;
  plan.Make(ends, 0, kRows);
  std::vector<float> out(numbers.size());
  for ([[maybe_unused]] const auto iteration : state) {
    for (const CachedHead& head : heads) {
      for (const auto& group : plan.groups()) {
        std::vector<AttentionRow> rows;
        for (const auto& row : group) {
          rows.push_back({row.blocks, row.begin, row.end, numbers.data(), out.data()});
        }
        Attend(rows, kQueries, head, 0.125F);
      }
    }
  }
  const size_t flops = heads.size() * kRows * (shared + own) * 4 * numbers.size();
  state.counters["FLOPS"] = {static_cast<double>(flops),
                             benchmark::Counter::kIsIterationInvariantRate};
  state.SetBytesProcessed(state.iterations() *
                          Times(heads.size() * positions.size(), 2 * heads[0].bytes()));
}
void ByShape(benchmark::Benchmark* benchmark) {
  benchmark->Args({16, 8})
      ->Args({1900, 16})
      ->Args({16, 512})

      ->Unit(benchmark::kMicrosecond);
}
BENCHMARK(TreeAttention<NumberType::kFloat32>)->Apply(ByShape);
BENCHMARK(TreeAttention<NumberType::kFloat16>)->Apply(ByShape);

void Transforms(benchmark::State& state) {
  const std::vector<Transform> transforms = BuiltinTransforms();
  const std::vector<Value> values{1.2,  0.5,  0.5,         0.8,  int64_t{3}, int64_t{9},
                                  0.7,  0.4,  int64_t{40}, 0.95, 0.05,       0.9,
                                  3e-4, 3e-4, 1.0,         true, 0.5};
  const std::string& name = transforms[state.range(0)].setting.name;
  const TransformChain chain(transforms, Settings().Set(name, values[state.range(0)]));
  const std::vector<float> logits = TypicalLogits();
  const std::vector<Token> history(100, 7);
  std::vector<float> edited;
  for ([[maybe_unused]] const auto iteration : state) {
    edited = logits;
    chain.Apply(edited, {history, 99, {}});
    benchmark::DoNotOptimize(Softmax(edited).total());
  }
  state.SetLabel(name + ", with renormalising");
}
BENCHMARK(Transforms)->DenseRange(0, 16)->Unit(benchmark::kMicrosecond);

// The host's part of one step of the portable backend, for 256 sequences of this length.
void PlanOfStep(benchmark::State& state) {
  PlacePool pool;
  std::deque<Place> places;
  std::vector<const Place*> tips(256);
  for (int64_t position = 0; position < state.range(0); ++position) {
    for (const Place*& tip : tips) tip = &places.emplace_back(pool, tip, int64_t{1} << 30);
  }
  for ([[maybe_unused]] const auto iteration : state) {
    std::vector<PlacePath> paths;
    paths.reserve(tips.size());
    for (const Place* tip : tips) paths.push_back(tip->Path());
    benchmark::DoNotOptimize(PlanRunPasses(paths, 0, {}, 0));
  }
}
BENCHMARK(PlanOfStep)->Arg(500)->Arg(2000)->Arg(8000)->Arg(32000)->Unit(benchmark::kMicrosecond);

void GumbelTopK(benchmark::State& state) {
  const std::vector<float> logits = TypicalLogits();
  const Softmax softmax(logits);
  for (uint64_t key = 0; [[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(softmax.GumbelTop({key, 0}, state.range(0)));
    ++key;
  }
}
BENCHMARK(GumbelTopK)->Arg(1)->Arg(16)->Arg(1024)->Unit(benchmark::kMicrosecond);

void Tokenize(benchmark::State& state) {
  static const Tokenizer kTokenizer = OpenTokenizer("openai-community/gpt2", {}).tokenizer;
  std::string text;
  for (uint64_t i = 0; i < 20000; ++i) {
    text += kTokenizer.pieces()[300 + Noise().Bits(i)[0] % 20000];
  }
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(kTokenizer.Encode(text));
  }
  state.SetBytesProcessed(state.iterations() * std::ssize(text));
}
BENCHMARK(Tokenize)->Unit(benchmark::kMillisecond);

void AllMetrics(benchmark::State& state) {
  std::vector<Sample> samples(state.range(0));
  for (uint64_t i = 0; i < 32 * samples.size(); ++i) {
    samples[i / 32].tokens.push_back(static_cast<Token>(std::pow(kVocabulary, Noise().Uniform(i))));
    samples[i / 32].text += " " + std::to_string(samples[i / 32].tokens.back());
  }
  const std::vector<Metric> metrics = BuiltinMetrics();
  for ([[maybe_unused]] const auto iteration : state) {
    const SampleSet set{samples, {}, CountNgrams(UnitsOf(samples, false)), kVocabulary};
    for (const Metric& metric : metrics) benchmark::DoNotOptimize(metric.compute(set));
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
}
BENCHMARK(AllMetrics)->Arg(16)->Arg(256)->Arg(4096)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace decodelab
