// A model's weights, packed for the tuned backend. Matrices keep the type that they are stored in.
#pragma once

#include <optional>
#include <vector>

#include "decodelab/backends/tuned/norm.h"
#include "decodelab/kernels/pages.h"
#include "decodelab/kernels/product.h"
#include "decodelab/model/checkpoint.h"

namespace decodelab {

// Packed matrices are [inputs, outputs], and each has a bias of [outputs].
struct TunedWeights {
  TunedWeights(const Checkpoint& checkpoint, int threads);

  struct Layer {
    std::optional<Norm> before_attention;
    PackedWeights qkv;  // [width, qkv_width]
    std::optional<Norm> query_norm;
    std::optional<Norm> key_norm;
    PackedWeights attention_out;  // [query_width, width]
    std::optional<Norm> after_attention;

    std::optional<Norm> before_mlp;
    std::optional<PackedWeights> gate;  // [width, inner]
    PackedWeights up;                   // [width, inner]
    PackedWeights down;                 // [inner, width]
    std::optional<Norm> after_mlp;
  };

  Pages storage;                 // Holds all the packed matrices.
  PackedWeights tokens;          // [width, vocabulary]: a token's embedding is its column.
  std::vector<float> positions;  // [context, width], if they are learned.
  std::vector<Layer> layers;
  Norm final_norm;
  PackedWeights head;  // [width, vocabulary]: the same memory as `tokens`, if they are tied.
};

}  // namespace decodelab
