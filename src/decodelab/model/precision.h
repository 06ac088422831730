// The numbers in which a model's matrix products are computed. All else is always float32.
#pragma once

#include <cstdint>

namespace decodelab {

enum class Precision : uint8_t {
  kFloat32,
  kInt16,     // On the tuned backend: see model/backends/cpu/kernels/int16_product.h.
  kBfloat16,  // On the portable backend. Sums stay float32, and the cache is bfloat16 too.
};

}  // namespace decodelab
