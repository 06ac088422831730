#include "decodelab/model/backends/transformers.h"

#include <algorithm>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/host.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/model/backends/torch_backend.h"

namespace decodelab {
namespace {

// Logits come only from the model's whole forward pass, and are too large to keep. So a row is run
// when its logits or a descendant's are asked for, and again on a second visit.
class TransformersTreeRunner : public ModelRunner {
 public:
  TransformersTreeRunner(const ModelInfo& info, std::unique_ptr<TreePools> pools,
                         std::shared_ptr<void> torch_settings)
      : info_(info), torch_settings_(std::move(torch_settings)), pools_(std::move(pools)) {}

  void Compute(std::span<const Slot> slots) override {
    positions_.resize(capacity());
    for (const Slot slot : slots) {
      const Slot parent = entry(slot).parent;
      positions_[slot] = std::make_unique<Position>(
          places_, parent == kNoSlot ? nullptr : &positions_[parent]->place, most_places());
    }
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    ComputeEachOnce(slots, out, [&](std::vector<Slot> distinct, const LogitRows& destinations) {
      const std::vector<Slot> rows = WithLackingAncestors(std::move(distinct));
      for (const std::span<const Slot> part : EvenParts<Slot>(rows, limits().batch_rows)) {
        ThrowIfInterrupted();
        RunPass({part.begin(), part.end()}, destinations, out);
      }
    });
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return positions_[slot]->hidden;
  }

 private:
  struct Position {
    Position(PlacePool& pool, const Place* parent, int64_t most_places)
        : place(pool, parent, most_places) {}

    Place place;
    bool is_run = false;
    std::vector<float> hidden;
  };

  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(positions_)) positions_[slot].reset();
  }

  [[nodiscard]] int64_t most_places() const {
    return PlacesFor(static_cast<int64_t>(limits().slots));
  }

  // Parents come first.
  std::vector<Slot> WithLackingAncestors(std::vector<Slot> slots) {
    std::ranges::stable_sort(slots, {}, [&](Slot slot) { return entry(slot).position; });
    std::vector<Slot> rows;
    for (const Slot slot : slots) {
      const auto first = std::ssize(rows);
      for (Slot at = slot; at == slot || (at != kNoSlot && !positions_[at]->is_run);
           at = entry(at).parent) {
        positions_[at]->is_run = true;
        rows.push_back(at);
      }
      std::reverse(rows.begin() + first, rows.end());
    }
    return rows;
  }

  // Within a pass the order is free, so the rows with logits go last.
  void RunPass(std::vector<Slot> rows, const LogitRows& destinations, std::span<float> out) {
    const auto read = std::ranges::stable_partition(
        rows, [&](Slot slot) { return !destinations.contains(slot); });
    const size_t width = limits().keeps_hidden ? info_.hidden_size : 0;
    std::vector<float> hidden(rows.size() * width);
    ModelPass pass{.rows = 1,
                   .read = std::ssize(read),
                   .logits = out,
                   .hidden = hidden,
                   .idle_gpu_bytes = limits().idle_gpu_bytes};
    for (const Slot slot : read) pass.destinations.push_back(destinations.at(slot));
    std::vector<int64_t> positions;
    std::vector<PlacePath> paths;
    for (const Slot slot : rows) {
      pass.tokens.push_back(entry(slot).token);
      positions.push_back(entry(slot).position);
      paths.push_back(positions_[slot]->place.Path());
    }
    if (places_.size() > pool_places_) pool_places_ = GrownPlaces(places_.size(), most_places());
    pools_->Run(pass, positions, paths, pool_places_);
    CountRows(std::ssize(rows));
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::span<const float> vector = pass.hidden.subspan(i * width, width);
      positions_[rows[i]]->hidden.assign(vector.begin(), vector.end());
    }
  }

  const ModelInfo& info_;
  std::shared_ptr<void> torch_settings_;
  std::unique_ptr<TreePools> pools_;
  int64_t pool_places_ = 0;
  PlacePool places_;
  std::vector<std::unique_ptr<Position>> positions_;  // By slot.
};

class TransformersModel : public Model {
 public:
  TransformersModel(std::shared_ptr<const TransformersWeights> weights, ModelInfo info, int threads)
      : Model(std::move(info)), weights_(std::move(weights)), threads_(threads) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*thread_pool*/) const override {
    const std::shared_ptr<void> settings = Torch().HoldSettings(threads_);
    const std::optional<SequenceTraits>& sequences = info().sequences;
    if (!sequences) {
      return std::make_unique<TransformersTreeRunner>(info(), weights_->NewPools(), settings);
    }
    return NewSequenceRunner(info(), [this, settings, keeps_past = sequences->has_cache] {
      return weights_->NewCache(keeps_past);
    });
  }

 private:
  std::shared_ptr<const TransformersWeights> weights_;
  int threads_;
};

}  // namespace

const Transformers& ImportTransformers(const std::string& cause) {
  if (!ThisHost().transformers) {
    Refuse("{}. This program cannot run transformers; use the decodelab command or Python", cause);
  }
  return ThisHost().transformers(cause);
}

std::unique_ptr<Model> NewTransformersModel(std::shared_ptr<const TransformersWeights> weights,
                                            ModelInfo info, int threads) {
  return std::make_unique<TransformersModel>(std::move(weights), std::move(info), threads);
}

}  // namespace decodelab
