// The functions that an MLP may apply between its two layers.
#pragma once

#include <cstdint>

namespace decodelab {

enum class Activation : uint8_t {
  kNone,
  kRelu,      // max(x, 0)
  kSilu,      // x / (1 + exp(-x))
  kGeluErf,   // x (1 + erf(x / sqrt(2))) / 2
  kGeluTanh,  // x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2
};

}  // namespace decodelab
