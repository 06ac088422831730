#include "decodelab/model/open/model_hash.h"

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/hash.h"
#include "decodelab/model/open/end_tokens.h"

namespace decodelab {
namespace {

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

// Each file is cut into chunks that are hashed in parallel, and those hashes are hashed in order.
std::string HashCheckpoint(const Checkpoint& checkpoint, const Json& config, int threads) {
  constexpr uint64_t kChunkBytes = 1 << 20;
  Hasher hasher;
  hasher.Field(checkpoint.config_text);
  for (const fs::path& path : checkpoint.files) {
    const InputFile file(path);
    std::vector<Hash128> hashes(CeilDiv(file.size(), kChunkBytes));
    ParallelFor(threads, hashes.size(), [&](size_t i) {
      const uint64_t at = i * kChunkBytes;
      const std::string chunk = file.Read(at, std::min(kChunkBytes, file.size() - at));
      hashes[i] = Hasher().Bytes(chunk).Short();
    });
    for (const Hash128& hash : hashes) hasher.Number(hash[0]).Number(hash[1]);
  }
  const Architecture& architecture = checkpoint.architecture;
  if (FirstReleaseTookOtherSizes(architecture, config)) {
    hasher.Number(architecture.heads).Number(architecture.layers.size());
  }
  return hasher.Hex();
}

std::string WithEndTokens(const std::string& hash, const std::vector<Token>& end_tokens,
                          const Json& config, const Tokenizer& tokenizer) {
  if (AreFirstReleaseEndTokens(end_tokens, config, tokenizer)) return hash;
  return Hasher().Field(hash).Field(end_tokens).Hex();
}

}  // namespace decodelab
