#include "decodelab/run/loaded_model.h"

#include <algorithm>
#include <map>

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

}  // namespace decodelab
