#include "decodelab/model/open/checkpoint.h"

#include <algorithm>
#include <set>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/hash.h"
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

// The one file or the shards of a checkpoint, downloaded if need be.
std::vector<fs::path> FindWeightFiles(Repository& repository) {
  constexpr const char* kIndex = "model.safetensors.index.json";
  // If the index is here already, the hub is not asked for a single file that it probably lacks.
  const auto whole = repository.Local(kIndex) ? repository.Local("model.safetensors")
                                              : repository.Find("model.safetensors");
  if (whole) return {*whole};
  const auto index = repository.Find(kIndex);
  if (!index) repository.RefuseMissing("model.safetensors");
  const auto json = ParseJson(ReadFile(*index), index->string());
  std::set<std::string> shards;
  ReadingJson(index->string(), [&] {
    for (const auto& shard : json.at("weight_map")) shards.insert(shard.get<std::string>());
  });
  for (const std::string& shard : shards) {
    if (shard.find('/') != std::string::npos) {
      Refuse("{}: the shard '{}' is outside its folder", index->string(), shard);
    }
    repository.Expect(shard);
  }
  std::vector<fs::path> paths;
  for (const std::string& shard : shards) paths.push_back(repository.Require(shard));
  return paths;
}

// The first release did not know num_attention_heads and num_hidden_layers in a GPT-2. It ran such
// a checkpoint with n_head and n_layer, or with 12 of each.
bool FirstReleaseTookOtherSizes(const Architecture& architecture, const Json& config) {
  const auto released = [&](const char* key) {
    return config.contains(key) && !config[key].is_null() ? config[key] : Json(12);
  };
  if (architecture.model_type != "gpt2") return false;
  return released("n_head") != architecture.heads ||
         released("n_layer") != architecture.layers.size();
}

}  // namespace

Checkpoint::Checkpoint(Repository& repository) {
  repository.Expect("adapter_config.json");
  repository.Expect("generation_config.json");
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

// Each file is cut into chunks that are hashed in parallel, and those hashes are hashed in order.
std::string Checkpoint::Hash(const Json& config, int threads) const {
  constexpr uint64_t kChunkBytes = 1 << 20;
  Hasher hasher;
  hasher.Field(config_text);
  for (const fs::path& path : files) {
    const InputFile file(path);
    std::vector<Hash128> hashes(CeilDiv(file.size(), kChunkBytes));
    ParallelFor(threads, hashes.size(), [&](size_t i) {
      const uint64_t at = i * kChunkBytes;
      const std::string chunk = file.Read(at, std::min(kChunkBytes, file.size() - at));
      hashes[i] = Hasher().Bytes(chunk).Short();
    });
    for (const Hash128& hash : hashes) hasher.Number(hash[0]).Number(hash[1]);
  }
  if (FirstReleaseTookOtherSizes(architecture, config)) {
    hasher.Number(architecture.heads).Number(architecture.layers.size());
  }
  return hasher.Hex();
}

}  // namespace decodelab
