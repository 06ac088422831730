// A transformer's architecture, as data. Each backend has one forward pass, which reads it.
//
// The stream x starts as the token's embedding times `embedding_scale`, plus the position's if
// there are `learned_positions`. Each layer then computes
//
//   y = x + N2(attention(N1(x)))
//   x = y + N4(mlp(N3(x if parallel else y)))
//
// and a final norm and the output matrix give the logits. Attention projects the queries, keys and
// values, may normalise the first two, and then rotates them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace decodelab {

enum class NormKind : uint8_t {
  kLayer,  // (x - mean) / sqrt(variance + epsilon) * gain + bias
  kRms,    // x / sqrt(mean of x^2 + epsilon) * gain
};

// The function between the two layers of an MLP.
enum class Activation : uint8_t {
  kNone,
  kRelu,      // max(x, 0)
  kSilu,      // x / (1 + exp(-x))
  kGeluErf,   // x (1 + erf(x / sqrt(2))) / 2
  kGeluTanh,  // x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2
};

enum class QueryKeyNorm : uint8_t {
  kNone,
  kPerHead,      // Each head by itself, with one gain of [head_size] for all.
  kWholeVector,  // All the heads together, with a gain for each element.
};

// Rotary position embeddings. With n frequencies, the elements i and i + n of a head turn together
// by the angle position * frequencies[i], and those from 2n on stay as they are. The angle is a
// float32 product, as in transformers; its rounding shows at long positions.
struct Rotary {
  std::vector<float> frequencies{};  // Empty for no rotation.
  float amplitude = 1;               // Multiplies the sines and cosines.

  bool operator==(const Rotary&) const = default;
};

// What may differ from one layer to the next.
struct LayerAttention {
  float scale = 1;    // Multiplies each product of a query and a key.
  size_t window = 0;  // How many positions a row sees, its own included; 0 for all.
  Rotary rotary{};
};

struct Architecture {
  std::string model_type;

  size_t vocabulary = 0;
  size_t context = 0;
  size_t width = 0;  // Of the stream.
  size_t heads = 0;
  size_t kv_heads = 0;   // Query head h reads the keys and values of head h / (heads / kv_heads).
  size_t head_size = 0;  // heads * head_size need not be the width.
  size_t inner = 0;      // The width of the MLP's middle layer.

  NormKind norm = NormKind::kRms;
  double epsilon = 0;
  bool norm_before = true;  // Whether there are N1 and N3.
  bool norm_after = false;  // Whether there are N2 and N4.
  QueryKeyNorm query_key_norm = QueryKeyNorm::kNone;

  bool parallel = false;
  bool gated = true;  // The MLP is down(activation(gate(x)) * up(x)), not down(activation(up(x))).
  Activation activation = Activation::kSilu;

  float embedding_scale = 1;
  bool learned_positions = false;

  std::vector<LayerAttention> layers;

  [[nodiscard]] size_t query_width() const { return heads * head_size; }
  [[nodiscard]] size_t key_width() const { return kv_heads * head_size; }
  [[nodiscard]] size_t qkv_width() const { return query_width() + 2 * key_width(); }
};

}  // namespace decodelab
