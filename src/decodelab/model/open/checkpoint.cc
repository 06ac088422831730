#include "decodelab/model/open/checkpoint.h"

#include <algorithm>
#include <set>

#include "decodelab/api/pattern.h"
#include "decodelab/base/arithmetic.h"
#include "decodelab/base/strings.h"
#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

bool HasGpt2Positions(const TensorIndex& tensors) {
  return std::ranges::any_of(tensors,
                             [](const auto& entry) { return entry.first.ends_with("wpe.weight"); });
}

// Python writes Infinity and NaN, as in the limits of Mamba 2.
Json ParseConfig(const std::string& text, const std::string& place) {
  static const Pattern kPythonNumber(R"([:,\[]\s*(-?Infinity|NaN)\s*[,\]}])", "config.json");
  if (TryParseJson(text).is_discarded() && IsUtf8(text) && kPythonNumber.FoundIn(text)) {
    throw Unimplemented(place + " has Infinity or NaN, which our own backends do not read");
  }
  return ParseJson(text, place);
}

[[noreturn]] void RefuseAdapter(const Repository& repository) {
  throw Unimplemented(repository.name() + " holds an adapter, which our own backends do not apply");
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

std::vector<fs::path> FindWeightFiles(Repository& repository, const std::string& name) {
  const std::string index_name = name + ".index.json";
  // If the index is here already, the hub is not asked for a single file that it probably lacks.
  const auto whole = repository.Local(index_name) ? repository.Local(name) : repository.Find(name);
  if (whole) return {*whole};
  const auto index = repository.Find(index_name);
  if (!index) return {};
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

bool HasPickledWeights(const Repository& repository) {
  return repository.Lists(kPickledWeights) ||
         repository.Lists(std::string(kPickledWeights) + ".index.json");
}

// Each file is cut into chunks that are hashed in parallel, and those hashes are hashed in order.
void HashFiles(std::span<const fs::path> files, int threads, Hasher& hasher) {
  constexpr uint64_t kChunkBytes = 1 << 20;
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
}

Checkpoint::Checkpoint(Repository& repository) {
  repository.Expect("adapter_config.json");
  repository.Expect("generation_config.json");
  const auto config_file =
      repository.Local("adapter_config.json") ? std::nullopt : repository.Find("config.json");
  if (repository.Lists("adapter_config.json")) RefuseAdapter(repository);
  if (!config_file) repository.RefuseMissing("config.json");
  const std::string place = config_file->string();
  config_text = ReadFile(place);
  const Json config = ParseConfig(config_text, place);
  // The family is read first, so that one we lack is noticed before any weights are downloaded.
  const Family family = At(place, [&] { return ReadFamily(ModelConfig(config)); });
  architecture = family.architecture;

  // transformers would apply it, so the weights alone are not the model that was named.
  if (repository.FindOptional("adapter_config.json")) RefuseAdapter(repository);
  files = FindWeightFiles(repository, "model.safetensors");
  if (files.empty() && HasPickledWeights(repository)) {
    throw Unimplemented(fmt::format("{} has its weights as {}, which our own backends do not read",
                                    repository.name(), kPickledWeights));
  }
  if (files.empty()) repository.RefuseMissing("model.safetensors");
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

std::string Checkpoint::Hash(const Json& config, int threads) const {
  Hasher hasher;
  hasher.Field(config_text);
  HashFiles(files, threads, hasher);
  if (FirstReleaseTookOtherSizes(architecture, config)) {
    hasher.Number(architecture.heads).Number(architecture.layers.size());
  }
  return hasher.Hex();
}

}  // namespace decodelab
