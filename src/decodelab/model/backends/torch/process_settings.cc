#include "decodelab/model/backends/torch/process_settings.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>

#include <atomic>
#include <exception>
#include <map>
#include <mutex>

namespace decodelab {
namespace {

struct {
  std::mutex mutex;
  int holders = 0;
  int original = 0;
} thread_setting;

struct {
  std::mutex mutex;
  int holders = 0;
  std::map<at::Float32Backend, at::Float32Precision> original;  // Of those that were changed.
} precision_setting;

at::Float32Precision PrecisionOfProducts(at::Float32Backend backend) {
  return at::globalContext().float32Precision(backend, at::Float32Op::MATMUL);
}

void SetPrecisionOfProducts(at::Float32Backend backend, at::Float32Precision precision) {
  at::globalContext().setFloat32Precision(backend, at::Float32Op::MATMUL, precision);
}

}  // namespace

TorchThreads::TorchThreads(int threads) {
  const std::scoped_lock lock(thread_setting.mutex);
  // LibTorch resets the number on a thread's first use, so that use must come before our setting.
  const int current = at::get_num_threads();
  at::set_num_threads(threads);
  if (thread_setting.holders++ == 0) thread_setting.original = current;
}

TorchThreads::~TorchThreads() {
  const std::scoped_lock lock(thread_setting.mutex);
  if (--thread_setting.holders == 0) at::set_num_threads(thread_setting.original);
}

// at::parallel_for would have to be compiled with the same OpenMP as the user's torch. A loop over
// a tensor's elements runs inside LibTorch, so this one goes over an element for each thread.
void OnTorchThreads(const std::function<void(ThreadPool&)>& work) {
  ThreadPool thread_pool(at::get_num_threads());
  std::atomic_flag has_leader;
  std::atomic<bool> is_done = false;
  std::exception_ptr error;
  const auto lead_or_help = [&](char** /*data*/, const int64_t* /*strides*/, int64_t /*inner*/,
                                int64_t /*outer*/) {
    if (has_leader.test_and_set()) {
      thread_pool.HelpUntil([&] { return is_done.load(); });
      return;
    }
    try {
      work(thread_pool);
    } catch (...) {
      error = std::current_exception();
    }
    is_done = true;
    thread_pool.Wake();
  };
  const at::Tensor elements = at::empty({thread_pool.threads()}, at::kByte);
  at::TensorIteratorConfig().add_const_input(elements).build().for_each(lead_or_help,
                                                                        /*grain_size=*/1);
  if (error) std::rethrow_exception(error);
}

WholeFloat32::WholeFloat32() {
  const std::scoped_lock lock(precision_setting.mutex);
  for (const at::Float32Backend backend : {at::Float32Backend::CUDA, at::Float32Backend::MKLDNN}) {
    const at::Float32Precision precision = PrecisionOfProducts(backend);
    if (precision == at::Float32Precision::TF32 || precision == at::Float32Precision::BF16) {
      precision_setting.original[backend] = precision;
      SetPrecisionOfProducts(backend, at::Float32Precision::IEEE);
    }
  }
  ++precision_setting.holders;
}

WholeFloat32::~WholeFloat32() {
  const std::scoped_lock lock(precision_setting.mutex);
  if (--precision_setting.holders > 0) return;
  for (const auto& [backend, precision] : precision_setting.original) {
    // If it came from a more general setting, it goes on following that.
    SetPrecisionOfProducts(backend, at::Float32Precision::NONE);
    if (PrecisionOfProducts(backend) != precision) SetPrecisionOfProducts(backend, precision);
  }
  precision_setting.original.clear();
}

}  // namespace decodelab
