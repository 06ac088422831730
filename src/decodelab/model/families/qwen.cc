// Qwen2 is Llama's block with biases on the queries, keys and values. Qwen3 normalises each head's
// query and key instead.
#include <algorithm>

#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

Family ReadEitherQwen(const ModelConfig& file) {
  ModelConfig config = file.WithDefaults({
      {"vocab_size", 151936},
      {"max_position_embeddings", 32768},
      {"hidden_size", 4096},
      {"intermediate_size", 22016},
      {"num_hidden_layers", 32},
      {"num_attention_heads", 32},
      {"num_key_value_heads", 32},
      {"sliding_window", 4096},
      {"max_window_layers", 28},
  });
  if (!config.Flag("use_sliding_window")) {
    const Json& types = config["layer_types"];
    if (std::count(types.begin(), types.end(), "sliding_attention") > 0) {
      Refuse("use_sliding_window must be true, since layer_types has sliding_attention");
    }
    config = config.With({{"sliding_window", nullptr}});
  }
  auto [architecture, layout] = ReadCommonKeys(config);
  RotateWholeHeads(config, architecture);
  const auto slides = [&](size_t layer) {
    return config.Has("sliding_window") && layer >= config.Count("max_window_layers");
  };
  ReadWindows(config, slides, architecture);
  return {architecture, layout};
}

}  // namespace

Family ReadQwen2(const ModelConfig& file) {
  auto [architecture, layout] = ReadEitherQwen(file);
  layout.qkv_bias = true;
  return {architecture, layout};
}

Family ReadQwen3(const ModelConfig& file) {
  auto [architecture, layout] = ReadEitherQwen(file.WithDefaults({{"head_dim", 128}}));
  architecture.query_key_norm = QueryKeyNorm::kPerHead;
  layout.qkv_bias = file.Flag("attention_bias");
  layout.attention_out_bias = file.Flag("attention_bias");
  return {architecture, layout};
}

}  // namespace decodelab
