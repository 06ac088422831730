#include "decodelab/model/checkpoint.h"

#include <algorithm>

#include "decodelab/model/families/family.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

bool HasGpt2Positions(const TensorIndex& tensors) {
  return std::ranges::any_of(tensors,
                             [](const auto& entry) { return entry.first.ends_with("wpe.weight"); });
}

void WarnOfAdapter(const Repository& repository) {
  if (!repository.Local("adapter_config.json")) return;
  Warn(fmt::format(
      "{} has an adapter_config.json, but adapters are not applied, so the model runs without it. "
      "To apply it, merge it with peft's merge_and_unload, and save that to a new folder",
      repository.name()));
}

}  // namespace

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
  if (!ModelConfig(config).Has("model_type") && !HasGpt2Positions(tensors)) {
    Refuse("{}: model_type is missing, and the weights are not GPT-2's; add it, as in {}", place,
           R"("model_type": "llama")");
  }
  weights = FindWeights(architecture, family.layout, tensors, repository.name());
  WarnOfAdapter(repository);

  info.vocabulary = architecture.vocabulary;
  info.context = architecture.context;
  info.hidden_size = architecture.width;
  info.cost.fixed_bytes = weights.Bytes();
}

}  // namespace decodelab
