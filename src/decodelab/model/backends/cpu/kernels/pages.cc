#include "decodelab/model/backends/cpu/kernels/pages.h"

#include <sys/mman.h>

#include <new>

#include "decodelab/base/arithmetic.h"

namespace decodelab {

Pages::Pages(size_t floats) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t bytes = floats * sizeof(float);
  const size_t mapped = bytes + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  mapping_.reset(start, [mapped](void* address) { munmap(address, mapped); });
  size_t room = mapped;
  data_ = static_cast<float*>(std::align(kHugePage, bytes, start, room));
  madvise(data_, bytes, MADV_HUGEPAGE);
}

float* BlockPool::Take() {
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) {
    constexpr size_t kSlabFloats = 8 << 20;
    const size_t blocks = CeilDiv(kSlabFloats, block_floats_);
    free_.reserve((slabs_.size() + 1) * blocks);  // Room for every block to be given back.
    float* slab = slabs_.emplace_back(blocks * block_floats_).data();
    // In reverse, so that blocks are taken in the order of their addresses.
    for (size_t i = blocks; i > 0; --i) free_.push_back(slab + (i - 1) * block_floats_);
  }
  float* block = free_.back();
  free_.pop_back();
  return block;
}

void BlockPool::Give(float* block) noexcept {
  const std::scoped_lock lock(mutex_);
  free_.push_back(block);
}

}  // namespace decodelab
