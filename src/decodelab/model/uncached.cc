// The runner behind --no-kv-cache: a slow and plain reference against which the cache is checked.
#include <algorithm>

#include "decodelab/base/system/interrupts.h"
#include "decodelab/model/model.h"

namespace decodelab {
namespace {

class UncachedRunner : public ModelRunner {
 public:
  UncachedRunner(std::unique_ptr<ModelRunner> inner, size_t batch_rows)
      : inner_(std::move(inner)), batch_rows_(batch_rows) {}

  void Compute(std::span<const Slot> slots) override {
    outputs_.resize(capacity(), kNoSlot);
    for (const std::vector<Slot>& chain : Chains(slots)) {
      const std::vector<Slot> path = Path(chain.back());
      const size_t context_length = path.size() - chain.size();
      Slot copy = kNoSlot;
      for (size_t i = 0; i < path.size(); ++i) {
        copy = inner_->Add(copy, entry(path[i]).token);
        queued_.push_back(copy);
        if (i >= context_length) {
          outputs_[path[i]] = copy;
        } else {
          context_.push_back(copy);
        }
      }
      if (queued_.size() >= batch_rows_) Flush();
    }
    Flush();
  }

  [[nodiscard]] std::shared_ptr<float[]> NewLogitBuffer(size_t floats) const override {
    return inner_->NewLogitBuffer(floats);
  }
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    std::vector<Slot> copies;
    for (const Slot slot : slots) copies.push_back(outputs_[slot]);
    inner_->Logits(copies, out);
  }
  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return inner_->Hidden(outputs_[slot]);
  }
  [[nodiscard]] std::span<const float> Extras(Slot slot) const override {
    return inner_->Extras(outputs_[slot]);
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot >= std::ssize(outputs_) || outputs_[slot] == kNoSlot) return;
    inner_->Release(outputs_[slot]);
    outputs_[slot] = kNoSlot;
  }

  void Flush() {
    const int64_t before = inner_->rows();
    for (size_t at = 0; at < queued_.size(); at += batch_rows_) {
      ThrowIfInterrupted();
      inner_->Compute(std::span(queued_).subspan(at, std::min(batch_rows_, queued_.size() - at)));
    }
    CountRows(inner_->rows() - before);
    for (const Slot slot : context_) inner_->Release(slot);
    queued_.clear();
    context_.clear();
  }

  std::unique_ptr<ModelRunner> inner_;
  size_t batch_rows_;
  std::vector<Slot> outputs_;  // By our slot: the inner slot that holds its outputs.
  std::vector<Slot> queued_;
  std::vector<Slot> context_;  // Those of `queued_` that are needed for this pass only.
};

}  // namespace

std::unique_ptr<ModelRunner> WithoutCache(std::unique_ptr<ModelRunner> inner, size_t batch_rows) {
  return std::make_unique<UncachedRunner>(std::move(inner), batch_rows);
}

}  // namespace decodelab
