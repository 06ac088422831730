#include "decodelab/model/backends/cpu/tuned.h"

#include "decodelab/model/backends/cpu/forward.h"

namespace decodelab {
namespace {

// Keeps a position of the cache for each slot, and hands the rows to the forward pass.
class TunedRunner : public ModelRunner {
 public:
  TunedRunner(const Architecture& architecture, const TunedWeights& weights, KvCache& cache,
              ThreadPool& thread_pool)
      : width_(architecture.width),
        cache_(cache),
        forward_(architecture, weights, cache.layout(), thread_pool) {}

  void Compute(std::span<const Slot> slots) override {
    positions_.resize(capacity());
    std::vector<Token> tokens(slots.size());
    std::vector<const CachedPosition*> rows(slots.size());
    size_t with_outputs = 0;  // Rows with outputs come first; the others fill from the end.
    size_t first_without = slots.size();
    for (const Slot slot : slots) {
      const Entry& added = entry(slot);
      const CachedPosition* parent =
          added.parent == kNoSlot ? nullptr : positions_[added.parent].get();
      positions_[slot] = std::make_shared<const CachedPosition>(cache_, parent, limits().slots);
      const size_t row = added.has_outputs ? with_outputs++ : --first_without;
      tokens[row] = added.token;
      rows[row] = positions_[slot].get();
    }
    forward_.Run(tokens, rows, with_outputs);
    CountRows(std::ssize(slots));
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    std::vector<const float*> vectors;
    for (const Slot slot : slots) vectors.push_back(positions_[slot]->hidden());
    forward_.Logits(vectors, out);
  }

  SharedPosition Share(Slot slot) override { return positions_[slot]; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    positions_.resize(capacity());
    positions_[slot] = std::static_pointer_cast<const CachedPosition>(position);
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return {positions_[slot]->hidden(), width_};
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(positions_)) positions_[slot].reset();
  }

  size_t width_;
  KvCache& cache_;
  ForwardPass forward_;
  std::vector<std::shared_ptr<const CachedPosition>> positions_;  // By slot; null until computed.
};

class TunedModel : public Model {
 public:
  TunedModel(const Checkpoint& checkpoint, Precision precision, NumberType kv_type, int threads)
      : Model(TunedInfo(checkpoint, precision, kv_type)),
        architecture_(checkpoint.architecture),
        weights_(checkpoint, precision, threads),
        cache_(PageLayout(architecture_, kv_type)) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override {
    return std::make_unique<TunedRunner>(architecture_, weights_, cache_, thread_pool);
  }

 private:
  Architecture architecture_;
  TunedWeights weights_;
  mutable KvCache cache_;
};

}  // namespace

ModelInfo TunedInfo(const Checkpoint& checkpoint, Precision precision, NumberType kv_type) {
  const Architecture& architecture = checkpoint.architecture;
  ModelInfo info = checkpoint.info;
  const size_t packed_bytes = PackedFloats(checkpoint.weights, precision) * sizeof(float);
  info.cost.fixed_bytes += static_cast<int64_t>(packed_bytes) - checkpoint.weights.MatrixBytes();
  info.cost.position_bytes =
      static_cast<int64_t>(KvCache::PositionBytes(PageLayout(architecture, kv_type)));
  info.cost.row_bytes = static_cast<int64_t>(ForwardPass::RowBytes(architecture, precision));
  info.row_position_bytes = 1;  // The plan of attention has a pointer for each block of a row.
  return info;
}

std::unique_ptr<Model> LoadTuned(const Checkpoint& checkpoint, Precision precision,
                                 NumberType kv_type, int threads) {
  return std::make_unique<TunedModel>(checkpoint, precision, kv_type, threads);
}

}  // namespace decodelab
