#include "decodelab/model/backends/torch/matrix.h"

#include <torch/custom_class.h>
#include <torch/library.h>

#include <algorithm>
#include <utility>

#include "decodelab/model/backends/cpu/kernels/pages.h"
#include "decodelab/model/backends/cpu/kernels/product.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"

namespace decodelab {
namespace {

// The input of a product, as float32 with the digits of `precision`.
at::Tensor Rounded(const at::Tensor& x, Precision precision) {
  return (precision == Precision::kBfloat16 ? x.to(at::kBFloat16) : x).to(at::kFloat);
}

// On LibTorch's operators.
class TensorMatrix : public Matrix {
 public:
  TensorMatrix(const at::Tensor& weights, Precision precision)
      : Matrix(weights.size(0)),
        weights_(weights),
        precision_(precision),
        multiplies_bfloat16_(precision == Precision::kBfloat16 &&
                             HasBfloat16Kernels(weights.device())) {}

  void Multiply(const at::Tensor& x, Write write, at::Tensor out) const override {
    if (!multiplies_bfloat16_) {
      MultiplyWidened(Rounded(x, precision_), write, out);
    } else if (write == Write::kAdd) {
      at::addmm_out(out, out, x.to(at::kBFloat16), weights_.t(), at::kFloat);
    } else {
      at::mm_out(out, x.to(at::kBFloat16), weights_.t(), at::kFloat);
    }
  }
  [[nodiscard]] at::Tensor LookUp(const at::Tensor& indices) const override {
    return weights_.index_select(0, indices).to(at::kFloat);
  }

 private:
  // Weights of 16 bits are widened a few outputs at a time, so no whole copy of them is ever held.
  void MultiplyWidened(const at::Tensor& x, Write write, const at::Tensor& out) const {
    constexpr int64_t kAlignment = 64;
    const int64_t widened = WidenedAtOnce(!x.is_cpu()) / weights_.size(1) / kAlignment * kAlignment;
    const int64_t at_once =
        weights_.scalar_type() == at::kFloat ? outputs() : std::max(kAlignment, widened);
    for (int64_t first = 0; first < outputs(); first += at_once) {
      const at::Tensor some = weights_.slice(0, first, first + at_once).to(at::kFloat);
      out.slice(1, first, first + at_once).addmm_(x, some.t(), write == Write::kAdd ? 1 : 0);
    }
  }

  at::Tensor weights_;
  Precision precision_;
  bool multiplies_bfloat16_;
};

// On the tuned backend's product, which widens weights in its registers. With a few rows it is
// several times as quick as LibTorch's on a CPU.
class PackedMatrix : public Matrix {
 public:
  PackedMatrix(Pages storage, const PackedWeights& weights, Precision precision)
      : Matrix(static_cast<int64_t>(weights.outputs())),
        storage_(std::move(storage)),
        weights_(weights),
        precision_(precision) {}

  void Multiply(const at::Tensor& x, Write write, at::Tensor out) const override {
    TORCH_CHECK(std::cmp_equal(x.size(1), weights_.inputs()), "the input has the wrong width");
    const at::Tensor in = Rounded(x, precision_).contiguous();
    OnTorchThreads([&](ThreadPool& thread_pool) {
      decodelab::Multiply(thread_pool, in.size(0), {in.data_ptr<float>(), weights_.inputs()},
                          weights_, {write}, {out.data_ptr<float>(), weights_.outputs()});
    });
  }
  [[nodiscard]] at::Tensor LookUp(const at::Tensor& indices) const override {
    const size_t inputs = weights_.inputs();
    at::Tensor rows = at::empty({indices.size(0), static_cast<int64_t>(inputs)}, at::kFloat);
    for (int64_t r = 0; r < rows.size(0); ++r) {
      weights_.GetOutput(indices.const_data_ptr<int64_t>()[r],
                         {rows.data_ptr<float>() + r * inputs, inputs});
    }
    return rows;
  }

 private:
  Pages storage_;
  PackedWeights weights_;
  Precision precision_;
};

// For Python. `weights` is [outputs, inputs], and keeps its type.
c10::intrusive_ptr<Matrix> PackTensor(const at::Tensor& weights) {
  const at::ScalarType scalar = weights.scalar_type();
  TORCH_CHECK(weights.is_cpu() && weights.dim() == 2 && weights.numel() > 0 &&
                  (scalar == at::kFloat || scalar == at::kHalf || scalar == at::kBFloat16),
              "the weights must be a matrix of float32, float16 or bfloat16, on the CPU");
  const NumberType type = NumberTypeOf(scalar);
  const Pages storage(PackedWeights::Floats(type, weights.size(1), weights.size(0)));
  const PackedWeights packed(storage.data(), type, weights.size(1), weights.size(0));
  const at::Tensor rows = weights.contiguous();
  packed.SetOutputs(0, {static_cast<const std::byte*>(rows.const_data_ptr()), rows.nbytes()});
  return c10::make_intrusive<PackedMatrix>(storage, packed, Precision::kFloat32);
}

// For Python. `x` is [..., inputs].
at::Tensor PackedLinear(const at::Tensor& x, const c10::intrusive_ptr<Matrix>& matrix) {
  TORCH_CHECK(x.is_cpu() && x.dim() >= 2, "the input must have rows, and be on the CPU");
  std::vector<int64_t> sizes = x.sizes().vec();
  sizes.back() = matrix->outputs();
  at::Tensor out = at::empty(sizes, at::kFloat);
  if (out.numel() > 0) matrix->Multiply(x.flatten(0, -2), Write::kStore, out.flatten(0, -2));
  return out;
}

}  // namespace

c10::intrusive_ptr<Matrix> MatrixOfTensor(const at::Tensor& weights, Precision precision) {
  return c10::make_intrusive<TensorMatrix>(weights, precision);
}

at::Tensor WeightReader::Floats(const std::vector<float>& values) const {
  return at::tensor(values, at::kFloat).to(device);
}

void WeightReader::ReadRows(
    const MatrixStack& stack,
    const std::function<void(int64_t, int64_t, const at::Tensor&)>& take) const {
  if (device.is_meta()) return;
  const auto rows = static_cast<int64_t>(stack[0].rows());
  const auto columns = static_cast<int64_t>(stack[0].columns());
  const at::ScalarType held_type = ScalarTypeOf(HeldType(stack, precision));
  const auto rows_at_once = static_cast<int64_t>(CeilDiv(kLoadedAtOnce, columns));
  const auto parts = static_cast<int64_t>(CeilDiv(rows, rows_at_once));
  const auto read_part = [&](size_t i) {
    const c10::DeviceGuard on_device(device);
    const auto matrix = static_cast<int64_t>(i) / parts;
    const int64_t first = static_cast<int64_t>(i) % parts * rows_at_once;
    const int64_t count = std::min(rows_at_once, rows - first);
    const at::Tensor part = at::empty({count, columns}, ScalarTypeOf(stack[matrix].type()));
    stack[matrix].ReadStored(first, {static_cast<std::byte*>(part.data_ptr()), part.nbytes()});
    take(matrix, first, part.to(device).to(held_type));
  };
  OnTorchThreads(
      [&](ThreadPool& thread_pool) { thread_pool.For(stack.size() * parts, read_part); });
}

// GPT-2's are a transposed view of the file's layout: the layout decides the order of a product's
// sums, and so the bits that the first release's export gave.
at::Tensor WeightReader::Stacked(const MatrixStack& stack) const {
  const auto options = at::dtype(ScalarTypeOf(HeldType(stack, precision))).device(device);
  const at::Tensor stacked = at::empty({std::ssize(stack), static_cast<int64_t>(stack[0].rows()),
                                        static_cast<int64_t>(stack[0].columns())},
                                       options);
  ReadRows(stack, [&](int64_t matrix, int64_t first, const at::Tensor& rows) {
    stacked[matrix].narrow(0, first, rows.size(0)).copy_(rows);
  });
  return stack[0].transposed ? stacked.transpose(1, 2) : stacked;
}

std::vector<c10::intrusive_ptr<Matrix>> WeightReader::Matrices(const MatrixStack& stack) const {
  std::vector<c10::intrusive_ptr<Matrix>> matrices;
  if (HasGpuKernels(device)) {
    for (const at::Tensor& weights : Stacked(stack).unbind()) {
      matrices.push_back(MatrixOfTensor(weights, precision));
    }
    return matrices;
  }

  const NumberType type = HeldType(stack, precision);
  const size_t floats = PackedWeights::Floats(type, stack[0].inputs, stack[0].outputs());
  const Pages storage(stack.size() * floats);
  std::vector<PackedWeights> packed;
  for (size_t i = 0; i < stack.size(); ++i) {
    packed.emplace_back(storage.data() + i * floats, type, stack[0].inputs, stack[0].outputs());
    matrices.emplace_back(c10::make_intrusive<PackedMatrix>(storage, packed.back(), precision));
  }
  ReadRows(stack, [&](int64_t matrix, int64_t first, const at::Tensor& rows) {
    const std::span bytes(static_cast<const std::byte*>(rows.const_data_ptr()), rows.nbytes());
    if (stack[0].transposed) {
      packed[matrix].SetInputs(first, bytes);
    } else {
      packed[matrix].SetOutputs(first, bytes);
    }
  });
  return matrices;
}

TORCH_LIBRARY_FRAGMENT(decodelab, library) {
  using Self = const c10::intrusive_ptr<Matrix>&;
  library.class_<Matrix>("Matrix")
      .def("look_up", [](Self self, const at::Tensor& indices) { return self->LookUp(indices); })
      .def("product",
           [](Self self, const at::Tensor& x) {
             at::Tensor out = x.new_empty({x.size(0), self->outputs()}, at::kFloat);
             self->Multiply(x, Write::kStore, out);
             return out;
           })
      .def("store_product", [](Self self, const at::Tensor& x,
                               const at::Tensor& out) { self->Multiply(x, Write::kStore, out); })
      .def("add_product", [](Self self, const at::Tensor& x, const at::Tensor& out) {
        self->Multiply(x, Write::kAdd, out);
      });
  library.def("pack(Tensor weights) -> __torch__.torch.classes.decodelab.Matrix", PackTensor);
  library.def("packed_linear(Tensor x, __torch__.torch.classes.decodelab.Matrix weights) -> Tensor",
              PackedLinear);
}

}  // namespace decodelab
