// The two products of attention on one block, for a file that Highway compiles once for each
// target.
#if defined(DECODELAB_KERNELS_ATTENTION_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DECODELAB_KERNELS_ATTENTION_PRODUCTS_INL_H_
#undef DECODELAB_KERNELS_ATTENTION_PRODUCTS_INL_H_
#else
#define DECODELAB_KERNELS_ATTENTION_PRODUCTS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>

#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/cpu/kernels/prefetcher.h"
#include "decodelab/model/backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE::attention {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kD;
constexpr size_t kLanes = hn::MaxLanes(kD);
using V = hn::Vec<decltype(kD)>;

// Both products make this many columns at a time: the scores of a block, or a slice of a head. What
// is left of a head goes kHeadPadding at a time.
constexpr size_t kColumns = kBlockPositions;
constexpr size_t kMostTileRows = 6;
constexpr size_t kSumRegisters = HWY_ARCH_X86 && kLanes < 16 ? 12 : 24;

// The loops over a block then have about as many turns as the block has pieces.
template <class Number>
using PrefetcherOf = Prefetcher<sizeof(Number) / 2>;

template <class Number>
HWY_INLINE V LoadAsFloats(const std::byte* numbers, size_t first) {
  const auto* from = reinterpret_cast<const Number*>(numbers) + first;
  if constexpr (std::is_same_v<Number, float>) {
    return hn::Load(kD, from);
  } else {
    return hn::PromoteTo(kD, hn::Load(hn::Rebind<Number, decltype(kD)>(), from));
  }
}

// Some rows of a matrix, each `offset` bytes from its own address.
struct ScatteredRows {
  const std::byte* const* addresses = nullptr;
  size_t count = 0;
  size_t offset = 0;
};

// sum += one column of `in` times a row of a matrix, from `first` on. Whichever of the two has
// fewer vectors stays in registers beside the sums.
template <class Number, size_t kRows, size_t kVectors>
HWY_INLINE void AddOuterProduct(const float* in, size_t stride, const std::byte* row, size_t first,
                                V (&sum)[kRows][kVectors]) {
  if constexpr (kRows < kVectors) {
    V x[kRows];
    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) x[r] = hn::Set(kD, in[r * stride]);
    HWY_UNROLL(16)
    for (size_t v = 0; v < kVectors; ++v) {
      const V w = LoadAsFloats<Number>(row, first + v * kLanes);
      HWY_UNROLL(6)
      for (size_t r = 0; r < kRows; ++r) AddProduct(x[r], w, sum[r][v]);
    }
  } else {
    V w[kVectors];
    HWY_UNROLL(16)
    for (size_t v = 0; v < kVectors; ++v) w[v] = LoadAsFloats<Number>(row, first + v * kLanes);
    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      const V x = hn::Set(kD, in[r * stride]);
      HWY_UNROLL(16)
      for (size_t v = 0; v < kVectors; ++v) AddProduct(x, w[v], sum[r][v]);
    }
  }
}

// out += in * matrix, summed in the order of the matrix's rows.
//   in      [kRows, matrix.count], with rows `in_stride` apart
//   matrix  [matrix.count, kWidth] of Number
//   out     [kRows, kWidth], with rows `out_stride` apart
template <class Number, size_t kRows, size_t kWidth, class Ahead>
HWY_NOINLINE void AddTileProduct(const float* in, size_t in_stride, const ScatteredRows& matrix,
                                 float* out, size_t out_stride, Ahead& prefetcher) {
  Ahead ahead = prefetcher;
  constexpr size_t kVectors = std::min(kWidth / kLanes, std::bit_floor(kSumRegisters / kRows));
  for (size_t column = 0; column < kWidth; column += kVectors * kLanes) {
    V sum[kRows][kVectors];
    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (size_t v = 0; v < kVectors; ++v) {
        sum[r][v] = hn::Load(kD, out + r * out_stride + column + v * kLanes);
      }
    }
    for (size_t i = 0; i < matrix.count; ++i) {
      ahead.FetchPiece();
      AddOuterProduct<Number>(in + i, in_stride, matrix.addresses[i] + matrix.offset, column, sum);
    }

    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (size_t v = 0; v < kVectors; ++v) {
        hn::Store(sum[r][v], kD, out + r * out_stride + column + v * kLanes);
      }
    }
  }
  prefetcher = ahead;
}

template <class Number, size_t kWidth, class Ahead>
constexpr std::array kTileOfHeight{
    AddTileProduct<Number, 1, kWidth, Ahead>, AddTileProduct<Number, 2, kWidth, Ahead>,
    AddTileProduct<Number, 3, kWidth, Ahead>, AddTileProduct<Number, 4, kWidth, Ahead>,
    AddTileProduct<Number, 5, kWidth, Ahead>, AddTileProduct<Number, 6, kWidth, Ahead>};

// Interleaving the two halves of a square matrix, log2 of its size times, transposes it. AVX2 is
// quick only within the halves of a vector, so it swaps two quarters and transposes each by itself.
template <class Ahead>
HWY_INLINE void Transpose(V (&rows)[kLanes], Ahead& ahead) {
  constexpr size_t kSize = kLanes == 8 ? 4 : kLanes;
  if constexpr (kSize < kLanes) {
    HWY_UNROLL(4)
    for (size_t i = 0; i < kSize; ++i) {
      const V left_halves = hn::ConcatLowerLower(kD, rows[i + kSize], rows[i]);
      rows[i + kSize] = hn::ConcatUpperUpper(kD, rows[i + kSize], rows[i]);
      rows[i] = left_halves;
    }
  }

  HWY_UNROLL(4)
  for (size_t round = 1; round < kSize; round *= 2) {
    ahead.FetchPiece();
    if constexpr (kLanes == 16) ahead.FetchPiece();
    V mixed[kLanes];
    HWY_UNROLL(8)
    for (size_t i = 0; i < kLanes; i += 2) {
      const V* pair = &rows[i / kSize * kSize + i % kSize / 2];
      if constexpr (kSize < kLanes) {
        mixed[i] = hn::InterleaveLower(kD, pair[0], pair[kSize / 2]);
        mixed[i + 1] = hn::InterleaveUpper(kD, pair[0], pair[kSize / 2]);
      } else {
        mixed[i] = hn::InterleaveWholeLower(kD, pair[0], pair[kSize / 2]);
        mixed[i + 1] = hn::InterleaveWholeUpper(kD, pair[0], pair[kSize / 2]);
      }
    }

    HWY_UNROLL(16)
    for (size_t i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

// Writes kLanes keys as the columns of `out`, which is [size rounded up to kLanes][kColumns].
template <class Number>
HWY_NOINLINE void TransposeKeys(const std::byte* const (&keys)[kLanes], size_t size, float* out,
                                PrefetcherOf<Number>& prefetcher) {
  PrefetcherOf<Number> ahead = prefetcher;
  for (size_t first = 0; first < size; first += kLanes) {
    V rows[kLanes];
    HWY_UNROLL(16)
    for (size_t i = 0; i < kLanes; ++i) rows[i] = LoadAsFloats<Number>(keys[i], first);
    Transpose(rows, ahead);
    HWY_UNROLL(16)
    for (size_t i = 0; i < kLanes; ++i) hn::Store(rows[i], kD, out + (first + i) * kColumns);
  }
  prefetcher = ahead;
}

}  // namespace decodelab::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif
