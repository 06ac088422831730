// The final hidden vectors of the latest rows, on the device. Nearly every row's logits are wanted
// once and soon, so keeping a vector for each position would only take room from the cache.
#pragma once

#include <ATen/ATen.h>

#include <algorithm>
#include <vector>

#include "decodelab/model/backends/torch/device.h"

namespace decodelab {

// A ring. The vectors are numbered in the order in which they were added.
class RecentVectors {
 public:
  RecentVectors(int64_t width, at::Device device)
      : ring_(at::empty({0, width}, at::dtype(at::kFloat).device(device))) {}

  // If the ring has to grow for that, it forgets all that it has.
  void Reserve(int64_t capacity) {
    if (capacity <= ring_.size(0)) return;
    ring_ = ring_.new_empty({capacity, ring_.size(1)});
    oldest_ = next_;
  }

  // Returns the number of the first. There are no more than the capacity.
  int64_t Add(const at::Tensor& vectors) {
    const int64_t first = next_;
    const int64_t count = vectors.size(0);
    const int64_t start = first % ring_.size(0);
    const int64_t before_end = std::min(count, ring_.size(0) - start);
    next_ += count;
    ring_.narrow(0, start, before_end).copy_(vectors.narrow(0, 0, before_end));
    if (before_end < count) {
      ring_.narrow(0, 0, count - before_end).copy_(vectors.slice(0, before_end));
    }
    return first;
  }

  // Whether that vector will still be here after `more` have been added.
  [[nodiscard]] bool Keeps(int64_t number, int64_t more) const {
    return number >= std::max(oldest_, next_ + more - ring_.size(0));
  }

  [[nodiscard]] at::Tensor Get(std::vector<int64_t> numbers) const {
    for (int64_t& number : numbers) number %= ring_.size(0);
    return ring_.index_select(0, Upload(numbers, ring_.device()));
  }

 private:
  at::Tensor ring_;  // [capacity, width]
  int64_t oldest_ = 0;
  int64_t next_ = 0;
};

}  // namespace decodelab
