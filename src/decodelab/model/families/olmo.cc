// OLMo 2 normalises the outputs of attention and of the MLP, instead of their inputs. It also
// normalises the queries and the keys, with all heads together. OLMo 3 adds a window to three
// layers in four.
#include "decodelab/base/system/log.h"
#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

Family ReadEitherOlmo(const ModelConfig& file) {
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
  architecture.norm_before = false;
  architecture.norm_after = true;
  architecture.query_key_norm = QueryKeyNorm::kWholeVector;
  layout.after_attention = "post_attention_layernorm";
  layout.after_mlp = "post_feedforward_layernorm";
  layout.qkv_bias = config.Flag("attention_bias");
  layout.attention_out_bias = config.Flag("attention_bias");
  return {architecture, layout};
}

}  // namespace

Family ReadOlmo2(const ModelConfig& file) {
  auto [architecture, layout] = ReadEitherOlmo(file);
  RotateWholeHeads(file, architecture);
  return {architecture, layout};
}

Family ReadOlmo3(const ModelConfig& file) {
  constexpr double kUsualTheta = 5e5;
  const ModelConfig config =
      file.WithDefaults({{"sliding_window", 4096}, {"rope_theta", kUsualTheta}});
  if (config.Number("rope_theta") != kUsualTheta) {
    Warn(
        "config.json has rope_theta at its top. It is followed here in every layer, but "
        "transformers 5 ignores it in OLMo 3's sliding layers; move it into rope_parameters");
  }
  auto [architecture, layout] = ReadEitherOlmo(config);
  // This refuses a null, since the window cannot be switched off.
  static_cast<void>(config.Size("sliding_window"));
  ReadWindows(config, [](size_t layer) { return (layer + 1) % 4 != 0; }, architecture);
  RotateLayersOfBothKinds(config, config.Section("rope_scaling"), config["rope_theta"],
                          architecture);
  return {architecture, layout};
}

}  // namespace decodelab
