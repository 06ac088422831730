#include "decodelab/model/backends/cpu/kernels/plain_product.h"

#include <algorithm>
#include <array>

#include "decodelab/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/plain_product.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

#include "decodelab/model/backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kD;
constexpr size_t kLanes = hn::MaxLanes(kD);
using V = hn::Vec<decltype(kD)>;

// Each output of a tile is a dot product, with a vector of sums that fills a register.
constexpr size_t kTileOutputs = 4;
constexpr size_t kMostTileRows = kLanes == 8 ? 2 : 6;
// A task's rows stay in the second-level cache while its weights stream past them.
constexpr size_t kTaskOutputs = 32;
constexpr size_t kTaskInputFloats = 96 << 10;

using TileWeights = std::array<const float*, kTileOutputs>;

// Lane i of the result is the total of sums[i].
HWY_INLINE hn::Vec<hn::Full128<float>> TotalsOf(const V (&sums)[kTileOutputs]) {
  const auto add_pairs = [](V a, V b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kD, a, b), hn::InterleaveUpper(kD, a, b));
  };
  const V by_block = add_pairs(add_pairs(sums[0], sums[2]), add_pairs(sums[1], sums[3]));
  HWY_ALIGN float lanes[kLanes];
  hn::Store(by_block, kD, lanes);
  const hn::Full128<float> four;
  auto totals = hn::Load(four, lanes);
  for (size_t i = kTileOutputs; i < kLanes; i += kTileOutputs) {
    totals = hn::Add(totals, hn::Load(four, lanes + i));
  }
  return totals;
}

// Fills `totals`, which is [kRows, kTileOutputs], from `in`, which is [kRows, inputs]. Meanwhile it
// prefetches the weights that come next, from `prefetch` on, by `prefetch_step` at a time.
template <size_t kRows>
HWY_NOINLINE void DotTile(const float* in, size_t inputs, TileWeights weights,
                          const float* prefetch, size_t prefetch_step, float* totals) {
  V sums[kRows][kTileOutputs];
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (V& sum : sums[r]) sum = hn::Zero(kD);
  }
  for (size_t i = 0; i + kLanes <= inputs; i += kLanes) {
    V w[kTileOutputs];
    HWY_UNROLL(4)
    for (size_t o = 0; o < kTileOutputs; ++o) {
      __builtin_prefetch(prefetch + o * inputs, 0, 2);
      w[o] = hn::LoadU(kD, weights[o] + i);
    }
    prefetch += prefetch_step;
    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      const V x = hn::LoadU(kD, in + r * inputs + i);
      HWY_UNROLL(4)
      for (size_t o = 0; o < kTileOutputs; ++o) AddProduct(x, w[o], sums[r][o]);
    }
  } HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    hn::StoreU(TotalsOf(sums[r]), hn::Full128<float>(), totals + r * kTileOutputs);
  }
  for (size_t i = inputs / kLanes * kLanes; i < inputs; ++i) {
    for (size_t r = 0; r < kRows; ++r) {
      for (size_t o = 0; o < kTileOutputs; ++o) {
        totals[r * kTileOutputs + o] += in[r * inputs + i] * weights[o][i];
      }
    }
  }
}

// The outputs from `output` on that one tile has, for the rows [first_row, first_row + rows).
void MultiplyOutputs(const PlainProduct& product, size_t first_row, size_t rows, size_t output) {
  static constexpr std::array kTileOfHeight{DotTile<1>, DotTile<2>, DotTile<3>,
                                            DotTile<4>, DotTile<5>, DotTile<6>};
  const size_t inputs = product.inputs;
  const size_t width = std::min(kTileOutputs, product.outputs - output);
  TileWeights weights;
  std::array<float, kTileOutputs> bias{};
  for (size_t o = 0; o < kTileOutputs; ++o) {
    const size_t which = output + std::min(o, width - 1);
    weights[o] = product.weights + which * inputs;
    if (product.bias != nullptr) bias[o] = product.bias[which];
  }
  // The tiles share the prefetching of the next outputs' weights.
  const float* const next = weights[0] + kTileOutputs * inputs;
  const size_t tiles = CeilDiv(rows, kMostTileRows);
  for (size_t t = 0; t < tiles; ++t) {
    const size_t row = first_row + rows * t / tiles;
    const size_t height = first_row + rows * (t + 1) / tiles - row;
    float totals[kMostTileRows * kTileOutputs];
    kTileOfHeight[height - 1](product.in + row * inputs, inputs, weights, next + inputs * t / tiles,
                              CeilDiv(kLanes, tiles), totals);
    for (size_t r = 0; r < height; ++r) {
      float* const out = product.out + (row + r) * product.outputs + output;
      for (size_t o = 0; o < width; ++o) out[o] = totals[r * kTileOutputs + o] + bias[o];
    }
  }
}

}  // namespace

void MultiplyPlain(ThreadPool& thread_pool, const PlainProduct& product) {
  const size_t most_rows = std::max(4 * kMostTileRows, kTaskInputFloats / product.inputs);
  const size_t parts = CeilDiv(product.rows, most_rows);
  const size_t strips = CeilDiv(product.outputs, kTaskOutputs);
  thread_pool.ForInRanges(parts * strips, [&](size_t task) HWY_ATTR {
    const size_t first_row = product.rows * (task / strips) / parts;
    const size_t rows = product.rows * (task / strips + 1) / parts - first_row;
    const size_t first = task % strips * kTaskOutputs;
    const size_t end = std::min(first + kTaskOutputs, product.outputs);
    for (size_t output = first; output < end; output += kTileOutputs) {
      MultiplyOutputs(product, first_row, rows, output);
    }
  });
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(MultiplyPlain);

void MultiplyPlain(ThreadPool& thread_pool, const PlainProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyPlain)(thread_pool, product);
}

}  // namespace decodelab
#endif
