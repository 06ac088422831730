// Matrix products in 16-bit integers, for `precision: int16`.
//
// The inputs of a row, and the weights of an output, are cut into runs. Each run is divided by a
// step of its own and rounded, so that each value fits 16 bits and the run's 2-norm stays below
// 2^15.5. By the Cauchy-Schwarz inequality, the product of two runs then fits 32 bits, and so does
// any part of it. It is exact in any order. Each output is the bias plus these products times their
// steps, in the order of the runs, so it does not depend on the number of rows or threads.
//
// There is no int8, since errors of a tenth of a nat or more would spoil work on probabilities.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/model/backends/cpu/kernels/epilogue.h"

namespace decodelab {

constexpr size_t kRun = 256;

// [inputs, outputs] weights and a bias, laid out in the order that the product reads them:
// [strip][run][panel][pair of inputs][output][2]. Their steps, [strip][run][output], and then the
// bias follow in float32. The outputs are padded with zeros to a whole strip, and the inputs to an
// even number.
class Int16Weights {
 public:
  // The storage that it needs, in floats.
  static size_t Floats(size_t inputs, size_t outputs);

  Int16Weights() = default;
  // `storage` is Floats(inputs, outputs) zeros, aligned to 64 bytes.
  Int16Weights(float* storage, size_t inputs, size_t outputs)
      : data_(storage), inputs_(inputs), outputs_(outputs) {}

  // Sets the weights of one run of inputs. `values` is [inputs of the run, outputs].
  void SetRun(size_t run, std::span<const float> values) const;
  // Sets the weights of n outputs from `first` on. `values` is [n, inputs].
  void SetOutputs(size_t first, std::span<const float> values) const;
  // The rounded weights of one output, into `values`, which is [inputs].
  void GetOutput(size_t output, std::span<float> values) const;

  [[nodiscard]] size_t inputs() const { return inputs_; }
  [[nodiscard]] size_t outputs() const { return outputs_; }
  [[nodiscard]] size_t strips() const { return CeilDiv(outputs_, kStrip); }
  [[nodiscard]] size_t runs() const { return CeilDiv(inputs_, kRun); }
  [[nodiscard]] size_t PairsIn(size_t run) const {
    return CeilDiv(std::min(kRun, inputs_ - run * kRun), 2);
  }
  // Where the weights of an output start in a run. Its pairs are 2 * kPanel numbers apart.
  [[nodiscard]] int16_t* At(size_t run, size_t output) const;
  [[nodiscard]] float* Step(size_t run, size_t output) const;
  [[nodiscard]] float* bias() const;

 private:
  void SetColumn(size_t run, size_t output, std::span<const float> values) const;

  float* data_ = nullptr;
  size_t inputs_ = 0;
  size_t outputs_ = 0;
};

// The rounded inputs of a product. It keeps its memory from one use to the next.
class Int16Rows {
 public:
  static size_t RowBytes(size_t inputs);

  // `in` is [rows, inputs]. A run with a NaN or an infinity gets NaN for its step.
  void Set(ThreadPool& thread_pool, size_t rows, size_t inputs, MatrixView in);

  [[nodiscard]] size_t rows() const { return rows_; }
  // [rows, kRun] and [rows].
  [[nodiscard]] const int16_t* Values(size_t run) const { return &values_[run * rows_ * kRun]; }
  [[nodiscard]] const float* Steps(size_t run) const { return &steps_[run * rows_]; }

 private:
  size_t rows_ = 0;
  std::vector<int16_t> values_;
  std::vector<float> steps_;
};

// Computes y = in * weights + bias, and writes it to `out`, [rows, outputs], as `epilogue` says.
void Multiply(ThreadPool& thread_pool, const Int16Rows& in, const Int16Weights& weights,
              Epilogue epilogue, MatrixView out);

// With AVX-512, the product uses VNNI if the processor has it. Tests forbid that, to run both ways.
void AllowVnniForTest(bool allowed);

}  // namespace decodelab
