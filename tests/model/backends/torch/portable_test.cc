// The portable backend's runner, driven directly and with its operators counted.
#include <ATen/record_function.h>

#include <set>

#include "decodelab/model/open/source.h"
#include "decodelab/run/scoring/scoring.h"
#include "tiny_checkpoint.h"

namespace decodelab {
namespace {

constexpr size_t kVocabulary = 258;

// The operators that this thread calls while it exists, without those that they call in turn.
class OperatorCount {
 public:
  OperatorCount()
      : handle_(at::addThreadLocalCallback(
            at::RecordFunctionCallback(Enter, Leave).scopes({at::RecordScope::FUNCTION}))) {
    counts.clear();
  }
  OperatorCount(const OperatorCount&) = delete;
  OperatorCount& operator=(const OperatorCount&) = delete;
  ~OperatorCount() { at::removeCallback(handle_); }

  static inline std::map<std::string, int> counts;

 private:
  static std::unique_ptr<at::ObserverContext> Enter(const at::RecordFunction& call) {
    if (depth++ == 0) ++counts[call.name()];
    return nullptr;
  }
  static void Leave(const at::RecordFunction& /*call*/, at::ObserverContext* /*context*/) {
    --depth;
  }

  static inline int depth = 0;
  at::CallbackHandle handle_;
};

// The same slots in a runner of each backend.
class Portable : public testing::Test {
 protected:
  Portable() { portable_->set_limits({1 << 20, portable_model_->info().pass_bytes}); }

  Slot Add(Slot parent) {
    const auto token = static_cast<Token>(random_() % kVocabulary);
    const Slot slot = tuned_->Add(parent, token);
    EXPECT_EQ(portable_->Add(parent, token), slot);
    return slot;
  }

  // Returns its last slot.
  Slot ComputeChain(size_t length) {
    std::vector<Slot> chain{Add(kNoSlot)};
    while (chain.size() < length) chain.push_back(Add(chain.back()));
    tuned_->Compute(chain);
    portable_->Compute(chain);
    return chain.back();
  }

  // Returns the operators of the portable runner's pass.
  std::map<std::string, int> ComputeAndCompare(const std::vector<Slot>& slots) {
    tuned_->Compute(slots);
    {
      const OperatorCount count;
      portable_->Compute(slots);
    }
    std::vector<float> expected(slots.size() * kVocabulary);
    std::vector<float> logits(expected.size());
    tuned_->Logits(slots, expected);
    portable_->Logits(slots, logits);
    EXPECT_THAT(logits, testing::Pointwise(testing::FloatNear(1e-3), expected));
    const std::span<const float> hidden = portable_->Hidden(slots.back());
    EXPECT_THAT(std::vector(hidden.begin(), hidden.end()),
                testing::Pointwise(testing::FloatNear(1e-3), tuned_->Hidden(slots.back())));
    return OperatorCount::counts;
  }

  std::shared_ptr<const Model> Load(const std::string& backend) const {
    return OpenModel(checkpoint_.path(), "", ResolveResources({.threads = 1, .backend = backend}))
        ->Load();
  }

  // NOLINTBEGIN(readability-identifier-naming): they are private to each test.
  std::mt19937_64 random_ = Seeded(4);
  TinyCheckpoint checkpoint_{1024};
  ThreadPool thread_pool_{1};
  std::shared_ptr<const Model> tuned_model_ = Load("tuned");
  std::shared_ptr<const Model> portable_model_ = Load("portable");
  std::unique_ptr<ModelRunner> tuned_ = tuned_model_->NewRunner(thread_pool_);
  std::unique_ptr<ModelRunner> portable_ = portable_model_->NewRunner(thread_pool_);
  // NOLINTEND(readability-identifier-naming)
};

TEST_F(Portable, AFullBatchAtAThousandPositionsTakesTheOperatorsOfTwoRows) {
  std::vector<Slot> prompts(256);
  for (Slot& prompt : prompts) prompt = ComputeChain(1000);
  const auto operators = [&](size_t rows, size_t distinct_prompts) {
    std::vector<Slot> batch(rows);
    for (size_t r = 0; r < rows; ++r) batch[r] = Add(prompts[r % distinct_prompts]);
    return ComputeAndCompare(batch);
  };
  const std::map<std::string, int> of_two = operators(2, 1);
  EXPECT_EQ(of_two.at("aten::scaled_dot_product_attention"), 1);  // The model has one layer.
  EXPECT_EQ(operators(256, 1), of_two);
  EXPECT_EQ(operators(256, 10), of_two);
  EXPECT_EQ(operators(256, 256), of_two);
}

TEST_F(Portable, FollowsATreeThatBranchesAndReusesItsSlots) {
  std::map<Slot, Slot> parents;  // Of the slots that are held.
  size_t added = 0;
  for (int step = 0; step < 60; ++step) {
    // Every other step has so little room that each group is a pass of its own.
    portable_->set_limits({100, step % 2 == 0 ? 1 : 1 << 30});
    std::vector<Slot> batch(1 + random_() % 90);
    for (Slot& slot : batch) {
      const auto pick = static_cast<ptrdiff_t>(random_() % (parents.size() + 1));
      const Slot parent = pick == 0 ? kNoSlot : std::next(parents.begin(), pick - 1)->first;
      slot = Add(parent);
      parents[slot] = parent;
    }
    added += batch.size();
    ComputeAndCompare(batch);

    std::set<Slot> inner;
    for (const auto& [slot, parent] : parents) inner.insert(parent);
    std::erase_if(parents, [&](const std::pair<const Slot, Slot>& node) {
      if (inner.contains(node.first) || random_() % 4 == 0) return false;
      tuned_->Release(node.first);
      portable_->Release(node.first);
      return true;
    });
  }
  EXPECT_LT(parents.rbegin()->first, added / 4);
}

// As on a GPU, where several workers take turns.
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
    return info;
  }

  const Model& real_;
};

TEST_F(Portable, WorkersShareTheCacheAndTheStartsOfPrompts) {
  std::vector<ScoreRequest> requests(300);
  for (ScoreRequest& request : requests) {
    request.prompt.assign(1 + random_() % 20, 7);
    for (int i = 0; i < 6; ++i) request.prompt.push_back(static_cast<Token>(random_() % 3));
    for (int i = 0; i < 6; ++i) {
      request.continuation.push_back(static_cast<Token>(random_() % kVocabulary));
    }
  }
  const Resources resources = ResolveResources({.threads = 4, .quiet = true});
  const auto source = OpenModel(checkpoint_.path(), "", resources);
  const auto expected =
      ScoreAll({*tuned_model_, source->tokenizer().pieces(), resources}, requests);
  const auto scored = ScoreAll(
      {WithManyRunners(*portable_model_), source->tokenizer().pieces(), resources}, requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    ASSERT_THAT(scored[i].token_model_logprobs,
                testing::Pointwise(testing::DoubleNear(1e-3), expected[i].token_model_logprobs));
  }
}

}  // namespace
}  // namespace decodelab
