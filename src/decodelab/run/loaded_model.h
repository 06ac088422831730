// A model whose weights are in memory. Every command decodes and scores through it, so this is the
// one place that builds an Engine.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "decodelab/decoding/engine/engine.h"
#include "decodelab/model/open/source.h"

namespace decodelab {

class LoadedModel {
 public:
  using OnProgress = std::function<void(const WorkDone&)>;

  // Loads the weights. `source` must outlive it, and `resources` has been resolved.
  LoadedModel(const ModelSource& source, Resources resources)
      : owned_(source.Load()),
        model_(*owned_),
        pieces_(source.tokenizer().pieces()),
        resources_(std::move(resources)) {}
  // For a model that has no files, such as the toy model. It and `pieces` must outlive this one.
  LoadedModel(const Model& model, std::span<const std::string> pieces, Resources resources)
      : model_(model), pieces_(pieces), resources_(std::move(resources)) {}

  [[nodiscard]] const ModelInfo& info() const { return model_.info(); }
  [[nodiscard]] bool failed_self_check() const { return model_.failed_self_check(); }
  [[nodiscard]] const Resources& resources() const { return resources_; }
  [[nodiscard]] Budget BudgetFor(const MemoryNeeds& needs) const {
    return DivideMemory(info(), resources_, needs);
  }

  // Engine describes `on_progress` and `total_width`.
  [[nodiscard]] Engine EngineFor(const Budget& budget, OnProgress on_progress = {},
                                 std::optional<size_t> total_width = {}) const {
    return {.model = model_,
            .pieces = pieces_,
            .budget = budget,
            .threads = resources_.threads,
            .kv_cache = resources_.kv_cache,
            .on_progress = std::move(on_progress),
            .total_width = total_width};
  }
  WorkDone RunOne(std::optional<Job> job, const Budget& budget, OnProgress on_progress = {}) const {
    return EngineFor(budget, std::move(on_progress)).Run([&] {
      return std::exchange(job, std::nullopt);
    });
  }

 private:
  std::shared_ptr<const Model> owned_;
  const Model& model_;
  std::span<const std::string> pieces_;
  Resources resources_;
};

}  // namespace decodelab
