// Mistral and Ministral: Llama's block, with a window in every layer unless `layer_types` says
// otherwise.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadMistral(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 32000},
      {"max_position_embeddings", 131072},
      {"hidden_size", 4096},
      {"intermediate_size", 14336},
      {"num_hidden_layers", 32},
      {"num_attention_heads", 32},
      {"num_key_value_heads", 8},
      {"sliding_window", 4096},
  });
  auto [architecture, layout] = ReadCommonKeys(config);
  RotateWholeHeads(config, architecture);
  ReadWindows(config, [](size_t /*layer*/) { return true; }, architecture);
  return {architecture, layout};
}

}  // namespace decodelab
