// SmolLM3: Llama, with no rotation in every fourth layer.
#include "decodelab/model/families/family.h"

namespace decodelab {

Family ReadSmolLm3(const ModelConfig& file) {
  const ModelConfig config = file.WithDefaults({
      {"vocab_size", 128256},
      {"max_position_embeddings", 32768},
      {"hidden_size", 2048},
      {"intermediate_size", 11008},
      {"num_hidden_layers", 36},
      {"num_attention_heads", 16},
      {"num_key_value_heads", 4},
      {"rope_theta", 2e6},
      {"tie_word_embeddings", true},
  });
  auto [architecture, layout] = ReadLlama(config);

  // Despite its name, `no_rope_layers` has a 1 for each layer that is rotated.
  const size_t layers = architecture.layers.size();
  std::vector<bool> rotated;
  if (config.Has("no_rope_layers")) {
    for (const Json& flag : config.List("no_rope_layers", layers)) {
      if (flag != 0 && flag != 1) {
        Refuse("no_rope_layers must hold 0 and 1, not {}", DumpJson(flag));
      }
      rotated.push_back(flag == 1);
    }
  } else {
    const size_t interval = config.Size("no_rope_layer_interval", 4);
    for (size_t i = 0; i < layers; ++i) rotated.push_back((i + 1) % interval != 0);
  }
  for (size_t i = 0; i < layers; ++i) {
    if (!rotated[i]) architecture.layers[i].rotary = {};
  }
  const bool has_windows = config.Flag("use_sliding_window");
  ReadWindows(config, [&](size_t layer) { return has_windows && !rotated[layer]; }, architecture);
  return {architecture, layout};
}

}  // namespace decodelab
