// GPT-2's weights, packed for the tuned backend.
#pragma once

#include <vector>

#include "decodelab/kernels/pages.h"
#include "decodelab/kernels/product.h"
#include "decodelab/model/gpt2_checkpoint.h"

namespace decodelab {

// Packed matrices are [inputs, outputs], and each has a bias of [outputs].
struct TunedWeights {
  TunedWeights(const Gpt2Checkpoint& checkpoint, int threads);

  struct Norm {
    std::vector<float> gain;  // [width]
    std::vector<float> bias;  // [width]
  };
  struct Layer {
    Norm attention_norm;
    PackedWeights qkv;            // [width, 3 * width]
    PackedWeights attention_out;  // [width, width]
    Norm mlp_norm;
    PackedWeights mlp_in;   // [width, inner]
    PackedWeights mlp_out;  // [inner, width]
  };

  Pages storage;                 // Holds all the packed matrices.
  PackedWeights tokens;          // [width, vocabulary]: a token's embedding is its column.
  std::vector<float> positions;  // [context, width]
  std::vector<Layer> layers;
  Norm final_norm;
  PackedWeights head;  // [width, vocabulary]: the same memory as `tokens`, if they are tied.
};

}  // namespace decodelab
