// Llama, and the many models that borrow its model_type, such as SmolLM2.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadLlama(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 32000},
      {"max_position_embeddings", 2048},
      {"hidden_size", 4096},
      {"intermediate_size", 11008},
      {"num_hidden_layers", 32},
      {"num_attention_heads", 32},
  });
  auto [architecture, layout] = ReadCommonKeys(config);
  RotateWholeHeads(config, architecture);
  layout.qkv_bias = config.Flag("attention_bias");
  layout.attention_out_bias = config.Flag("attention_bias");
  layout.mlp_bias = config.Flag("mlp_bias");
  return {architecture, layout};
}

}  // namespace decodelab
