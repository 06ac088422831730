// Large zeroed allocations, on huge pages where the system allows.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace decodelab {

// A page takes up memory only once it is touched.
class Pages {
 public:
  explicit Pages(size_t floats);
  [[nodiscard]] float* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  float* data_;
};

// Blocks of one size, shared by all workers so that what one frees another reuses.
class BlockPool {
 public:
  explicit BlockPool(size_t block_floats) : block_floats_(block_floats) {}

  // New blocks are zero; reused ones keep their contents.
  float* Take();
  // It allocates nothing, so that it is safe when memory has run out.
  void Give(float* block) noexcept;

 private:
  size_t block_floats_;
  std::mutex mutex_;
  std::vector<Pages> slabs_;
  std::vector<float*> free_;
};

}  // namespace decodelab
