// Phi-3 and Phi-4: Llama's block with fused matrices, and perhaps a partial rotation or a window.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadPhi3(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 32064},
      {"max_position_embeddings", 4096},
      {"original_max_position_embeddings", 4096},
      {"hidden_size", 3072},
      {"intermediate_size", 8192},
      {"num_hidden_layers", 32},
      {"num_attention_heads", 32},
      {"rms_norm_eps", 1e-5},
  });
  auto [architecture, layout] = ReadCommonKeys(config);
  ModelConfig rope = RopeSettings(config);
  // Early checkpoints gave LongRoPE these two names.
  if (RopeType(rope) == "su" || RopeType(rope) == "yarn") {
    rope = rope.With({{"rope_type", "longrope"}});
  }
  RotateAllLayers(rope, architecture);
  for (LayerAttention& layer : architecture.layers) layer.window = config.Size("sliding_window", 0);
  layout.fused_qkv = "self_attn.qkv_proj";
  layout.fused_gate_up = "mlp.gate_up_proj";
  return {architecture, layout};
}

}  // namespace decodelab
