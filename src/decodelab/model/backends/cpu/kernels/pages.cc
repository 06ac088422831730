#include "decodelab/model/backends/cpu/kernels/pages.h"

#include <sys/mman.h>

#include <new>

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

}  // namespace decodelab
