// GPT-NeoX, which is Pythia's: layer norms, a plain MLP beside attention, and a partial rotation.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadGptNeoX(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 50432},
      {"max_position_embeddings", 2048},
      {"hidden_size", 6144},
      {"intermediate_size", 24576},
      {"num_hidden_layers", 44},
      {"num_attention_heads", 64},
      {"hidden_act", "gelu"},
      {"use_parallel_residual", true},
      {"attention_bias", true},
  });
  config.Require("num_key_value_heads", config["num_attention_heads"]);
  auto [architecture, layout] = ReadCommonKeys(config);
  if (architecture.query_width() != architecture.width) {
    Refuse("hidden_size must be num_attention_heads times the size of a head");
  }
  architecture.norm = NormKind::kLayer;
  architecture.epsilon = config.Number("layer_norm_eps", 1e-5);
  architecture.parallel = config.Flag("use_parallel_residual");
  architecture.gated = false;
  const ModelConfig renamed = config.With({
      {"rope_theta", config.Number("rotary_emb_base", 1e4)},
      {"partial_rotary_factor", config.Number("rotary_pct", 0.25)},
  });
  RotateAllLayers(RopeSettings(renamed), architecture);

  layout.embedding = "embed_in";
  layout.final_norm = "final_layer_norm";
  layout.fused_qkv = "attention.query_key_value";
  layout.qkv_by_head = true;
  layout.attention_out = "attention.dense";
  layout.up = "mlp.dense_h_to_4h";
  layout.down = "mlp.dense_4h_to_h";
  layout.qkv_bias = config.Flag("attention_bias");
  layout.attention_out_bias = config.Flag("attention_bias");
  layout.mlp_bias = true;
  return {architecture, layout};
}

}  // namespace decodelab
