// A checkpoint on the portable backend.
#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/transformer_module.h"
#include "decodelab/model/backends/torch/tree_cache.h"

namespace decodelab {
namespace {

// Keeps a position of the cache for each slot.
class TreeRunner : public ModelRunner {
 public:
  TreeRunner(TreeCache& cache, int threads) : cache_(cache), threads_(threads) {}

  void Compute(std::span<const Slot> slots) override {
    positions_.resize(capacity());
    const int64_t most_places = PlacesFor(static_cast<int64_t>(limits().slots));
    TreePositions rows;
    TreePositions without_outputs;
    for (const Slot slot : slots) {
      const Entry& added = entry(slot);
      const TreePosition* parent =
          added.parent == kNoSlot ? nullptr : positions_[added.parent].get();
      positions_[slot] =
          std::make_shared<const TreePosition>(cache_.places(), parent, added.token, most_places);
      (added.has_outputs ? rows : without_outputs).push_back(positions_[slot].get());
    }
    const size_t with_outputs = rows.size();
    rows.insert(rows.end(), without_outputs.begin(), without_outputs.end());
    CallingTorch([&] { cache_.Forward(rows, with_outputs, limits()); });
    CountRows(std::ssize(slots));
  }

  SharedPosition Share(Slot slot) override { return positions_[slot]; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    positions_.resize(capacity());
    positions_[slot] = std::static_pointer_cast<const TreePosition>(position);
  }

  [[nodiscard]] std::shared_ptr<float[]> NewLogitBuffer(size_t floats) const override {
    if (cache_.device().is_cpu()) return ModelRunner::NewLogitBuffer(floats);
    return CallingTorch([&] { return NewDownloadBuffer(floats, cache_.device()); });
  }
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    StartLogits(slots, out)();
  }
  [[nodiscard]] std::function<void()> StartLogits(std::span<const Slot> slots,
                                                  std::span<float> out) override {
    TreePositions rows;
    for (const Slot slot : slots) rows.push_back(positions_[slot].get());
    const auto started = CallingTorch([&] { return cache_.StartLogits(rows, out, limits()); });
    CountRows(static_cast<int64_t>(started.recomputed_rows));
    return started.wait;
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return positions_[slot]->hidden;
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(positions_)) positions_[slot].reset();
  }

  TreeCache& cache_;
  TorchThreads threads_;
  WholeFloat32 whole_float32_;  // So that a plug-in does not see the setting come and go.
  std::vector<std::shared_ptr<const TreePosition>> positions_;  // By slot; null until computed.
};

class TreeModel : public Model {
 public:
  TreeModel(const PortableModel& model, at::Device device, int threads)
      : Model(model.info), threads_(threads), cache_(model, device) {}

  [[nodiscard]] bool failed_self_check() const override {
    return cache_.method() == AttentionMethod::kReference;
  }
  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*thread_pool*/) const override {
    return std::make_unique<TreeRunner>(cache_, threads_);
  }

 private:
  int threads_;
  mutable TreeCache cache_;
};

}  // namespace

std::unique_ptr<Model> LoadTreeModel(const PortableModel& model, const Resources& resources) {
  const TorchThreads threads(resources.threads);
  return CallingTorch([&] {
    return std::make_unique<TreeModel>(model, at::Device(resources.device), resources.threads);
  });
}

}  // namespace decodelab
