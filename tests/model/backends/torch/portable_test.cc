// The portable backend's runner against the tuned one's, with each way of computing attention.
#include "decodelab/base/system/log.h"
#include "decodelab/model/open/source.h"
#include "decodelab/run/scoring/scoring.h"
#include "model/backends/torch/llama_checkpoint.h"
#include "model/backends/torch/stand_ins.h"

namespace decodelab {
namespace {

constexpr size_t kVocabulary = LlamaSizes().vocabulary;

std::shared_ptr<const Model> LoadOn(const LlamaCheckpoint& checkpoint, const std::string& backend,
                                    const Precisions& precisions = {}) {
  const Resources resources = ResolveResources({.threads = 1, .backend = backend});
  return OpenModel(checkpoint.path(), "", resources, precisions)->Load();
}

// The same slots in a runner of each backend.
class Twins {
 public:
  explicit Twins(const Precisions& precisions = {})
      : portable_model(LoadOn(checkpoint, "portable", precisions)) {
    portable->set_limits(limits);
  }

  Slot Add(Slot parent) {
    const auto token = static_cast<Token>(random() % kVocabulary);
    const Slot slot = tuned->Add(parent, token);
    EXPECT_EQ(portable->Add(parent, token), slot);
    return slot;
  }
  void Release(Slot slot) const {
    tuned->Release(slot);
    portable->Release(slot);
  }
  void Compute(const std::vector<Slot>& slots) {
    tuned->Compute(slots);
    portable->Compute(slots);
    CompareLogits(slots);
  }
  void CompareLogits(const std::vector<Slot>& slots) {
    std::vector<float> expected(slots.size() * kVocabulary);
    std::vector<float> logits(expected.size());
    tuned->Logits(slots, expected);
    portable->Logits(slots, logits);
    for (size_t i = 0; i < logits.size(); ++i) {
      const float error = std::abs(logits[i] - expected[i]);
      largest_error = std::isnan(error) ? INFINITY : std::max(largest_error, error);
    }
  }

  // Returns its last slot.
  Slot ComputePrompt(size_t length) {
    std::vector<Slot> chain{Add(kNoSlot)};
    while (chain.size() < length) chain.push_back(Add(chain.back()));
    Compute(chain);
    return chain.back();
  }

  // Some sequences grow long, and a beam beside them forks at every step.
  void GrowBranchesAndBeam(int steps) {
    std::vector<Slot> tips(12, ComputePrompt(150));
    for (int step = 0; step < steps; ++step) {
      const std::vector<Slot> parents = tips;
      for (size_t i = 0; i < tips.size(); ++i) tips[i] = Add(parents[i < 6 ? i : 6 + random() % 6]);
      Compute(tips);
    }
  }

  std::mt19937_64 random = Seeded(4);
  LlamaCheckpoint checkpoint{{.window = 90}};
  ThreadPool thread_pool{1};
  std::shared_ptr<const Model> tuned_model = LoadOn(checkpoint, "tuned");
  std::shared_ptr<const Model> portable_model;
  std::unique_ptr<ModelRunner> tuned = tuned_model->NewRunner(thread_pool);
  std::unique_ptr<ModelRunner> portable = portable_model->NewRunner(thread_pool);
  RunnerLimits limits{.slots = 1 << 20, .pass_bytes = 1 << 30, .keeps_hidden = false};
  float largest_error = 0;
};

// The CPU's own kernels, a GPU's code, and the reference that takes over from a wrong kernel.
class Portable : public testing::TestWithParam<std::string> {
 protected:
  Portable() {
    if (GetParam() == "Gpu") stand_ins_.emplace(c10::DispatchKey::CPU);
    if (GetParam() == "Reference") {
      stand_ins_.emplace(c10::DispatchKey::CPU, PlantedFault::kLogSumsInBaseTwo);
    }
  }

 private:
  std::optional<StandIns> stand_ins_;
};

INSTANTIATE_TEST_SUITE_P(Kernels, Portable, testing::Values("Cpu", "Gpu", "Reference"),
                         [](const auto& each) { return each.param; });

TEST_P(Portable, FollowsLongBranchesAndABeamThroughWindows) {
  Twins twins;
  EXPECT_EQ(twins.portable_model->failed_self_check(), GetParam() == "Reference");
  twins.GrowBranchesAndBeam(140);
  EXPECT_LT(twins.largest_error, 1e-3);
}

TEST_P(Portable, FollowsATreeThatBranchesAndReusesItsPlaces) {
  Twins twins;
  std::map<Slot, Slot> parents;  // Of the slots that are held.
  size_t added = 0;
  for (int step = 0; step < 60; ++step) {
    // Every third step has so little room that each row or group is a pass of its own.
    twins.portable->set_limits({.slots = 100, .pass_bytes = step % 3 == 0 ? 1 : 1 << 30});
    std::vector<Slot> batch(1 + twins.random() % 90);
    for (Slot& slot : batch) {
      const auto pick = static_cast<ptrdiff_t>(twins.random() % (parents.size() + 1));
      const Slot parent = pick == 0 ? kNoSlot : std::next(parents.begin(), pick - 1)->first;
      slot = twins.Add(parent);
      parents[slot] = parent;
    }
    added += batch.size();
    twins.Compute(batch);
    const std::span<const float> hidden = twins.portable->Hidden(batch.back());
    EXPECT_THAT(std::vector(hidden.begin(), hidden.end()),
                testing::Pointwise(testing::FloatNear(1e-3), twins.tuned->Hidden(batch.back())));

    std::set<Slot> inner;
    for (const auto& [slot, parent] : parents) inner.insert(parent);
    std::erase_if(parents, [&](const std::pair<const Slot, Slot>& node) {
      if (inner.contains(node.first) || twins.random() % 4 == 0) return false;
      twins.Release(node.first);
      return true;
    });
  }
  EXPECT_LT(twins.largest_error, 1e-3);
  EXPECT_LT(parents.rbegin()->first, added / 4);
}

TEST_P(Portable, ComputesAgainOnlyTheRowsWhoseHiddenVectorsAreGone) {
  Twins twins;
  twins.limits.batch_rows = 2;  // It then keeps 32 vectors.
  twins.portable->set_limits(twins.limits);
  std::vector<Slot> chain;
  for (int i = 0; i < 100; ++i) {
    chain.push_back(twins.Add(i == 0 ? kNoSlot : chain.back()));
    twins.Compute({chain.back()});
  }
  twins.CompareLogits({chain[68], chain[99]});
  EXPECT_EQ(twins.portable->rows(), 100);
  twins.CompareLogits({chain[3], chain[99], chain[67]});
  EXPECT_EQ(twins.portable->rows(), 102);
  for (int turn = 0; turn < 50; ++turn) {
    std::ranges::shuffle(chain, twins.random);
    twins.CompareLogits({chain.begin(), chain.begin() + 1 + turn});
  }
  EXPECT_LT(twins.largest_error, 1e-3);
}

// As on a GPU, where workers take turns and queue their work.
class WithManyRunners : public Model {
 public:
  explicit WithManyRunners(const Model& real) : Model(InfoOf(real)), real_(real) {}
  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override {
    return real_.NewRunner(thread_pool);
  }

 private:
  static ModelInfo InfoOf(const Model& real) {
    ModelInfo info = real.info();
    info.most_runners = 4;
    info.full_batch = 8;
    info.queues_work = true;
    return info;
  }

  const Model& real_;
};

TEST_P(Portable, WorkersShareTheCacheAndTheStartsOfPrompts) {
  Twins twins;
  std::mt19937_64& random = twins.random;
  std::vector<ScoreRequest> requests(300);
  for (ScoreRequest& request : requests) {
    request.prompt.assign(1 + random() % 50, 7);
    for (int i = 0; i < 6; ++i) request.prompt.push_back(static_cast<Token>(random() % 3));
    for (int i = 0; i < 6; ++i) {
      request.continuation.push_back(static_cast<Token>(random() % kVocabulary));
    }
  }
  const Resources resources = ResolveResources({.threads = 4, .quiet = true});
  const auto source = OpenModel(twins.checkpoint.path(), "", resources);
  const auto& pieces = source->tokenizer().pieces();
  const auto expected = ScoreAll({*twins.tuned_model, pieces, resources}, requests);
  const auto scored =
      ScoreAll({WithManyRunners(*twins.portable_model), pieces, resources}, requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    ASSERT_THAT(scored[i].token_model_logprobs,
                testing::Pointwise(testing::DoubleNear(1e-3), expected[i].token_model_logprobs));
  }
}

// A GPU rounds the queries and the results of attention too, which the CPU does not.
TEST(PortableIn16Bits, AGpusCodeErrsAtMostAFewTimesAsMuchAsTheCpus) {
  for (const Precisions& precisions : {Precisions{"bfloat16", "auto"}, {"float32", "float16"}}) {
    Twins cpu(precisions);
    cpu.GrowBranchesAndBeam(70);
    const StandIns stand_ins(c10::DispatchKey::CPU);
    Twins gpu(precisions);
    gpu.GrowBranchesAndBeam(70);
    EXPECT_FALSE(gpu.portable_model->failed_self_check());
    EXPECT_GT(StandIns::flash_calls, 0);
    EXPECT_EQ(StandIns::efficient_calls, 0);
    EXPECT_LT(cpu.largest_error, precisions.cache == "float16" ? 0.02 : 0.3);
    EXPECT_LT(gpu.largest_error, 3 * cpu.largest_error);
  }
}

TEST(SelfCheck, CatchesEachPlantedFaultInEachTypeAndThenNeverCallsThatKernel) {
  using enum PlantedFault;
  for (const PlantedFault fault :
       {kReadsOneKeyTooFew, kReadsPastTheRun, kLogSumsInBaseTwo, kThrows}) {
    for (const Precisions& precisions :
         {Precisions{}, {"bfloat16", "auto"}, {"float32", "float16"}}) {
      SCOPED_TRACE(fmt::format("fault {} in {}, {}", static_cast<int>(fault), precisions.products,
                               precisions.cache));
      const StandIns stand_ins(c10::DispatchKey::CPU, fault);
      Warnings warnings;
      const WarningScope scope(&warnings);
      Twins twins(precisions);
      EXPECT_TRUE(twins.portable_model->failed_self_check());
      EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("reference takes its place")));

      const int calls = StandIns::flash_calls + StandIns::efficient_calls;
      twins.ComputePrompt(200);
      EXPECT_EQ(StandIns::flash_calls + StandIns::efficient_calls, calls);
      if (precisions == Precisions{}) {
        EXPECT_LT(twins.largest_error, 1e-3);
      }
    }
  }
}

TEST(SelfCheck, RefusesADeviceWhoseProductsAreWrong) {
  const StandIns stand_ins(c10::DispatchKey::CPU, PlantedFault::kProductsForgetToAdd);
  EXPECT_THAT([] { Twins({"bfloat16", "auto"}); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("a matrix product is wrong")));
}

}  // namespace
}  // namespace decodelab
