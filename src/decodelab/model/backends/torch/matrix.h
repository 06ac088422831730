// A weight matrix of the portable backend, with the product that is quickest on its device.
// TorchScript knows it as torch.classes.decodelab.Matrix.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <vector>

#include "decodelab/model/backends/cpu/kernels/epilogue.h"
#include "decodelab/model/backends/portable_layout.h"

namespace decodelab {

// Its results are float32, also in bfloat16: rounded logits near 100 would be half a nat apart.
class Matrix : public torch::CustomClassHolder {
 public:
  // Multiplies x, which is [rows, inputs], and stores or adds that in `out`, [rows, outputs].
  virtual void Multiply(const at::Tensor& x, Write write, at::Tensor out) const = 0;
  // The weights of some outputs, [indices, inputs], as an embedding is read.
  [[nodiscard]] virtual at::Tensor LookUp(const at::Tensor& indices) const = 0;

  [[nodiscard]] int64_t outputs() const { return outputs_; }

 protected:
  explicit Matrix(int64_t outputs) : outputs_(outputs) {}

 private:
  int64_t outputs_;
};

// `weights` is [outputs, inputs]. It multiplies by LibTorch's operators.
c10::intrusive_ptr<Matrix> MatrixOfTensor(const at::Tensor& weights, Precision precision);

// Reads weights, without their biases, into their HeldType on one device.
struct WeightReader {
  Precision precision;
  at::Device device;

  [[nodiscard]] at::Tensor Floats(const std::vector<float>& values) const;
  // [matrices, outputs, inputs]
  [[nodiscard]] at::Tensor Stacked(const MatrixStack& stack) const;
  [[nodiscard]] std::vector<c10::intrusive_ptr<Matrix>> Matrices(const MatrixStack& stack) const;

 private:
  // Calls take(matrix, first row, rows) for all of the stack, with rows as the file has them.
  void ReadRows(const MatrixStack& stack,
                const std::function<void(int64_t, int64_t, const at::Tensor&)>& take) const;
};

}  // namespace decodelab
