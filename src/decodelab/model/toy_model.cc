#include "decodelab/model/toy_model.h"

#include <algorithm>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/model/backends/cpu/kernels/int16_product.h"
#include "decodelab/model/backends/cpu/kernels/pages.h"

namespace decodelab {
namespace {

constexpr size_t kHiddenSize = 4;

std::vector<float> Arbitrary(uint64_t seed, std::span<const Token> history, size_t size, float low,
                             float high) {
  for (const Token token : history) seed = Chain(seed, token);
  std::vector<float> values(size);
  for (size_t i = 0; i < size; ++i) {
    values[i] = low + (high - low) * static_cast<float>(Chain(~seed, i) >> 40) * 0x1p-24F;
  }
  return values;
}

class ToyRunner : public ModelRunner {
 public:
  ToyRunner(const ToyModel& model, ThreadPool& thread_pool)
      : model_(model), thread_pool_(thread_pool) {}

  void Compute(std::span<const Slot> slots) override {
    cache_.resize(capacity());
    for (const Slot slot : slots) {
      std::vector<Token> history;
      if (const Slot parent = entry(slot).parent; parent != kNoSlot) {
        Assert(cache_[parent] != nullptr, "a slot's parent is computed and not released");
        history = cache_[parent]->history;
      }
      history.push_back(entry(slot).token);
      const auto position = static_cast<float>(entry(slot).position);
      cache_[slot] = std::make_shared<const Cached>(history, ToyModel::Hidden(history), position,
                                                    entry(slot).has_outputs);
    }
    CountRows(std::ssize(slots));
  }

  SharedPosition Share(Slot slot) override { return cache_[slot]; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    cache_.resize(capacity());
    cache_[slot] = std::static_pointer_cast<const Cached>(position);
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    std::vector<std::span<const Token>> histories;
    for (const Slot slot : slots) histories.emplace_back(Outputs(slot).history);
    model_.Logits(thread_pool_, histories, out);
  }
  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return Outputs(slot).hidden;
  }
  [[nodiscard]] std::span<const float> Extras(Slot slot) const override {
    return {&Outputs(slot).position, 1};
  }

 private:
  struct Cached {
    std::vector<Token> history;
    std::vector<float> hidden;
    float position = 0;
    bool has_outputs = true;
  };
  [[nodiscard]] const Cached& Outputs(Slot slot) const {
    Assert(cache_[slot]->has_outputs, "outputs that were skipped are not read");
    return *cache_[slot];
  }
  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(cache_)) cache_[slot].reset();
  }

  const ToyModel& model_;
  ThreadPool& thread_pool_;
  std::vector<std::shared_ptr<const Cached>> cache_;  // By slot; null until it is computed.
};

std::vector<Token> LastTokensOf(size_t vocabulary, size_t count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), static_cast<Token>(vocabulary - count));
  return tokens;
}

}  // namespace

struct ToyModel::Int16Layer {
  // Its weights are near the identity matrix, so that the logits keep their spread.
  explicit Int16Layer(size_t size)
      : storage(Int16Weights::Floats(size, size)), weights(storage.data(), size, size) {
    std::vector<float> values = Arbitrary(0, {}, size * size, -0.1F, 0.1F);
    for (size_t i = 0; i < size; ++i) values[i * size + i] += 1;
    weights.SetOutputs(0, values);
  }

  Pages storage;
  Int16Weights weights;
};

ToyModel::ToyModel(size_t vocabulary, LogitFunction logits, size_t end_tokens)
    : Model({.vocabulary = vocabulary,
             .context = 1024,
             .end_tokens = LastTokensOf(vocabulary, end_tokens),
             .hidden_size = kHiddenSize,
             .extras = {"position"},
             .cost = {.position_bytes = 256}}),
      logits_(std::move(logits)) {}

ToyModel ToyModel::Random(size_t vocabulary, uint64_t seed, float spread) {
  return {vocabulary, [=](std::span<const Token> history) {
            return Arbitrary(seed, history, vocabulary, 0, spread);
          }};
}

ToyModel ToyModel::WithEndTokens(size_t count) const {
  ToyModel model(info().vocabulary, logits_, count);
  model.output_layer_ = output_layer_;
  return model;
}

ToyModel ToyModel::InInt16() const {
  ToyModel model = *this;
  model.output_layer_ = std::make_shared<const Int16Layer>(info().vocabulary);
  return model;
}

std::vector<float> ToyModel::Logits(std::span<const Token> history) const {
  std::vector<float> logits(info().vocabulary);
  ThreadPool this_thread(1);
  Logits(this_thread, {&history, 1}, logits);
  return logits;
}

void ToyModel::Logits(ThreadPool& thread_pool, std::span<const std::span<const Token>> histories,
                      std::span<float> out) const {
  auto to = out.begin();
  for (const std::span<const Token> history : histories) {
    to = std::ranges::copy(logits_(history), to).out;
  }
  if (!output_layer_) return;
  const MatrixView logits{out.data(), info().vocabulary};
  Int16Rows rounded;
  rounded.Set(thread_pool, histories.size(), info().vocabulary, logits);
  Multiply(thread_pool, rounded, output_layer_->weights, {}, logits);
}

std::vector<float> ToyModel::Hidden(std::span<const Token> history) {
  return Arbitrary(~uint64_t{0}, history, kHiddenSize, -1, 1);
}

std::vector<std::string> ToyModel::Pieces() const {
  std::vector<std::string> pieces;
  pieces.reserve(info().vocabulary);
  for (size_t i = 0; i < info().vocabulary; ++i) {
    pieces.emplace_back(1, static_cast<char>('a' + i % 26));
  }
  return pieces;
}

std::unique_ptr<ModelRunner> ToyModel::NewRunner(ThreadPool& thread_pool) const {
  return std::make_unique<ToyRunner>(*this, thread_pool);
}

}  // namespace decodelab
