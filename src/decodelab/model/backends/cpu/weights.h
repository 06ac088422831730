// A model's weights, packed for the tuned backend.
#pragma once

#include <optional>
#include <vector>

#include "decodelab/model/backends/cpu/kernels/pages.h"
#include "decodelab/model/backends/cpu/packer.h"
#include "decodelab/model/open/checkpoint.h"

namespace decodelab {

// A layer norm or an RMS norm.
class Norm {
 public:
  Norm(const StoredNorm& stored, const Architecture& architecture);

  // x and out are [size()], and may be the same.
  void Apply(const float* x, float* out) const;
  [[nodiscard]] size_t size() const { return gain_.size(); }

 private:
  NormKind kind_;
  double epsilon_;
  std::vector<float> gain_;
  std::vector<float> bias_;  // A layer norm has one.
};

// Packed matrices are [inputs, outputs], and each has a bias of [outputs].
struct TunedWeights {
  TunedWeights(const Checkpoint& checkpoint, Precision precision, int threads);

  struct Layer {
    std::optional<Norm> before_attention;
    TunedMatrix qkv;  // [width, qkv_width]
    std::optional<Norm> query_norm;
    std::optional<Norm> key_norm;
    TunedMatrix attention_out;  // [query_width, width]
    std::optional<Norm> after_attention;

    std::optional<Norm> before_mlp;
    std::optional<TunedMatrix> gate;  // [width, inner]
    TunedMatrix up;                   // [width, inner]
    TunedMatrix down;                 // [inner, width]
    std::optional<Norm> after_mlp;
  };

  Pages storage;                 // Holds all the packed matrices.
  TunedMatrix tokens;            // [width, vocabulary]: a token's embedding is its column.
  std::vector<float> positions;  // [context, width], if they are learned.
  std::vector<Layer> layers;
  Norm final_norm;
  TunedMatrix head;  // [width, vocabulary]: the same memory as `tokens`, if they are tied.
};

}  // namespace decodelab
