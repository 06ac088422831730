#include "decodelab/model/backends/cpu/tuned.h"

#include "decodelab/model/backends/cpu/forward.h"

namespace decodelab {
namespace {

// Keeps a block of the pool for each slot, and hands the rows to the forward pass.
class TunedRunner : public ModelRunner {
 public:
  TunedRunner(const Architecture& architecture, const TunedWeights& weights, BlockPool& pool,
              ThreadPool& thread_pool)
      : width_(architecture.width),
        hidden_offset_(BlockLayout(architecture).hidden_offset()),
        pool_(pool),
        forward_(architecture, weights, thread_pool) {}

  void Compute(std::span<const Slot> slots) override {
    blocks_.resize(capacity());
    rows_.resize(slots.size());
    size_t with_outputs = 0;  // Rows with outputs come first; the others fill from the end.
    size_t first_without = slots.size();
    for (const Slot slot : slots) {
      ForwardRow& row = entry(slot).has_outputs ? rows_[with_outputs++] : rows_[--first_without];
      row.token = entry(slot).token;
      row.block = pool_.Take();
      blocks_[slot].reset(row.block, [&pool = pool_](float* block) { pool.Give(block); });
      row.path.clear();
      for (const Slot ancestor : Path(slot)) row.path.push_back(block(ancestor));
    }
    forward_.Run(rows_, with_outputs);
    CountRows(std::ssize(slots));
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    std::vector<const float*> blocks;
    for (const Slot slot : slots) blocks.push_back(block(slot));
    forward_.Logits(blocks, out);
  }

  SharedPosition Share(Slot slot) override { return blocks_[slot]; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    blocks_.resize(capacity());
    blocks_[slot] = position;
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return {block(slot) + hidden_offset_, width_};
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(blocks_)) blocks_[slot].reset();
  }
  [[nodiscard]] const float* block(Slot slot) const {
    return static_cast<const float*>(blocks_[slot].get());
  }

  size_t width_;
  size_t hidden_offset_;
  BlockPool& pool_;
  ForwardPass forward_;
  std::vector<SharedPosition> blocks_;  // By slot; null until it is computed.
  std::vector<ForwardRow> rows_;
};

class TunedModel : public Model {
 public:
  TunedModel(const Checkpoint& checkpoint, Precision precision, int threads)
      : Model(TunedInfo(checkpoint, precision)),
        architecture_(checkpoint.architecture),
        weights_(checkpoint, precision, threads),
        pool_(BlockLayout(architecture_).floats()) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override {
    return std::make_unique<TunedRunner>(architecture_, weights_, pool_, thread_pool);
  }

 private:
  Architecture architecture_;
  TunedWeights weights_;
  mutable BlockPool pool_;
};

}  // namespace

ModelInfo TunedInfo(const Checkpoint& checkpoint, Precision precision) {
  const Architecture& architecture = checkpoint.architecture;
  ModelInfo info = checkpoint.info;
  const size_t packed_bytes = PackedFloats(checkpoint.weights, precision) * sizeof(float);
  info.cost.fixed_bytes += static_cast<int64_t>(packed_bytes) - checkpoint.weights.MatrixBytes();
  info.cost.position_bytes =
      static_cast<int64_t>(BlockLayout(architecture).floats() * sizeof(float));
  info.cost.row_bytes = static_cast<int64_t>(ForwardPass::RowBytes(architecture, precision));
  // A row's path has a pointer for each position, and as much room again to grow.
  info.row_position_bytes = 2 * sizeof(float*);
  return info;
}

std::unique_ptr<Model> LoadTuned(const Checkpoint& checkpoint, Precision precision, int threads) {
  return std::make_unique<TunedModel>(checkpoint, precision, threads);
}

}  // namespace decodelab
