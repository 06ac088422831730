// Defaults that only a full-sized model or a very long text would show.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "decodelab/model/families/family.h"

namespace decodelab {
namespace {

Architecture ArchitectureOf(const std::string& model_type, Json keys = Json::object()) {
  keys["model_type"] = model_type;
  return ReadFamily(ModelConfig(keys)).architecture;
}

size_t LayersWithWindows(const Architecture& architecture) {
  size_t count = 0;
  for (const LayerAttention& layer : architecture.layers) {
    if (layer.window > 0) ++count;
  }
  return count;
}

TEST(Families, AbsentKeysTakeTheDefaultsOfTransformers) {
  struct Defaults {
    std::string model_type;
    size_t kv_heads;
    size_t head_size;
    double epsilon;
    size_t layers_with_windows;
    size_t frequencies;
  };
  const std::vector<Defaults> families{
      {"gpt2", 12, 64, 1e-5, 0, 0},           {"llama", 32, 128, 1e-6, 0, 64},
      {"mistral", 8, 128, 1e-6, 32, 64},      {"qwen2", 32, 128, 1e-6, 0, 64},
      {"qwen3", 32, 128, 1e-6, 0, 64},        {"smollm3", 4, 128, 1e-6, 0, 64},
      {"phi3", 32, 96, 1e-5, 0, 48},          {"olmo2", 32, 128, 1e-5, 0, 64},
      {"gemma3_text", 4, 256, 1e-6, 22, 128}, {"gpt_neox", 64, 96, 1e-5, 0, 12},
  };
  for (const Defaults& expected : families) {
    SCOPED_TRACE(expected.model_type);
    const Architecture architecture = ArchitectureOf(expected.model_type);
    EXPECT_EQ(architecture.kv_heads, expected.kv_heads);
    EXPECT_EQ(architecture.head_size, expected.head_size);
    EXPECT_EQ(architecture.epsilon, expected.epsilon);
    EXPECT_EQ(LayersWithWindows(architecture), expected.layers_with_windows);
    EXPECT_EQ(architecture.layers[0].rotary.frequencies.size(), expected.frequencies);
  }
}

TEST(Families, AnAbsentKeyIsNotANullOne) {
  EXPECT_EQ(ArchitectureOf("mistral").layers[0].window, 4096U);
  EXPECT_EQ(LayersWithWindows(ArchitectureOf("mistral", {{"sliding_window", nullptr}})), 0U);

  Json keys{{"num_attention_heads", 64}};
  EXPECT_EQ(ArchitectureOf("qwen2", keys).kv_heads, 32U);
  keys["num_key_value_heads"] = nullptr;
  EXPECT_EQ(ArchitectureOf("qwen2", keys).kv_heads, 64U);
}

TEST(Families, QwenHasWindowsInItsLastFourLayersIfAsked) {
  const Architecture architecture = ArchitectureOf("qwen2", {{"use_sliding_window", true}});
  EXPECT_EQ(LayersWithWindows(architecture), 4U);
  EXPECT_EQ(architecture.layers.back().window, 4096U);
}

}  // namespace
}  // namespace decodelab
