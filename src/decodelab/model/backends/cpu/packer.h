// Reads stored matrices into the layouts of the products.
#pragma once

#include <variant>
#include <vector>

#include "decodelab/model/backends/cpu/kernels/int16_product.h"
#include "decodelab/model/backends/cpu/kernels/product.h"
#include "decodelab/model/stored_weights.h"

namespace decodelab {

// Precision::kFloat32 uses PackedWeights, which keep the type in which the file stores them.
using TunedMatrix = std::variant<PackedWeights, Int16Weights>;

// The room that all the matrices take.
size_t PackedFloats(const StoredWeights& weights, Precision precision);

// Gives each matrix its place in the storage, and then fills them all in parallel.
class Packer {
 public:
  Packer(float* storage, Precision precision) : next_free_(storage), precision_(precision) {}

  TunedMatrix Place(const StoredLinear& stored);
  void Fill(int threads) const;

 private:
  // The rows [begin, end) of a stored matrix, which one thread reads and packs. A row is an output,
  // or an input if the matrix is transposed.
  struct RowRange {
    const StoredLinear* stored;
    TunedMatrix packed;
    size_t begin;
    size_t end;
  };

  float* next_free_;
  Precision precision_;
  std::vector<RowRange> ranges_;
};

}  // namespace decodelab
