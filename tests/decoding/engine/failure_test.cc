// An exception at any point of a run must stop it cleanly, and leave the model as good as new.
#include <atomic>
#include <cstdlib>
#include <deque>
#include <new>

#include "decodelab/model/open/source.h"
#include "tiny_checkpoint.h"

// The sanitizers have an operator new of their own, which must stay.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define DECODELAB_CAN_FAIL_NEW

namespace {

std::atomic<bool> allocations_are_limited{false};
std::atomic<int64_t> allocations_left{0};

}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  if (allocations_are_limited && allocations_left.fetch_sub(1) <= 0) throw std::bad_alloc();
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
#endif

namespace decodelab {
namespace {

enum class FaultPlace : uint8_t {
  kNowhere,
  kJobSource,
  kProgress,
  kDone,
  kStrategy,
  kVisitor,
  kTransform,
  kCompute,
  kLogits,
};

// Throws when one place is passed for the nth time, counting from 0.
struct Fault {
  void Pass(FaultPlace here) {
    if (here != place || passes.fetch_add(1) != nth) return;
    thrown = true;
    if (place == FaultPlace::kCompute) throw std::bad_alloc();
    throw std::runtime_error("planted");
  }

  FaultPlace place = FaultPlace::kNowhere;
  int nth = 0;
  std::atomic<int> passes{0};
  std::atomic<bool> thrown{false};
};

// Fails in the middle of a batch, when the real runner has computed only some of its slots.
class FaultyRunner : public ModelRunner {
 public:
  FaultyRunner(std::unique_ptr<ModelRunner> real, Fault& fault)
      : real_(std::move(real)), fault_(fault) {}

  void Compute(std::span<const Slot> slots) override {
    real_slots_.resize(capacity(), kNoSlot);
    for (const Slot slot : slots) {
      const Slot parent = entry(slot).parent;
      real_slots_[slot] =
          real_->Add(parent == kNoSlot ? kNoSlot : real_slots_[parent], entry(slot).token);
    }
    const std::vector<Slot> real = RealSlots(slots);
    const size_t half = real.size() / 2;
    if (half > 0) real_->Compute(std::span(real).first(half));
    fault_.Pass(FaultPlace::kCompute);
    real_->Compute(std::span(real).subspan(half));
  }
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    fault_.Pass(FaultPlace::kLogits);
    real_->Logits(RealSlots(slots), out);
  }
  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return real_->Hidden(real_slots_[slot]);
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot >= std::ssize(real_slots_) || real_slots_[slot] == kNoSlot) return;
    real_->Release(real_slots_[slot]);
    real_slots_[slot] = kNoSlot;
  }
  [[nodiscard]] std::vector<Slot> RealSlots(std::span<const Slot> slots) const {
    std::vector<Slot> real;
    for (const Slot slot : slots) real.push_back(real_slots_[slot]);
    return real;
  }

  std::unique_ptr<ModelRunner> real_;
  Fault& fault_;
  std::vector<Slot> real_slots_;
};

class FaultyModel : public Model {
 public:
  FaultyModel(const Model& real, Fault& fault) : Model(real.info()), real_(real), fault_(fault) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override {
    const bool inside = fault_.place == FaultPlace::kCompute || fault_.place == FaultPlace::kLogits;
    if (!inside) return real_.NewRunner(thread_pool);
    return std::make_unique<FaultyRunner>(real_.NewRunner(thread_pool), fault_);
  }

 private:
  const Model& real_;
  Fault& fault_;
};

Task<Prefixes> FaultyGreedy(Search& search, Fault& fault) {
  const auto best = [&](size_t, const Distribution& next) {
    fault.Pass(FaultPlace::kVisitor);
    return next.Best();
  };
  Prefixes sequence{search.root()};
  while (!sequence[0].finished()) {
    fault.Pass(FaultPlace::kStrategy);
    const std::vector<Candidate> next = co_await search.Map(sequence, best);
    sequence[0] = search.Extend(sequence[0], next[0]);
  }
  co_return sequence;
}

// Three prompts with two sets each, in batches of a few rows.
class FaultyRun {
 public:
  FaultyRun(const Model& model, int threads, bool kv_cache, Fault& fault)
      : model_(model, fault), threads_(threads), kv_cache_(kv_cache), fault_(fault) {
    greedy_ = {.name = "faulty",
               .run = [&fault](Search& search) { return FaultyGreedy(search, fault); },
               .size = Size::kOne,
               // So wide that a worker starts with one job, and leaves the rest to the others.
               .width = [](const Settings&) { return 128; }};
    transforms_.emplace_back(option::kTemperature,
                             [&fault](std::span<float> logits, double, const History&) {
                               fault.Pass(FaultPlace::kTransform);
                               logits[0] += 1;
                             });
    const Settings cell = CellSettings("stochastic_beam", 2, 3)
                              .Set(option::kBeamWidth, 2)
                              .Set(option::kRecord, {"entropy"});
    configs_.emplace_back(Builtin().FindStrategy("stochastic_beam"), transforms_, cell,
                          model.info());
    configs_.emplace_back(greedy_, transforms_, Settings(cell).Set(option::kTemperature, 2),
                          model.info());
  }

  std::vector<SetResult> operator()() {
    constexpr size_t kJobs = 3;
    std::vector<SetResult> sets(kJobs * configs_.size());
    size_t jobs_given = 0;
    const auto next_job = [&]() -> std::optional<Job> {
      fault_.Pass(FaultPlace::kJobSource);
      if (jobs_given == kJobs) return std::nullopt;
      Job job{{1, 0, 2, 1, static_cast<Token>(jobs_given)}};
      for (size_t c = 0; c < configs_.size(); ++c) {
        SetResult* into = &sets[jobs_given * configs_.size() + c];
        const auto done = [this, into](SetResult set) {
          fault_.Pass(FaultPlace::kDone);
          *into = std::move(set);
        };
        job.sets.push_back(
            {&configs_[c], job.tokens.size(), SetNoise(0, job.tokens, 0, 0), {}, done});
      }
      ++jobs_given;
      return job;
    };
    // There are nodes for two jobs at a time, so a third worker is waiting when the fault comes.
    const Budget budget{.workers = std::min(threads_, model_.info().most_runners),
                        .batch_rows = 4,
                        .logit_rows = 2,
                        .nodes = 2 * (5 + configs_[0].Nodes(2, 3) + configs_[1].Nodes(128, 3))};
    const auto progress = [&](const WorkDone&) { fault_.Pass(FaultPlace::kProgress); };
    Engine{model_, {}, budget, threads_, kv_cache_, progress}.Run(next_job);
    return sets;
  }

 private:
  FaultyModel model_;
  int threads_;
  bool kv_cache_;
  Fault& fault_;
  Strategy greedy_;
  std::vector<Transform> transforms_;
  std::deque<GenerationConfig> configs_;
};

// Returns how many runs failed before one went past the last time that `place` is reached.
int FailAtEachPass(const Model& model, int threads, bool kv_cache, FaultPlace place) {
  for (int nth = 0;; ++nth) {
    Fault fault{place, nth};
    try {
      FaultyRun(model, threads, kv_cache, fault)();
      EXPECT_FALSE(fault.thrown) << "the exception was lost";
      return nth;
    } catch (const std::bad_alloc&) {
      EXPECT_EQ(place, FaultPlace::kCompute);
    } catch (const std::runtime_error& error) {
      EXPECT_STREQ(error.what(), "planted");
    }
    if (!fault.thrown) return 0;
  }
}

void ExpectCleanStops(const Model& model) {
  using enum FaultPlace;
  for (const bool kv_cache : {true, false}) {
    for (const int threads : {1, 2, 4}) {
      Fault none;
      FaultyRun healthy(model, threads, kv_cache, none);
      const std::vector<SetResult> expected = healthy();
      ASSERT_EQ(expected.back().samples.size(), 1);
      for (const FaultPlace place :
           {kJobSource, kProgress, kDone, kStrategy, kVisitor, kTransform, kCompute, kLogits}) {
        SCOPED_TRACE(fmt::format("place {}, {} threads, kv_cache {}", static_cast<int>(place),
                                 threads, kv_cache));
        EXPECT_GE(FailAtEachPass(model, threads, kv_cache, place), 3);
        ASSERT_EQ(healthy(), expected);
      }
    }
  }
}

std::shared_ptr<const Model> LoadTiny(const std::string& backend) {
  const TinyCheckpoint checkpoint;
  const Resources resources = ResolveResources({.threads = 1, .backend = backend, .quiet = true});
  return OpenModel(checkpoint.path(), "", resources)->Load();
}

TEST(EngineFailure, StopsCleanlyOnTheToyModel) { ExpectCleanStops(ToyModel::Random(6, 1)); }

TEST(EngineFailure, StopsCleanlyOnTheTunedBackend) { ExpectCleanStops(*LoadTiny("tuned")); }

// Under another name, as the suites named Engine also run under ThreadSanitizer, which cannot see
// into LibTorch.
TEST(TorchFailure, StopsCleanlyOnThePortableBackend) { ExpectCleanStops(*LoadTiny("portable")); }

#ifdef DECODELAB_CAN_FAIL_NEW
// From each allocation in turn, all fail, those of the destructors that then run included.
TEST(EngineFailure, StopsCleanlyWhenMemoryRunsOut) {
  const std::shared_ptr<const Model> model = LoadTiny("tuned");
  for (const auto& [threads, kv_cache] : {std::pair(1, true), {1, false}, {3, true}}) {
    Fault none;
    FaultyRun run(*model, threads, kv_cache, none);
    const std::vector<SetResult> expected = run();
    int64_t allowed = 0;
    std::vector<SetResult> sets;
    while (sets.empty()) {
      allocations_left = allowed;
      allocations_are_limited = true;
      try {
        sets = run();
      } catch (const std::bad_alloc&) {
        ++allowed;
      }
      allocations_are_limited = false;
    }
    EXPECT_GT(allowed, 100);
    EXPECT_EQ(sets, expected);
  }
}
#endif

}  // namespace
}  // namespace decodelab
