#include "decodelab/model/families/family.h"

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <ranges>

namespace decodelab {
namespace {

constexpr size_t kMaxLayers = 4096;

// The entry of `table` that a key names.
template <class T>
T Choose(const std::map<std::string, T>& table, const std::string& key, const std::string& name) {
  const auto found = table.find(name);
  if (found == table.end()) {
    RefuseUnimplemented(key, name, fmt::format("{}", fmt::join(std::views::keys(table), ", ")));
  }
  return found->second;
}

}  // namespace

Family ReadFamily(const ModelConfig& config) {
  static const std::map<std::string, Family (*)(const ModelConfig&)> kFamilies{
      {"gemma3", ReadGemma3},   {"gemma3_text", ReadGemma3Text},
      {"gpt2", ReadGpt2},       {"gpt_neox", ReadGptNeoX},
      {"llama", ReadLlama},     {"ministral", ReadMistral},
      {"mistral", ReadMistral}, {"olmo2", ReadOlmo2},
      {"olmo3", ReadOlmo3},     {"phi3", ReadPhi3},
      {"qwen2", ReadQwen2},     {"qwen3", ReadQwen3},
      {"smollm3", ReadSmolLm3},
  };
  const std::string model_type = config.Text("model_type", "gpt2");
  const auto read = Choose(kFamilies, "model_type", model_type);
  RefuseWhatNoFamilyImplements(config);
  Family family = read(config);
  family.architecture.model_type = model_type;
  return family;
}

void RefuseWhatNoFamilyImplements(const ModelConfig& config) {
  if (config.Has("quantization_config")) {
    throw Unimplemented("quantization_config is not implemented in our own backends");
  }
  config.Require("is_causal", true);
  config.Require("add_cross_attention", false);
  config.Require("pruned_heads", Json::object());
  config.Require("per_layer_config", Json::object());
}

Family ReadCommonKeys(const ModelConfig& config) {
  Family family;
  Architecture& a = family.architecture;
  a.vocabulary = config.Size("vocab_size");
  a.context = config.Size("max_position_embeddings");
  a.width = config.Size("hidden_size");
  a.inner = config.Size("intermediate_size");
  a.heads = config.Size("num_attention_heads");
  a.kv_heads = config.Size("num_key_value_heads", a.heads);
  a.head_size = config.Size("head_dim", a.width / a.heads);
  if (a.head_size == 0) Refuse("num_attention_heads must be at most hidden_size");
  if (a.heads % a.kv_heads != 0) {
    Refuse("num_attention_heads, {}, must be a multiple of num_key_value_heads, {}", a.heads,
           a.kv_heads);
  }
  a.epsilon = config.Number("rms_norm_eps", 1e-6);
  a.activation = ReadActivation(config.WithDefaults({{"hidden_act", "silu"}}), "hidden_act");
  a.layers = PlainLayers(config.Size("num_hidden_layers"), a.head_size);
  family.layout.tied = config.Flag("tie_word_embeddings");
  return family;
}

std::vector<LayerAttention> PlainLayers(size_t count, size_t head_size) {
  if (count > kMaxLayers) Refuse("a model may have up to {} layers, not {}", kMaxLayers, count);
  const LayerAttention layer{.scale = 1 / std::sqrt(static_cast<float>(head_size))};
  return {count, layer};
}

Activation ReadActivation(const ModelConfig& config, const std::string& key) {
  static const std::map<std::string, Activation> kActivations{
      {"gelu", Activation::kGeluErf},      {"gelu_fast", Activation::kGeluTanh},
      {"gelu_new", Activation::kGeluTanh}, {"gelu_pytorch_tanh", Activation::kGeluTanh},
      {"relu", Activation::kRelu},         {"silu", Activation::kSilu},
      {"swish", Activation::kSilu},
  };
  return Choose(kActivations, key, config.Text(key));
}

void RotateWholeHeads(const ModelConfig& config, Architecture& architecture) {
  const ModelConfig rope = RopeSettings(config);
  rope.Require("partial_rotary_factor", 1);
  RotateAllLayers(rope, architecture);
}

void RotateLayersOfBothKinds(const ModelConfig& config, const ModelConfig& scaling,
                             const Json& sliding_theta, Architecture& architecture) {
  const ModelConfig both = config.Section("rope_parameters");
  const ModelConfig full = both.Section("full_attention")
                               .With(scaling.json())
                               .WithDefaults({{"rope_theta", config["rope_theta"]}});
  const ModelConfig sliding =
      both.Section("sliding_attention").WithDefaults({{"rope_theta", sliding_theta}});
  for (const auto& [kind, settings] : both.json().items()) {
    if (kind != "full_attention" && kind != "sliding_attention") {
      RefuseUnimplemented("rope_parameters", kind, "full_attention and sliding_attention");
    }
  }
  for (const ModelConfig* rope : {&config, &full, &sliding}) {
    rope->Require("partial_rotary_factor", 1);
  }
  const Rotary full_rotary = ReadRotary(full, architecture);
  const Rotary sliding_rotary = ReadRotary(sliding, architecture);
  for (LayerAttention& layer : architecture.layers) {
    layer.rotary = layer.window == 0 ? full_rotary : sliding_rotary;
  }
}

void ReadWindows(const ModelConfig& config, const std::function<bool(size_t layer)>& slides,
                 Architecture& architecture) {
  std::vector<LayerAttention>& layers = architecture.layers;
  if (!config.Has("layer_types")) {
    for (size_t i = 0; i < layers.size(); ++i) {
      if (slides(i)) layers[i].window = config.Size("sliding_window", 0);
    }
    return;
  }
  const std::vector<Json> types = config.List("layer_types", layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (types[i] == "sliding_attention") {
      layers[i].window = config.Size("sliding_window");
    } else if (types[i] != "full_attention") {
      RefuseUnimplemented("layer_types", types[i], "full_attention and sliding_attention");
    }
  }
}

}  // namespace decodelab
