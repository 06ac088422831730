// LibTorch's settings for the whole process. Python's torch shares them, so each is put back.
#pragma once

#include <functional>

#include "decodelab/base/system/thread_pool.h"

namespace decodelab {

// While it exists, LibTorch runs this thread's operators on `threads` threads. The last one to be
// destroyed restores the process's own setting.
class TorchThreads {
 public:
  explicit TorchThreads(int threads);
  TorchThreads(const TorchThreads&) = delete;
  TorchThreads& operator=(const TorchThreads&) = delete;
  ~TorchThreads();
};

// Calls `work` with a pool of those same threads. They spin between operators, so other threads
// would compete with them.
void OnTorchThreads(const std::function<void(ThreadPool&)>& work);

// While any exists, products of float32 are not rounded to TF32 or bfloat16, whatever a Python
// program around us has chosen. LibTorch's own guard does not reach cuBLASLt.
class WholeFloat32 {
 public:
  WholeFloat32();
  WholeFloat32(const WholeFloat32&) = delete;
  WholeFloat32& operator=(const WholeFloat32&) = delete;
  ~WholeFloat32();
};

}  // namespace decodelab
