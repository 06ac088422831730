#include "decodelab/model/open/checkpoint.h"

#include <algorithm>

#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

bool HasGpt2Positions(const TensorIndex& tensors) {
  return std::ranges::any_of(tensors,
                             [](const auto& entry) { return entry.first.ends_with("wpe.weight"); });
}

// transformers would apply the adapter, so the weights alone are not the model that was named.
void RefuseAdapter(Repository& repository) {
  if (!repository.FindOptional("adapter_config.json")) return;
  Refuse(
      "{} has an adapter_config.json, and adapters are not applied. Merge the adapter with peft's "
      "merge_and_unload, and save that to a new folder. To run the weights as they are, name a "
      "folder that has them without that file",
      repository.name());
}

}  // namespace

Checkpoint::Checkpoint(Repository& repository) {
  const std::string place = repository.Require("config.json").string();
  config_text = ReadFile(place);
  const Json config = ParseJson(config_text, place);
  const Family family = At(place, [&] { return ReadFamily(ModelConfig(config)); });
  architecture = family.architecture;

  RefuseAdapter(repository);
  files = FindWeightFiles(repository);
  TensorIndex tensors;
  for (const fs::path& file : files) {
    for (auto& [name, tensor] : IndexSafetensors(file)) tensors[name] = std::move(tensor);
  }
  if (!ModelConfig(config).Has("model_type") && !HasGpt2Positions(tensors)) {
    Refuse("{}: model_type is missing, and the weights are not GPT-2's; add it, as in {}", place,
           R"("model_type": "llama")");
  }
  weights = FindWeights(architecture, family.layout, tensors, repository.name());

  info.vocabulary = architecture.vocabulary;
  info.context = architecture.context;
  info.hidden_size = architecture.width;
  info.cost.fixed_bytes = weights.Bytes();
}

}  // namespace decodelab
