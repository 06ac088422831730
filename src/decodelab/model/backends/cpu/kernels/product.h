// Matrix products against weights that are packed once.
//
// Each output is summed in one order, whatever the number of rows or threads: the bias, then one
// chain of fused multiply-adds for each block of kDepth inputs. That is what makes results repeat
// bit for bit. Weights of 16 bits are widened as they are used, so they give the same bits as their
// float32 copies would, from half the memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/model/backends/cpu/kernels/epilogue.h"
#include "decodelab/model/backends/cpu/kernels/number_type.h"

namespace decodelab {

// [inputs, outputs] weights and a bias, laid out in the order that the product reads them:
// [strip of kStrip outputs][block of kDepth inputs][panel of kPanel outputs][input][output].
// The bias, in float32, follows the last strip. The outputs are padded with zeros to a whole strip,
// and the inputs to an even number.
//
// A panel of bfloat16 is [pair of inputs][output][2] instead. One shift of 32-bit lanes then widens
// the first input's weights, and one mask the second's.
class PackedWeights {
 public:
  static constexpr size_t kDepth = 384;

  static constexpr size_t PaddedInputs(size_t inputs) { return inputs + inputs % 2; }
  // The storage that it needs, in floats.
  static size_t Floats(NumberType type, size_t inputs, size_t outputs);

  PackedWeights() = default;
  // `storage` is Floats(type, inputs, outputs) zeros, aligned to 64 bytes.
  PackedWeights(float* storage, NumberType type, size_t inputs, size_t outputs)
      : data_(storage), type_(type), inputs_(inputs), outputs_(outputs) {}

  // Sets the weights of n inputs from `first` on. `values` is [n, outputs] of type().
  void SetInputs(size_t first, std::span<const std::byte> values) const;
  // Sets the weights of n outputs from `first` on. `values` is [n, inputs] of type().
  void SetOutputs(size_t first, std::span<const std::byte> values) const;
  // Widens the weights of one output into `values`, which is [inputs].
  void GetOutput(size_t output, std::span<float> values) const;

  [[nodiscard]] std::byte* At(size_t input, size_t output) const;
  [[nodiscard]] float* bias() const;
  [[nodiscard]] NumberType type() const { return type_; }
  [[nodiscard]] size_t inputs() const { return inputs_; }
  [[nodiscard]] size_t outputs() const { return outputs_; }
  [[nodiscard]] size_t strips() const { return CeilDiv(outputs_, kStrip); }

 private:
  float* data_ = nullptr;
  NumberType type_ = NumberType::kFloat32;
  size_t inputs_ = 0;
  size_t outputs_ = 0;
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
