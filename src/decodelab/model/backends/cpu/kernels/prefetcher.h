// Fetches the next block of the cache while attention works on the present one.
//
// A core has room for only a few dozen misses at once, and stalls on any more. So the requests are
// spread evenly over all the arithmetic, a few lines at a time.
#pragma once

#include <cstddef>
#include <span>

namespace decodelab {

// A piece has kLines cache lines. A loop should use a copy, which stays in registers.
template <size_t kLines>
class Prefetcher {
 public:
  Prefetcher() = default;
  // It will fetch `bytes` from each of `places`, from `offset` on. `bytes` is a multiple of a
  // piece.
  Prefetcher(std::span<const std::byte* const> places, size_t offset, size_t bytes)
      : place_(places.data()),
        end_(places.data() + places.size()),
        first_(offset),
        last_(offset + bytes - kPieceBytes),
        offset_(offset) {}

  [[gnu::always_inline]] void FetchPiece() {
    if (place_ == end_) return;
    for (size_t line = 0; line < kLines; ++line) {
      __builtin_prefetch(*place_ + offset_ + line * kLineBytes, 0, 2);
    }
    if (offset_ == last_) {
      ++place_;
      offset_ = first_;
    } else {
      offset_ += kPieceBytes;
    }
  }

  void FetchAll() {
    while (place_ != end_) FetchPiece();
  }

 private:
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kPieceBytes = kLines * kLineBytes;

  const std::byte* const* place_ = nullptr;
  const std::byte* const* end_ = nullptr;
  // The offsets of a place's first piece, of its last, and of the next to be fetched.
  size_t first_ = 0;
  size_t last_ = 0;
  size_t offset_ = 0;
};

}  // namespace decodelab
