// A model whose weights are in memory, with any others that it is mixed or compared with. Every
// command decodes and scores through it, so this is the one place that builds an Engine.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/decoding/engine/engine.h"
#include "decodelab/model/open/source.h"

namespace decodelab {

using SetsByPrompt = std::map<std::vector<Token>, std::vector<SetRequest>>;

class LoadedModel {
 public:
  using OnProgress = std::function<void(const WorkDone&)>;

  // Loads the weights. `source` must outlive it, and `resources` has been resolved.
  LoadedModel(const ModelSource& source, Resources resources)
      : owned_(source.Load()),
        model_(*owned_),
        pieces_(source.tokenizer().pieces()),
        resources_(std::move(resources)) {}
  // The same for the model of each context, its own first. Each is loaded once.
  LoadedModel(std::span<const ModelSource* const> contexts, Resources resources);
  // For a model that has no files, such as the toy model. It and `pieces` must outlive this one.
  LoadedModel(const Model& model, std::span<const std::string> pieces, Resources resources)
      : model_(model), pieces_(pieces), resources_(std::move(resources)) {}

  [[nodiscard]] const ModelInfo& info() const { return model_.info(); }
  [[nodiscard]] size_t contexts() const { return 1 + others_.size(); }
  [[nodiscard]] bool failed_self_check() const;
  [[nodiscard]] const Resources& resources() const { return resources_; }
  [[nodiscard]] Budget BudgetFor(const MemoryNeeds& needs) const {
    return DivideMemory(EngineFor({}).JointInfo(), resources_, needs);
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
            .total_width = total_width,
            .others = others_};
  }
  WorkDone RunOne(std::optional<Job> job, const Budget& budget, OnProgress on_progress = {}) const {
    return EngineFor(budget, std::move(on_progress)).Run([&] {
      return std::exchange(job, std::nullopt);
    });
  }
  // Runs each start that the prompts have in common once, and shows its progress under the name of
  // `task`. `effort` is the sum of the sets' MostEffort.
  void RunAll(SetsByPrompt sets, const MemoryNeeds& needs, const char* task, double effort) const;

 private:
  std::shared_ptr<const Model> owned_;
  const Model& model_;
  std::span<const std::string> pieces_;
  Resources resources_;
  std::vector<std::shared_ptr<const Model>> owned_others_;
  std::vector<const Model*> others_;  // By context, from 1 on.
};

}  // namespace decodelab
