// Fetches the next block of the cache while attention works on the present one.
//
// A core has room for only a few dozen misses at once, and stalls on any more. So the requests are
// spread evenly over all the arithmetic, a few lines at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace decodelab {

// A piece has kLines cache lines. A loop should use a copy, which stays in registers.
template <size_t kLines>
class Prefetcher {
 public:
  Prefetcher() = default;
  // It will fetch `bytes` from each of `places`, from `offset` on. `pieces` holds its list.
  Prefetcher(std::span<const std::byte* const> places, size_t offset, size_t bytes,
             std::vector<const std::byte*>& pieces) {
    const size_t per_place = bytes / kPieceBytes;
    if (pieces.size() < places.size() * per_place) pieces.resize(places.size() * per_place);
    const std::byte** piece = pieces.data();
    for (size_t i = 0; i < places.size(); ++i) {
      // The two halves take turns, since memory serves two streams a little faster than one.
      const std::byte* place = places[i / 2 + i % 2 * ((places.size() + 1) / 2)] + offset;
      for (size_t j = 0; j < per_place; ++j) *piece++ = place + j * kPieceBytes;
    }
    next_ = pieces.data();
    end_ = piece;
  }

  [[gnu::always_inline]] void FetchPiece() {
    if (next_ == end_) return;
    const std::byte* piece = *next_++;
    for (size_t line = 0; line < kLines; ++line)
      __builtin_prefetch(piece + line * kLineBytes, 0, 2);
  }

 private:
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kPieceBytes = kLines * kLineBytes;

  const std::byte* const* next_ = nullptr;
  const std::byte* const* end_ = nullptr;
};

}  // namespace decodelab
