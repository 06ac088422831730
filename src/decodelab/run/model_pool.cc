#include "decodelab/run/model_pool.h"

#include <algorithm>

#include "decodelab/experiment/keys.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/results/store/pieces_file.h"

namespace decodelab {
namespace {

std::string TokenizerOf(const Settings& settings) {
  return TokenizerName(settings.Get(option::kModel), settings.Get(option::kTokenizer));
}

}  // namespace

const ModelSource& ModelPool::Open(const Settings& settings) {
  const Name name{settings.Get(option::kModel), settings.Get(option::kTokenizer),
                  Precisions::Of(settings)};
  if (const auto found = sources_.find(name); found != sources_.end()) return *found->second;
  DropWeightsExcept({});  // Nothing has yet said that the memory holds two models.
  std::unique_ptr<ModelSource> source =
      OpenModel(name.model, name.tokenizer, resources_, name.precisions, use_);
  in_order_.push_back(source.get());
  names_.emplace(source.get(), name);
  return *sources_.emplace(name, std::move(source)).first->second;
}

void ModelPool::CheckSameTokens(const Settings& own, const Settings& other,
                                const std::string& name_of_other) {
  const Files names{TokenizerOf(own), TokenizerOf(other)};
  if (names.first == names.second || !same_tokens_.insert(names).second) return;
  const OpenedTokenizer of_own = OpenTokenizer(names.first, resources_);
  At("others." + name_of_other, [&] {
    const OpenedTokenizer of_other = OpenTokenizer(names.second, resources_);
    RefuseUnlessSameTokens(of_own.tokenizer, names.first, of_other.tokenizer, names.second);
  });
}

ChatSource ModelPool::ChatSourceFor(const ModelSource& model) const {
  const Name& name = names_.at(&model);
  return ChatSourceOf(model, TokenizerName(name.model, name.tokenizer));
}

ModelEntry ModelPool::EntryOf(const ModelSource& model) const {
  const Name& name = names_.at(&model);
  return {.name = name.model,
          .revision = model.revision(),
          .tokenizer_hash = model.tokenizer().hash(),
          .precisions = name.precisions};
}

void ModelPool::Hash(const ModelSource& model, ModelEntry& entry) {
  const Name& name = names_.at(&model);
  // Models that differ only in their precision have the same files.
  std::string& hash = weights_hashes_[{name.model, name.tokenizer}];
  if (hash.empty()) hash = model.HashWeights();
  entry.weights_hash = hash;
  entry.pieces_hash = Hasher().Bytes(PiecesText(model.tokenizer().pieces())).Hex();
}

void ModelPool::DropWeightsExcept(std::span<const ModelSource* const> models) const {
  for (const auto& [name, source] : sources_) {
    if (std::ranges::count(models, source.get()) == 0) source->DropWeights();
  }
}

}  // namespace decodelab
