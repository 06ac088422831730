#include "decodelab/model/backends/torch/process_settings.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <optional>

namespace decodelab {
namespace {

struct {
  std::mutex mutex;
  int holders = 0;
  int original = 0;
} thread_setting;

constexpr std::array kBackends{at::Float32Backend::CUDA, at::Float32Backend::MKLDNN};

at::Float32Precision PrecisionOfProducts(at::Float32Backend backend) {
  return at::globalContext().float32Precision(backend, at::Float32Op::MATMUL);
}

void SetPrecisionOfProducts(at::Float32Backend backend, at::Float32Precision precision) {
  at::globalContext().setFloat32Precision(backend, at::Float32Op::MATMUL, precision);
}

bool RoundsProducts(at::Float32Backend backend) {
  const at::Float32Precision precision = PrecisionOfProducts(backend);
  return precision == at::Float32Precision::TF32 || precision == at::Float32Precision::BF16;
}

// LibTorch has a setting for each backend, and an older one for all. Reading that one fails while
// they disagree, so they change together.
class SavedPrecision {
 public:
  static SavedPrecision ReplaceByHighest() {
    SavedPrecision saved;
    for (const at::Float32Backend backend : kBackends) {
      saved.by_backend_[backend] = PrecisionOfProducts(backend);
      SetPrecisionOfProducts(backend, at::Float32Precision::IEEE);
    }
    saved.for_all_ = at::globalContext().float32MatmulPrecision();
    at::globalContext().setFloat32MatmulPrecision("highest");
    return saved;
  }

  void Restore() const {
    if (for_all_ != at::Float32MatmulPrecision::HIGHEST) {
      const bool is_high = for_all_ == at::Float32MatmulPrecision::HIGH;
      at::globalContext().setFloat32MatmulPrecision(is_high ? "high" : "medium");
    }
    for (const auto& [backend, precision] : by_backend_) {
      // If it came from a more general setting, it goes on following that.
      SetPrecisionOfProducts(backend, at::Float32Precision::NONE);
      if (PrecisionOfProducts(backend) != precision) SetPrecisionOfProducts(backend, precision);
    }
  }

 private:
  std::map<at::Float32Backend, at::Float32Precision> by_backend_;
  at::Float32MatmulPrecision for_all_{};
};

struct {
  std::mutex mutex;
  int holders = 0;
  std::optional<SavedPrecision> original;  // If it had to be changed.
} precision_setting;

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
  if (std::ranges::any_of(kBackends, RoundsProducts)) {
    precision_setting.original = SavedPrecision::ReplaceByHighest();
  }
  ++precision_setting.holders;
}

WholeFloat32::~WholeFloat32() {
  const std::scoped_lock lock(precision_setting.mutex);
  if (--precision_setting.holders > 0 || !precision_setting.original) return;
  precision_setting.original->Restore();
  precision_setting.original.reset();
}

}  // namespace decodelab
