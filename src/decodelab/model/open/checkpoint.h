// A checkpoint in Hugging Face's layout, checked but not loaded.
#pragma once

#include <string>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/model/architecture.h"
#include "decodelab/model/model.h"
#include "decodelab/model/open/repository.h"
#include "decodelab/model/stored_weights.h"

namespace decodelab {

// The one file or the shards of a checkpoint, downloaded if need be. `name` is that of the whole,
// such as model.safetensors. Empty if there is neither that nor an index of shards.
std::vector<fs::path> FindWeightFiles(Repository& repository, const std::string& name);

// The weights as torch.save wrote them, which only transformers reads.
constexpr const char* kPickledWeights = "pytorch_model.bin";
bool HasPickledWeights(const Repository& repository);

// Adds the contents of large files.
void HashFiles(std::span<const fs::path> files, int threads, Hasher& hasher);

struct Checkpoint {
  // Reads config.json and the headers of the weights, and refuses what cannot be run exactly.
  explicit Checkpoint(Repository& repository);

  // Stored results know their model by this hash of the configuration and the weights. It equals
  // the first release's wherever that release ran the same model, so that its work resumes.
  [[nodiscard]] std::string Hash(const Json& config, int threads) const;

  std::string config_text;
  Architecture architecture;
  std::vector<fs::path> files;
  StoredWeights weights;
  // The part that does not depend on the backend, so `cost` counts only the weights. The end tokens
  // are left to the caller, since they may come from the tokenizer.
  ModelInfo info;
};

}  // namespace decodelab
