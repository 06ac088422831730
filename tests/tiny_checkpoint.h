// A GPT-2 with random weights, small enough to run in microseconds.
#pragma once

#include <fmt/format.h>

#include "decodelab/base/json.h"
#include "support.h"

namespace decodelab {

// Its tokens 0 to 255 are the bytes; then come "th" and end-of-text.
class TinyCheckpoint {
 public:
  explicit TinyCheckpoint(size_t context = 64) : context_(context) {
    WriteWeights();
    WriteTokenizer();
    const Json config{{"model_type", "gpt2"},
                      {"n_layer", 1},
                      {"n_head", 2},
                      {"n_embd", kWidth},
                      {"n_positions", context_},
                      {"vocab_size", kVocabulary}};
    Write("config.json", config.dump());
  }

  [[nodiscard]] std::string path() const { return folder_.path.string(); }

 private:
  static constexpr size_t kWidth = 8;
  static constexpr size_t kVocabulary = 258;

  void Write(const std::string& name, const std::string& bytes) const {
    static_cast<void>(folder_.Write(name, bytes));
  }

  void WriteWeights() const {
    std::mt19937_64 random = Seeded(1);
    Json header;
    std::string data;
    const auto add = [&](const std::string& name, const std::vector<size_t>& shape) {
      const size_t begin = data.size();
      const size_t count = shape.size() == 2 ? shape[0] * shape[1] : shape[0];
      for (size_t i = 0; i < count; ++i) {
        const float value = static_cast<float>(random() % 129) / 64 - 1;
        data.append(reinterpret_cast<const char*>(&value), sizeof value);
      }
      header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
    };
    const auto add_with_bias = [&](const std::string& name, const std::vector<size_t>& shape) {
      add(name + ".weight", shape);
      add(name + ".bias", {shape.back()});
    };
    add("wte.weight", {kVocabulary, kWidth});
    add("wpe.weight", {context_, kWidth});
    add_with_bias("h.0.ln_1", {kWidth});
    add_with_bias("h.0.attn.c_attn", {kWidth, 3 * kWidth});
    add_with_bias("h.0.attn.c_proj", {kWidth, kWidth});
    add_with_bias("h.0.ln_2", {kWidth});
    add_with_bias("h.0.mlp.c_fc", {kWidth, 4 * kWidth});
    add_with_bias("h.0.mlp.c_proj", {4 * kWidth, kWidth});
    add_with_bias("ln_f", {kWidth});

    const std::string text = header.dump();
    const uint64_t size = text.size();
    Write("model.safetensors",
          std::string(reinterpret_cast<const char*>(&size), sizeof size) + text + data);
  }

  void WriteTokenizer() const {
    // A byte that does not print is spelled as the next unused character from U+0100.
    std::string entries;
    int unused = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      entries += fmt::format(R"("\u{:04x}": {}, )", prints ? byte : unused, byte);
      if (!prints) ++unused;
    }
    Write("vocab.json", "{" + entries + R"("th": 256, "<|endoftext|>": 257})");
    Write("merges.txt", "#version: 0.2\nt h\n");
  }

  size_t context_;
  TempFolder folder_;
};

}  // namespace decodelab
