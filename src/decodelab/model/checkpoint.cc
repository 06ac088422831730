#include "decodelab/model/checkpoint.h"

#include "decodelab/model/families/family.h"

namespace decodelab {

Checkpoint::Checkpoint(Repository& repository) {
  const std::string place = repository.Require("config.json").string();
  config_text = ReadFile(place);
  const Json config = ParseJson(config_text, place);
  const Family family = At(place, [&] { return ReadFamily(ModelConfig(config)); });
  architecture = family.architecture;

  files = FindWeightFiles(repository);
  TensorIndex tensors;
  for (const fs::path& file : files) {
    for (auto& [name, tensor] : IndexSafetensors(file)) tensors[name] = std::move(tensor);
  }
  weights = FindWeights(architecture, family.layout, tensors, repository.name());

  info.vocabulary = architecture.vocabulary;
  info.context = architecture.context;
  info.hidden_size = architecture.width;
  info.fixed_bytes = weights.Bytes();
}

}  // namespace decodelab
