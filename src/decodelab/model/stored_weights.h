// Where a model's weights lie in its files, in one form for all families. Nothing is read until a
// backend asks.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decodelab/model/backends/cpu/kernels/number_type.h"
#include "decodelab/model/safetensors.h"

namespace decodelab {

// Some consecutive outputs of a stored matrix, with their biases.
struct StoredOutputs {
  StoredTensor weight;
  std::optional<StoredTensor> bias;
  size_t first = 0;
  size_t count = 0;
};

// y = weights * x + bias. Its outputs are those of its parts, one after another.
struct StoredLinear {
  size_t inputs = 0;
  std::vector<StoredOutputs> parts;
  // Whether the file has a row for each input, as GPT-2's does. There is then one part, a whole
  // tensor.
  bool transposed = false;

  [[nodiscard]] size_t outputs() const;
  // The shape in the file.
  [[nodiscard]] size_t rows() const { return transposed ? inputs : outputs(); }
  [[nodiscard]] size_t columns() const { return transposed ? outputs() : inputs; }
  // The type of all the parts, or float32 if they differ.
  [[nodiscard]] NumberType type() const;
  [[nodiscard]] bool has_bias() const { return parts[0].bias.has_value(); }

  // n rows from `first` on, as [n, columns] of type().
  void ReadStored(size_t first, std::span<std::byte> out) const;
  // The same, widened to float32.
  void Read(size_t first, std::span<float> out) const;
  // [outputs]; zeros if there is none.
  [[nodiscard]] std::vector<float> ReadBias() const;
};

struct StoredNorm {
  StoredTensor gain;
  std::optional<StoredTensor> bias;  // A layer norm has one.
  float gain_offset = 0;             // ReadGain adds it.

  [[nodiscard]] std::vector<float> ReadGain() const;
  // Empty if there is none.
  [[nodiscard]] std::vector<float> ReadBias() const;
};

// The optional ones are there if the Architecture calls for them.
struct StoredLayer {
  std::optional<StoredNorm> before_attention;  // N1
  StoredLinear qkv;  // Its outputs are all the queries, then the keys, then the values.
  std::optional<StoredNorm> query_norm;
  std::optional<StoredNorm> key_norm;
  StoredLinear attention_out;
  std::optional<StoredNorm> after_attention;  // N2

  std::optional<StoredNorm> before_mlp;  // N3
  std::optional<StoredLinear> gate;
  StoredLinear up;
  StoredLinear down;
  std::optional<StoredNorm> after_mlp;  // N4
};

struct StoredWeights {
  StoredLinear embedding;                 // An output for each token.
  std::optional<StoredTensor> positions;  // [context, width]
  std::vector<StoredLayer> layers;
  StoredNorm final_norm;
  std::optional<StoredLinear> head;  // The output matrix. Without one, the embedding is used.

  // All the matrices, each once.
  [[nodiscard]] std::vector<const StoredLinear*> Matrices() const;
  // The memory that they take: matrices in their own type, and the rest as float32.
  [[nodiscard]] int64_t Bytes() const;
  // The part of that which the matrices take, with their biases.
  [[nodiscard]] int64_t MatrixBytes() const;
};

}  // namespace decodelab
