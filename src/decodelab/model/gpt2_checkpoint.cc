#include "decodelab/model/gpt2_checkpoint.h"

#include <fmt/ranges.h>

#include "decodelab/base/json.h"

namespace decodelab {
namespace {

constexpr const char* kUseTorchScript =
    "script the model in PyTorch and give the .pt file as `model`";
constexpr int kMaxDimension = 1 << 22;

// transformers saves the tensors of a model with a head under this prefix, and others without it.
std::string WithoutTransformerPrefix(const std::string& name) {
  constexpr std::string_view kPrefix = "transformer.";
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : name;
}

size_t Dimension(const Json& config, const char* key, size_t fallback) {
  if (!config.contains(key) || config[key].is_null()) return fallback;
  if (!config[key].is_number_integer() || config[key] < 1 || config[key] > kMaxDimension) {
    Refuse("{} must be a positive integer, not {}", key, DumpJson(config[key]));
  }
  return config[key];
}

void ReadConfig(const Json& config, Gpt2Checkpoint& model) {
  // The key must be absent, or have one of the values in the list `allowed`.
  const auto require = [&](const char* key, const Json& allowed) {
    if (!config.contains(key) || std::ranges::count(allowed, config[key]) > 0) return;
    Refuse("{}: {} is not implemented, only {}; {}", key, DumpJson(config[key]),
           DumpJson(allowed[0]), kUseTorchScript);
  };
  if (!config.is_object()) Refuse("not a configuration");
  require("model_type", {"gpt2"});
  require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  require("scale_attn_weights", {true});
  require("scale_attn_by_inverse_layer_idx", {false});
  require("add_cross_attention", {false});
  require("pruned_heads", Json::array({Json::object()}));
  require("quantization_config", Json::array({nullptr}));

  model.layers = Dimension(config, "n_layer", 12);
  model.heads = Dimension(config, "n_head", 12);
  model.width = Dimension(config, "n_embd", 768);
  model.inner = Dimension(config, "n_inner", 4 * model.width);
  model.epsilon = config.value("layer_norm_epsilon", 1e-5);
  if (model.width % model.heads != 0) Refuse("n_embd must be a multiple of n_head");
  if (model.epsilon <= 0) Refuse("layer_norm_epsilon must be positive");
  model.info.vocabulary = Dimension(config, "vocab_size", 50257);
  model.info.context = Dimension(config, "n_positions", 1024);
  model.info.hidden_size = model.width;
}

}  // namespace

Gpt2Checkpoint::Gpt2Checkpoint(Repository& repository) {
  const std::string place = repository.Require("config.json").string();
  config_text = ReadFile(place);
  const Json config = ParseJson(config_text, place);
  const bool untied = ReadingJson(place, [&] {
    At(place, [&] { ReadConfig(config, *this); });
    return !config.value("tie_word_embeddings", true);
  });

  files = FindWeightFiles(repository);
  for (const fs::path& file : files) {
    for (auto& [name, stored] : IndexSafetensors(file)) {
      tensors[WithoutTransformerPrefix(name)] = std::move(stored);
    }
  }
  const auto expect = [&](const std::string& name, const std::vector<size_t>& shape) {
    if (!tensors.contains(name)) {
      Refuse(
          "the safetensors in {} have no tensor {}, which config.json calls for; save the whole "
          "model again",
          repository.name(), name);
    }
    const StoredTensor& stored = tensor(name);
    if (stored.shape != shape) {
      Refuse(
          "{}: {} has the shape {}, but config.json calls for {}; use the configuration that "
          "was saved with it",
          stored.file->path().string(), name, stored.shape, shape);
    }
    stored.Read(0, {});  // Reads nothing, but refuses a type that is not supported.
    info.fixed_bytes += static_cast<int64_t>(stored.size * sizeof(float));
  };
  const auto expect_with_bias = [&](const std::string& name, const std::vector<size_t>& shape) {
    expect(name + ".weight", shape);
    expect(name + ".bias", {shape.back()});
  };
  expect("wte.weight", {info.vocabulary, width});
  expect("wpe.weight", {info.context, width});
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = fmt::format("h.{}.", layer);
    expect_with_bias(prefix + "ln_1", {width});
    expect_with_bias(prefix + "attn.c_attn", {width, 3 * width});
    expect_with_bias(prefix + "attn.c_proj", {width, width});
    expect_with_bias(prefix + "ln_2", {width});
    expect_with_bias(prefix + "mlp.c_fc", {width, inner});
    expect_with_bias(prefix + "mlp.c_proj", {inner, width});
  }
  expect_with_bias("ln_f", {width});
  if (untied || !tied()) expect("lm_head.weight", {info.vocabulary, width});
}

const StoredTensor& Gpt2Checkpoint::tensor(const std::string& name) const {
  return tensors.at(name);
}

const StoredTensor& Gpt2Checkpoint::tensor(size_t layer, const std::string& name) const {
  return tensor(fmt::format("h.{}.{}", layer, name));
}

}  // namespace decodelab
