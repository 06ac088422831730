// What differs between the CPU and a GPU. It uses no CUDA header, so one build serves both.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <memory>
#include <span>
#include <string>

#include "decodelab/model/model.h"

namespace decodelab {

// Refuses a GPU that is not there. The limit is most of its free memory.
GpuInfo DescribeGpu(const std::string& device);

// Whether it has a product of bfloat16 with float32 results, as GPUs do from the A100 on.
bool MultipliesBfloat16(at::Device device);

// Copies the numbers to `device`. It does not wait for the work that is queued there.
at::Tensor Upload(std::span<const int64_t> values, at::Device device);

// Host memory that a copy from `device` fills quickest.
std::shared_ptr<float[]> NewDownloadBuffer(size_t floats, at::Device device);

// A copy from a GPU to the host. It waits only for the work that was queued before it was
// constructed, and runs beside any later work.
class Download {
 public:
  explicit Download(at::Tensor source);
  void Into(const at::Tensor& host) const;

 private:
  at::Tensor source_;
  c10::Event ready_;
};

// While it exists, LibTorch runs this thread's operators on `threads` threads. The last one to be
// destroyed restores the process's own setting, since Python's torch shares that.
class TorchThreads {
 public:
  explicit TorchThreads(int threads);
  TorchThreads(const TorchThreads&) = delete;
  TorchThreads& operator=(const TorchThreads&) = delete;
  ~TorchThreads();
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
