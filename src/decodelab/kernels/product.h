// Matrix products against weights that are packed once.
//
// Each output is summed in one order, whatever the number of rows or threads: the bias, then one
// chain of fused multiply-adds for each run of kDepth inputs. That is what makes results repeat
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
// [strip of 64 outputs][run of kDepth inputs][panel of 16 outputs][input][16].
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

  // values[inputs from `first`][all outputs].
  void SetInputs(size_t first, std::span<const float> values) const;
  // values[outputs from `first`][all inputs].
  void SetOutputs(size_t first, std::span<const float> values) const;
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

// What becomes of y = in * weights + bias.
enum class Epilogue : uint8_t { kStore, kAdd, kGelu };

void Multiply(ThreadPool& thread_pool, size_t rows, MatrixView in, const PackedWeights& weights,
              Epilogue epilogue, MatrixView out);

// Does only independent fused multiply-adds, and returns the operations done: the measure of a
// core's peak that products are compared with.
double FmaLoop(size_t iterations);

}  // namespace decodelab
