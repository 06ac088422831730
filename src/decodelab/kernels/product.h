// Matrix products against weights that are packed once.
//
// Each output is summed in one order, whatever the number of rows or threads: the bias, then one
// chain of fused multiply-adds for each block of kDepth inputs. That is what makes results repeat
// bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decodelab/base/arithmetic.h"
#include "decodelab/system/thread_pool.h"

namespace decodelab {

// Row-major, and not owned.
struct MatrixView {
  float* data = nullptr;
  size_t stride = 0;

  [[nodiscard]] float* operator[](size_t row) const { return data + row * stride; }
};

// [inputs, outputs] weights and a bias, laid out in the order that the product reads them:
// [strip of kStrip outputs][block of kDepth inputs][panel of kPanel outputs][input][output].
// The bias follows the last strip. The outputs are padded with zeros to a whole strip.
class PackedWeights {
 public:
  static constexpr size_t kPanel = 16;
  static constexpr size_t kStrip = 64;
  static constexpr size_t kDepth = 384;

  static size_t Floats(size_t inputs, size_t outputs) {
    return CeilDiv(outputs, kStrip) * kStrip * (inputs + 1);
  }
  PackedWeights() = default;
  // `storage` is Floats(inputs, outputs) zeros, aligned to 64 bytes.
  PackedWeights(float* storage, size_t inputs, size_t outputs)
      : data_(storage), inputs_(inputs), outputs_(outputs) {}

  // Sets the weights of n inputs from `first` on. `values` is [n, outputs].
  void SetInputs(size_t first, std::span<const float> values) const;
  // Sets the weights of n outputs from `first` on. `values` is [n, inputs].
  void SetOutputs(size_t first, std::span<const float> values) const;
  // Copies the weights of one output to `values`, which is [inputs].
  void GetOutput(size_t output, std::span<float> values) const;

  [[nodiscard]] float* At(size_t input, size_t output) const;
  [[nodiscard]] float* bias() const { return data_ + strips() * kStrip * inputs_; }
  [[nodiscard]] size_t inputs() const { return inputs_; }
  [[nodiscard]] size_t outputs() const { return outputs_; }
  [[nodiscard]] size_t strips() const { return CeilDiv(outputs_, kStrip); }

 private:
  float* data_ = nullptr;
  size_t inputs_ = 0;
  size_t outputs_ = 0;
};

enum class Epilogue : uint8_t {
  kStore,  // out = y
  kAdd,    // out += y
  kGelu,   // out = gelu(y)
};

// Computes y = in * weights + bias, and writes it to `out` as `epilogue` says.
//   in       [rows, inputs]
//   weights  [inputs, outputs]
//   out      [rows, outputs]
void Multiply(ThreadPool& thread_pool, size_t rows, MatrixView in, const PackedWeights& weights,
              Epilogue epilogue, MatrixView out);

// Does only independent fused multiply-adds, and returns the operations done: the measure of a
// core's peak that products are compared with.
double FmaLoop(size_t iterations);

}  // namespace decodelab
