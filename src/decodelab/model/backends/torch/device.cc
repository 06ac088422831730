#include "decodelab/model/backends/torch/device.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// Calls a function of CUDA's driver, for what LibTorch gives only through CUDA's headers.
template <class... Arguments>
void CallDriver(const char* name, Arguments... arguments) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = kDriver != nullptr ? dlsym(kDriver, name) : nullptr;
  if (function == nullptr || reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) {
    Refuse("{} failed; only NVIDIA's GPUs are supported, with their driver", name);
  }
}

c10::DeviceIndex IndexOf(at::Device gpu) { return std::max<c10::DeviceIndex>(0, gpu.index()); }

int DriverHandle(at::Device gpu) {
  int handle = 0;
  CallDriver("cuDeviceGet", &handle, int{IndexOf(gpu)});
  return handle;
}

std::string GpuName(at::Device gpu) {
  std::array<char, 256> name{};
  CallDriver("cuDeviceGetName", name.data(), static_cast<int>(name.size()), DriverHandle(gpu));
  return name.data();
}

bool Mentions(const std::exception& error, std::string_view words) {
  return std::string_view(error.what()).find(words) != std::string_view::npos;
}

int64_t IdleBytes(at::Device gpu) {
  const auto held = at::accelerator::getDeviceStats(IndexOf(gpu));
  return held.reserved_bytes[0].current - held.allocated_bytes[0].current;
}

}  // namespace

at::ScalarType ScalarTypeOf(NumberType type) {
  if (type == NumberType::kFloat16) return at::kHalf;
  return type == NumberType::kBfloat16 ? at::kBFloat16 : at::kFloat;
}

NumberType NumberTypeOf(at::ScalarType type) {
  if (type == at::kHalf) return NumberType::kFloat16;
  return type == at::kBFloat16 ? NumberType::kBfloat16 : NumberType::kFloat32;
}

GpuInfo DescribeGpu(const std::string& device) {
  if (!at::detail::getCUDAHooks().isBuilt()) {
    Refuse(
        "--device {}: this LibTorch was built without CUDA; use pip's decodelab beside a torch "
        "that has it, or set a checkout up with DECODELAB_CUDA=1; or else use --device cpu",
        device);
  }
  if (!at::hasCUDA()) {
    Refuse(
        "--device {}: CUDA finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
        "--device cpu",
        device);
  }
  const size_t count = at::getNumGPUs();
  const auto index = IndexOf(at::Device(device));
  if (std::cmp_greater_equal(index, count)) {
    Refuse("--device {}: there are {} CUDA GPUs, numbered from 0", device, count);
  }
  at::globalContext().lazyInitDevice(at::kCUDA);
  // LibTorch keeps the memory that it has freed and will reuse it, so that counts as free.
  const int64_t kept = IdleBytes(at::Device(device));
  const auto free = static_cast<int64_t>(at::accelerator::getMemoryInfo(index).first);
  // The rest is for the allocator's gaps, and for the code and workspaces of CUDA's libraries.
  return {GpuName(at::Device(device)), (free + kept) / 10 * 9};
}

bool HasGpuKernels(at::Device device) {
  if (!device.is_cpu()) return true;
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow("aten::_efficient_attention_forward", "")
      .hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

bool HasBfloat16Kernels(at::Device device) {
  if (!device.is_cuda()) return HasGpuKernels(device);
  constexpr int kMajorComputeCapability = 75;
  int major = 0;
  CallDriver("cuDeviceGetAttribute", &major, kMajorComputeCapability, DriverHandle(device));
  return major >= 8;
}

std::shared_ptr<float[]> NewDownloadBuffer(size_t floats, at::Device device) {
  const c10::DeviceGuard on_device(device);
  const auto options = at::TensorOptions(at::kFloat).pinned_memory(device.is_cuda());
  const auto buffer =
      std::make_shared<at::Tensor>(at::empty({static_cast<int64_t>(floats)}, options));
  return {buffer, buffer->data_ptr<float>()};
}

Download::Download(at::Tensor source, const at::Tensor& host) {
  if (source.is_meta()) return;
  const c10::impl::VirtualGuardImpl cuda(at::kCUDA);
  c10::Event computed(at::kCUDA);
  computed.record(cuda.getStream(source.device()));

  const c10::Stream stream = cuda.getStreamFromGlobalPool(source.device());
  const c10::StreamGuard guard(stream);
  computed.block(stream);
  host.copy_(source, /*non_blocking=*/true);
  arrived_.emplace(at::kCUDA).record(stream);
  source_ = std::move(source);
}

// Neither side's memory may be reused while the copy runs.
Download::~Download() {
  try {
    Wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the run is failing already.
  }
}

void Download::Wait() {
  const std::scoped_lock lock(mutex_);
  if (!arrived_) return;
  const c10::DeviceGuard on_device(source_.device());
  arrived_->synchronize();
  arrived_.reset();
  source_.reset();
}

void IdleMemory::KeepBelow(int64_t most_bytes) {
  if (!device_.is_cuda()) return;
  const int64_t idle_bytes = IdleBytes(device_);
  stuck_bytes_ = std::min(stuck_bytes_, idle_bytes);
  if (idle_bytes - stuck_bytes_ <= most_bytes) return;
  at::accelerator::emptyCache();
  stuck_bytes_ = IdleBytes(device_);
}

std::string Reason(const std::exception& error) {
  const auto* native = dynamic_cast<const c10::Error*>(&error);
  const std::string_view text =
      Trim(native != nullptr ? native->what_without_backtrace() : error.what());
  // The interpreter ends its traceback with the cause; the compiler begins with it.
  if (Mentions(error, "Traceback of TorchScript")) {
    return std::string(text.substr(text.rfind('\n') + 1));
  }
  return std::string(text.substr(0, text.find('\n')));
}

// The interpreter keeps only the text of an error, and not its type.
void ThrowIfOutOfMemory(const std::exception& error) {
  if (Mentions(error, "DefaultCPUAllocator")) throw std::bad_alloc();
  if (Mentions(error, "CUDA out of memory") || Mentions(error, "CUDA error: out of memory") ||
      Mentions(error, "CUBLAS_STATUS_ALLOC_FAILED")) {
    throw UserError(
        "the GPU has run out of memory; lower --device-memory to what other programs leave free, "
        "or use a smaller model");
  }
}

void RethrowReadably(const std::exception& error) {
  ThrowIfOutOfMemory(error);
  if (dynamic_cast<const c10::Error*>(&error) != nullptr || Mentions(error, "TorchScript")) {
    throw std::runtime_error("LibTorch failed: " + Reason(error));
  }
  throw;
}

}  // namespace decodelab
