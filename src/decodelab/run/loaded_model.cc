#include "decodelab/run/loaded_model.h"

#include <algorithm>
#include <map>

#include "decodelab/base/system/log.h"

namespace decodelab {

LoadedModel::LoadedModel(std::span<const ModelSource* const> contexts, Resources resources)
    : LoadedModel(*contexts[0], std::move(resources)) {
  std::map<const ModelSource*, const Model*> loaded{{contexts[0], &model_}};
  for (const ModelSource* source : contexts.subspan(1)) {
    const Model*& model = loaded[source];
    if (model == nullptr) model = owned_others_.emplace_back(source->Load()).get();
    others_.push_back(model);
  }
}

bool LoadedModel::failed_self_check() const {
  return model_.failed_self_check() || std::ranges::any_of(others_, &Model::failed_self_check);
}

void LoadedModel::RunAll(SetsByPrompt sets, const MemoryNeeds& needs, const char* task,
                         double effort) const {
  // The map holds the prompts in the order of their tokens, so neighbours share all that they can.
  std::span<const Token> previous;
  for (const auto& [prompt, requests] : sets) {
    effort += static_cast<double>(prompt.size() - CommonStart(previous, prompt));
    if (resources_.kv_cache) previous = prompt;
  }
  Progress progress(task, "tokens", effort, resources_.quiet);
  const auto next_job = [&]() -> std::optional<Job> {
    if (sets.empty()) return std::nullopt;
    auto next = sets.extract(sets.begin());
    return Job{std::move(next.key()), std::move(next.mapped())};
  };
  const auto report = [&](const WorkDone& done) { progress.Update(done.effort); };
  EngineFor(BudgetFor(needs), report).Run(next_job);
}

}  // namespace decodelab
