// OLMo 2 normalises the outputs of attention and of the MLP, instead of their inputs. It also
// normalises the queries and the keys, with all heads together.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadOlmo2(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 50304},
      {"max_position_embeddings", 2048},
      {"hidden_size", 4096},
      {"intermediate_size", 11008},
      {"num_hidden_layers", 32},
      {"num_attention_heads", 32},
      {"rms_norm_eps", 1e-5},
  });
  auto [architecture, layout] = ReadCommonKeys(config);
  RotateWholeHeads(config, architecture);
  architecture.norm_before = false;
  architecture.norm_after = true;
  architecture.query_key_norm = QueryKeyNorm::kWholeVector;
  layout.after_attention = "post_attention_layernorm";
  layout.after_mlp = "post_feedforward_layernorm";
  layout.qkv_bias = config.Flag("attention_bias");
  layout.attention_out_bias = config.Flag("attention_bias");
  return {architecture, layout};
}

}  // namespace decodelab
