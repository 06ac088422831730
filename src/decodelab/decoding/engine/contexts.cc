#include "decodelab/decoding/engine/contexts.h"

#include <algorithm>

namespace decodelab {
namespace {

// A node may have a slot in each of the model's `contexts`.
std::unique_ptr<ModelRunner> NewRunner(const Engine& engine, const Model& model, size_t contexts,
                                       ThreadPool& thread_pool) {
  const Budget& budget = engine.budget;
  const ModelInfo& info = model.info();
  const bool shares_passes = info.gpu.has_value() == engine.JointInfo().gpu.has_value();
  std::unique_ptr<ModelRunner> runner = model.NewRunner(thread_pool);
  runner->set_limits({.slots = budget.nodes * contexts,
                      .pass_bytes = shares_passes ? budget.pass_bytes : info.pass_bytes,
                      .batch_rows = budget.batch_rows,
                      .idle_gpu_bytes = budget.idle_gpu_bytes,
                      .keeps_hidden = budget.keeps_hidden});
  // A model that runs by sequences was opened without a cache of its own.
  if (engine.kv_cache || info.sequences) return runner;
  return WithoutCache(std::move(runner), budget.batch_rows);
}

}  // namespace

Contexts::Contexts(const Engine& engine, ThreadPool& thread_pool) {
  const std::vector<const Model*> models = engine.Models();
  for (const Model* model : models) {
    auto found = std::ranges::find(runners_, model, &Runner::model);
    if (found == runners_.end()) {
      const size_t contexts = std::ranges::count(models, model);
      found = runners_.insert(found,
                              {model, NewRunner(engine, *model, contexts, thread_pool), contexts});
    }
    vocabularies_.push_back(model->info().vocabulary);
    prompts_.emplace_back(prompts_.size(), *found->runner);
  }
}

int64_t Contexts::rows() const {
  int64_t rows = 0;
  for (const Runner& each : runners_) rows += each.runner->rows();
  return rows;
}

bool Contexts::DropKept() {
  bool any = false;
  for (PromptCache& prompts : prompts_) any = prompts.DropKept() || any;
  return any;
}

bool Contexts::Publish(const ModelRunner& runner, std::span<const Slot> slots) {
  bool any = false;
  for (PromptCache& prompts : prompts_) {
    if (&prompts.runner() == &runner) any = prompts.Publish(slots) || any;
  }
  return any;
}

}  // namespace decodelab
