// torch.ops.decodelab.linear, which computes what torch.nn.functional.linear does. For float32 on a
// CPU it uses our own kernel, which is several times as quick with a few rows.
#include <ATen/ATen.h>
#include <torch/library.h>

#include "decodelab/model/backends/cpu/kernels/plain_product.h"
#include "decodelab/model/backends/torch/process_settings.h"

namespace decodelab {
namespace {

bool IsPlainFloat32(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat && tensor.layout() == at::kStrided &&
         !tensor.key_set().has(c10::DispatchKey::Python) && tensor.numel() > 0;
}

bool FitsOurKernel(const at::Tensor& x, const at::Tensor& weights,
                   const std::optional<at::Tensor>& bias) {
  if (!IsPlainFloat32(x) || !IsPlainFloat32(weights) || x.dim() == 0) return false;
  if (weights.dim() != 2 || !weights.is_contiguous() || x.size(-1) != weights.size(1)) return false;
  return !bias || (IsPlainFloat32(*bias) && bias->is_contiguous() &&
                   bias->sizes().equals({weights.size(0)}));
}

at::Tensor Linear(const at::Tensor& x, const at::Tensor& weights,
                  const std::optional<at::Tensor>& bias) {
  if (!FitsOurKernel(x, weights, bias)) return at::linear(x, weights, bias);
  const at::Tensor in = x.contiguous();
  std::vector<int64_t> sizes = x.sizes().vec();
  sizes.back() = weights.size(0);
  at::Tensor out = at::empty(sizes, at::kFloat);
  const PlainProduct product{.rows = static_cast<size_t>(in.numel() / weights.size(1)),
                             .inputs = static_cast<size_t>(weights.size(1)),
                             .outputs = static_cast<size_t>(weights.size(0)),
                             .in = in.const_data_ptr<float>(),
                             .weights = weights.const_data_ptr<float>(),
                             .bias = bias ? bias->const_data_ptr<float>() : nullptr,
                             .out = out.data_ptr<float>()};
  OnTorchThreads([&](ThreadPool& thread_pool) { MultiplyPlain(thread_pool, product); });
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(decodelab, library) {
  library.def("linear(Tensor x, Tensor weights, Tensor? bias) -> Tensor", Linear);
}

}  // namespace decodelab
