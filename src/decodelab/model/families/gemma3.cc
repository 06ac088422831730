// Gemma 3 has all four norms. Five layers in six have a window, and a rotation of their own.
#include <cmath>

#include "decodelab/base/system/log.h"
#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

// transformers 5 takes `type` for `rope_type` in every family but this one, which it then leaves
// unscaled. We scale it as the file says, and warn of the difference.
ModelConfig ScalingOfFullLayers(const ModelConfig& config) {
  ModelConfig scaling = config.Section("rope_scaling");
  if (scaling.Has("rope_type") || RopeType(scaling) == "default") return scaling;
  Warn(
      "config.json has `type` in rope_scaling. It is followed here, but transformers 5 ignores it "
      "in Gemma 3; rename it to `rope_type` so that both scale the rotation");
  return scaling.With({{"rope_type", RopeType(scaling)}});
}

}  // namespace

Family ReadGemma3Text(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 262208},
      {"max_position_embeddings", 131072},
      {"hidden_size", 2304},
      {"intermediate_size", 9216},
      {"num_hidden_layers", 26},
      {"num_attention_heads", 8},
      {"num_key_value_heads", 4},
      {"head_dim", 256},
      {"query_pre_attn_scalar", 256},
      {"hidden_activation", "gelu_pytorch_tanh"},
      {"sliding_window", 4096},
      {"sliding_window_pattern", 6},
      {"rope_theta", 1e6},
      {"rope_local_base_freq", 1e4},
      {"tie_word_embeddings", true},
  });
  config.Require("attn_logit_softcapping", nullptr);
  config.Require("final_logit_softcapping", nullptr);
  config.Require("use_bidirectional_attention", false);

  auto [architecture, layout] = ReadCommonKeys(config);
  architecture.activation = ReadActivation(config, "hidden_activation");
  architecture.norm_after = true;
  architecture.query_key_norm = QueryKeyNorm::kPerHead;
  architecture.embedding_scale = std::sqrt(static_cast<float>(architecture.width));
  for (LayerAttention& layer : architecture.layers) {
    layer.scale = static_cast<float>(1 / std::sqrt(config.Number("query_pre_attn_scalar")));
  }
  // This refuses a null, since Gemma's window cannot be switched off.
  static_cast<void>(config.Size("sliding_window"));
  const auto slides = [&](size_t layer) {
    return (layer + 1) % config.Size("sliding_window_pattern") != 0;
  };
  ReadWindows(config, slides, architecture);
  RotateLayersOfBothKinds(config, ScalingOfFullLayers(config), config["rope_local_base_freq"],
                          architecture);

  layout.after_attention = "post_attention_layernorm";
  layout.before_mlp = "pre_feedforward_layernorm";
  layout.after_mlp = "post_feedforward_layernorm";
  layout.qkv_bias = config.Flag("attention_bias");
  layout.attention_out_bias = config.Flag("attention_bias");
  layout.gain_offset = 1;
  return {architecture, layout};
}

// The text model of a checkpoint that also takes images.
Family ReadGemma3(const ModelConfig& file) {
  const ModelConfig text = file.Section("text_config");
  return At("text_config", [&] {
    RefuseWhatNoFamilyImplements(text);
    return ReadGemma3Text(text);
  });
}

}  // namespace decodelab
