// A Llama of any size, stored in bfloat16.
#pragma once

#include <bit>

#include "tiny_checkpoint.h"

namespace decodelab {

struct LlamaSizes {
  size_t layers = 2;
  size_t width = 24;
  size_t inner = 32;
  size_t heads = 6;
  size_t kv_heads = 2;
  size_t head_size = 12;
  size_t vocabulary = 258;
  size_t window = 0;  // Of every other layer.
};

// It has the tokenizer of TinyCheckpoint. A large one is all zeros, and takes no room on the disk.
class LlamaCheckpoint {
 public:
  explicit LlamaCheckpoint(const LlamaSizes& sizes) {
    Json config{{"model_type", "mistral"},
                {"num_hidden_layers", sizes.layers},
                {"hidden_size", sizes.width},
                {"intermediate_size", sizes.inner},
                {"num_attention_heads", sizes.heads},
                {"num_key_value_heads", sizes.kv_heads},
                {"head_dim", sizes.head_size},
                {"vocab_size", sizes.vocabulary},
                {"max_position_embeddings", 32768},
                {"sliding_window", std::max<size_t>(1, sizes.window)}};
    for (size_t i = 0; i < sizes.layers; ++i) {
      config["layer_types"].push_back(sizes.window > 0 && i % 2 == 0 ? "sliding_attention"
                                                                     : "full_attention");
    }
    WriteFile(fs::path(path()) / "config.json", config.dump());
    WriteWeights(sizes);
  }

  [[nodiscard]] std::string path() const { return tiny_.path(); }

 private:
  void WriteWeights(const LlamaSizes& s) const {
    Json header;
    size_t bytes = 0;
    const auto add = [&](const std::string& name, const std::vector<size_t>& shape) {
      const size_t end = bytes + 2 * shape[0] * (shape.size() == 2 ? shape[1] : 1);
      header[name + ".weight"] = {
          {"dtype", "BF16"}, {"shape", shape}, {"data_offsets", {bytes, end}}};
      bytes = end;
    };
    add("model.embed_tokens", {s.vocabulary, s.width});
    add("model.norm", {s.width});
    add("lm_head", {s.vocabulary, s.width});
    for (size_t i = 0; i < s.layers; ++i) {
      const std::string layer = fmt::format("model.layers.{}.", i);
      add(layer + "input_layernorm", {s.width});
      add(layer + "self_attn.q_proj", {s.heads * s.head_size, s.width});
      add(layer + "self_attn.k_proj", {s.kv_heads * s.head_size, s.width});
      add(layer + "self_attn.v_proj", {s.kv_heads * s.head_size, s.width});
      add(layer + "self_attn.o_proj", {s.width, s.heads * s.head_size});
      add(layer + "post_attention_layernorm", {s.width});
      add(layer + "mlp.gate_proj", {s.inner, s.width});
      add(layer + "mlp.up_proj", {s.inner, s.width});
      add(layer + "mlp.down_proj", {s.width, s.inner});
    }

    const std::string text = header.dump();
    const uint64_t size = text.size();
    std::string contents = std::string(reinterpret_cast<const char*>(&size), sizeof size) + text;
    const size_t whole_size = contents.size() + bytes;
    std::mt19937_64 random = Seeded(2);
    while (bytes < 1 << 20 && contents.size() < whole_size) {
      const auto bits =
          std::bit_cast<std::array<char, 4>>(static_cast<float>(random() % 193) / 128 - 0.75F);
      contents.append(&bits[2], 2);
    }
    const fs::path file = fs::path(path()) / "model.safetensors";
    WriteFile(file, contents);
    fs::resize_file(file, whole_size);
  }

  TinyCheckpoint tiny_;
};

}  // namespace decodelab
