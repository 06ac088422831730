// GPT-2's weights, packed for the tuned backend.
#pragma once

#include <vector>

#include "decodelab/kernels/pages.h"
#include "decodelab/kernels/product.h"
#include "decodelab/model/gpt2_checkpoint.h"

namespace decodelab {

struct TunedWeights {
  TunedWeights(const Gpt2Checkpoint& checkpoint, int threads);

  struct Norm {
    std::vector<float> gain;
    std::vector<float> bias;
  };
  struct Layer {
    Norm attention_norm;
    PackedWeights qkv;
    PackedWeights attention_out;
    Norm mlp_norm;
    PackedWeights mlp_in;
    PackedWeights mlp_out;
  };

  Pages storage;
  PackedWeights tokens;  // A token's embedding is its column. The same as `head`, if tied.
  std::vector<float> positions;
  std::vector<Layer> layers;
  Norm final_norm;
  PackedWeights head;
};

}  // namespace decodelab
