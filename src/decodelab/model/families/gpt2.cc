// GPT-2: layer norms, learned positions, a plain MLP, and transposed matrices with biases.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadGpt2(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"activation_function", "gelu_new"},
      {"scale_attn_weights", true},
      {"tie_word_embeddings", true},
  });
  // The other families' names for the sizes are accepted too, and win if a file has both.
  const auto size = [&](const char* key, const char* alias, size_t fallback) {
    return config.Size(alias, config.Size(key, fallback));
  };
  Architecture a{
      .vocabulary = config.Size("vocab_size", 50257),
      .context = size("n_positions", "max_position_embeddings", 1024),
      .width = size("n_embd", "hidden_size", 768),
      .heads = size("n_head", "num_attention_heads", 12),
      .norm = NormKind::kLayer,
      .epsilon = config.Number("layer_norm_epsilon", 1e-5),
      .gated = false,
      .activation = ReadActivation(config, "activation_function"),
      .learned_positions = true,
  };
  if (a.width % a.heads != 0) Refuse("n_embd must be a multiple of n_head");
  a.kv_heads = a.heads;
  a.head_size = a.width / a.heads;
  a.inner = config.Size("n_inner", 4 * a.width);
  a.layers = PlainLayers(size("n_layer", "num_hidden_layers", 12), a.head_size);
  for (size_t i = 0; i < a.layers.size(); ++i) {
    float& scale = a.layers[i].scale;
    if (!config.Flag("scale_attn_weights")) scale = 1;
    if (config.Flag("scale_attn_by_inverse_layer_idx")) scale /= static_cast<float>(i + 1);
  }

  const TensorLayout layout{
      .embedding = "wte",
      .positions = "wpe",
      .final_norm = "ln_f",
      .layers = "h",
      .before_attention = "ln_1",
      .attention_out = "attn.c_proj",
      .before_mlp = "ln_2",
      .up = "mlp.c_fc",
      .down = "mlp.c_proj",
      .fused_qkv = "attn.c_attn",
      .qkv_bias = true,
      .attention_out_bias = true,
      .mlp_bias = true,
      .transposed = true,
      .tied = config.Flag("tie_word_embeddings"),
  };
  return {a, layout};
}

}  // namespace decodelab
