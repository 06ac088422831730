// A checkpoint on the portable backend.
#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/transformer_module.h"
#include "decodelab/model/backends/torch/tree_cache.h"

namespace decodelab {
namespace {

// Keeps a place in the cache for each slot, and turns slots into the module's arguments.
class TreeRunner : public ModelRunner {
 public:
  TreeRunner(TreeCache& cache, AttentionCost attention_cost, int threads)
      : cache_(cache), attention_cost_(attention_cost), threads_(threads) {}

  void Compute(std::span<const Slot> slots) override {
    held_.resize(capacity());
    std::vector<std::vector<Slot>> paths;
    for (const Slot slot : slots) {
      held_[slot].place = cache_.TakePlace();
      paths.push_back(Path(slot));
    }
    for (TreePass& pass : PlanTreePasses(std::move(paths), attention_cost_, limits().pass_bytes)) {
      CallingTorch([&] { cache_.Forward(InputsOf(std::move(pass)), limits().slots); });
    }
    CountRows(std::ssize(slots));
  }

  SharedPosition Share(Slot slot) override { return held_[slot].place; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    held_.resize(capacity());
    held_[slot].place = std::static_pointer_cast<const int64_t>(position);
  }

  [[nodiscard]] std::shared_ptr<float[]> NewLogitBuffer(size_t floats) const override {
    return CallingTorch([&] { return NewDownloadBuffer(floats, cache_.device()); });
  }
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    CallingTorch([&] { cache_.Logits(PlacesOf(slots), out); });
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    const std::scoped_lock lock(hidden_mutex_);
    if (held_[slot].hidden.empty()) FetchHidden();
    return held_[slot].hidden;
  }

 private:
  struct Held {
    std::shared_ptr<const int64_t> place;  // Null until it is computed.
    mutable std::vector<float> hidden;     // Empty until a strategy asks for one.
  };

  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(held_)) held_[slot] = {};
  }

  [[nodiscard]] std::vector<int64_t> PlacesOf(std::span<const Slot> slots) const {
    std::vector<int64_t> places;
    for (const Slot slot : slots) places.push_back(*held_[slot].place);
    return places;
  }

  [[nodiscard]] TreeInputs InputsOf(TreePass pass) const {
    TreeInputs inputs{.groups = pass.groups,
                      .places = PlacesOf(pass.rows),
                      .members = std::move(pass.members),
                      .member_of = std::move(pass.member_of),
                      .key_places = PlacesOf(pass.keys),
                      .first_descendant = std::move(pass.first_descendant),
                      .last_descendant = std::move(pass.last_descendant)};
    for (const Slot slot : pass.rows) {
      inputs.tokens.push_back(entry(slot).token);
      inputs.positions.push_back(entry(slot).position);
    }
    for (const Slot slot : pass.keys) inputs.key_positions.push_back(entry(slot).position);
    return inputs;
  }

  // A strategy that reads one hidden vector will read the others, so all that are lacking are
  // fetched at once.
  void FetchHidden() const {
    constexpr size_t kAtOnce = 256;
    std::vector<Slot> lacking;
    for (Slot slot = 0; slot < std::ssize(held_); ++slot) {
      if (held_[slot].place && held_[slot].hidden.empty()) lacking.push_back(slot);
    }
    for (size_t first = 0; first < lacking.size(); first += kAtOnce) {
      const auto slots =
          std::span(lacking).subspan(first, std::min(kAtOnce, lacking.size() - first));
      const at::Tensor vectors = CallingTorch([&] { return cache_.Hidden(PlacesOf(slots)); });
      const int64_t width = vectors.size(1);
      const float* vector = vectors.data_ptr<float>();
      for (const Slot slot : slots) {
        held_[slot].hidden.assign(vector, vector + width);
        vector += width;
      }
    }
  }

  TreeCache& cache_;
  AttentionCost attention_cost_;
  TorchThreads threads_;
  std::vector<Held> held_;  // By slot.
  mutable std::mutex hidden_mutex_;
};

class TreeModel : public Model {
 public:
  TreeModel(const PortableModel& model, at::Device device, int threads)
      : Model(model.info),
        threads_(threads),
        attention_cost_(AttentionCostOf(model.architecture)),
        cache_(BuildTreeModule(model, device, threads), model.architecture,
               ScalarTypeOf(model.kv_type), device) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*thread_pool*/) const override {
    return std::make_unique<TreeRunner>(cache_, attention_cost_, threads_);
  }

 private:
  int threads_;
  AttentionCost attention_cost_;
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
