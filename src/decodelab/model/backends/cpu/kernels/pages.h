// Large zeroed allocations, on huge pages where the system allows.
#pragma once

#include <cstddef>
#include <memory>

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

}  // namespace decodelab
