// What differs between the CPU and a GPU. It uses no CUDA header, so one build serves both.
//
// LibTorch's meta device has shapes and no numbers. It stands for a GPU whose operators are
// counted.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/model/backends/cpu/kernels/number_type.h"
#include "decodelab/model/model.h"

namespace decodelab {

at::ScalarType ScalarTypeOf(NumberType type);
NumberType NumberTypeOf(at::ScalarType type);

// Refuses a GPU that is not there. The limit is most of its free memory.
GpuInfo DescribeGpu(const std::string& device);

// Whether LibTorch has attention over runs of unequal length there. It has none for the CPU, which
// therefore uses our own kernels. A test can register stand-ins, and the CPU then runs a GPU's
// code.
bool HasGpuKernels(at::Device device);
// Whether those include FlashAttention and products of bfloat16, as they do from the A100 on.
bool HasBfloat16Kernels(at::Device device);

// Copies the numbers to `device`. It does not wait for the work that is queued there.
template <class Number>
at::Tensor Upload(const std::vector<Number>& values, at::Device device) {
  const auto options = at::dtype<Number>().pinned_memory(device.is_cuda());
  const at::Tensor staged = at::empty({std::ssize(values)}, options);
  std::copy(values.begin(), values.end(), staged.data_ptr<Number>());
  return staged.to(device, staged.scalar_type(), /*non_blocking=*/true);
}

// Host memory that a copy from `device` fills quickest.
std::shared_ptr<float[]> NewDownloadBuffer(size_t floats, at::Device device);

// A copy from a GPU to the host. It starts when the work that was queued before it is done, and
// runs beside any later work.
class Download {
 public:
  Download(at::Tensor source, const at::Tensor& host);
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download();

  // Any number of threads may call it.
  void Wait();

 private:
  at::Tensor source_;  // These two are empty once it has arrived.
  std::optional<c10::Event> arrived_;
  std::mutex mutex_;
};

// LibTorch keeps the GPU memory that it has freed, though a larger tensor cannot use it.
class IdleMemory {
 public:
  explicit IdleMemory(at::Device device) : device_(device) {}

  // Gives it back if it is more than `most_bytes`. That waits for the GPU, and is seldom needed.
  void KeepBelow(int64_t most_bytes);

 private:
  at::Device device_;
  int64_t stuck_bytes_ = 0;  // What could not be given back last time.
};

// One line from a LibTorch error, without its stack traces.
std::string Reason(const std::exception& error);
// If LibTorch ran out of memory, throws an error that says so.
void ThrowIfOutOfMemory(const std::exception& error);

// Within a catch: throws the error again, and if it is LibTorch's, in readable words.
[[noreturn]] void RethrowReadably(const std::exception& error);

template <class F>
auto CallingTorch(F work) {
  try {
    return work();
  } catch (const std::exception& error) {
    RethrowReadably(error);
  }
}

}  // namespace decodelab
