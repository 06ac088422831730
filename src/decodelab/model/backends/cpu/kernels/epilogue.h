// What the products of every precision share: how many outputs they compute at a time, and how
// those are activated and written.
#pragma once

#include <cstddef>
#include <cstdint>

#include "decodelab/model/architecture.h"

namespace decodelab {

// A product makes a strip of outputs at a time. Its weights lie in panels, of fewer outputs.
constexpr size_t kStrip = 64;
constexpr size_t kPanel = 16;

// Row-major, and not owned.
struct MatrixView {
  float* data = nullptr;
  size_t stride = 0;

  [[nodiscard]] float* operator[](size_t row) const { return data + row * stride; }
};

enum class Write : uint8_t {
  kStore,     // out = z
  kAdd,       // out += z
  kMultiply,  // out *= z
};

// What is done with a product y: z = activation(y) is written to the output.
struct Epilogue {
  Write write = Write::kStore;
  Activation activation = Activation::kNone;
};

//   sums  [rows, kStrip], aligned to 64 bytes; it is overwritten
//   out   [rows, width], where width <= kStrip
void ApplyEpilogue(Epilogue epilogue, float* sums, size_t rows, size_t width, MatrixView out);

}  // namespace decodelab
