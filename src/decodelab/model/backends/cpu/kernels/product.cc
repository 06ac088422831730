#include "decodelab/model/backends/cpu/kernels/product.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "decodelab/model/backends/cpu/kernels/product_parts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/product.cc"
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

constexpr size_t kDepth = PackedWeights::kDepth;

// A tile's sums fill the registers: 6 x 2 vectors with AVX2, 6 x 4 with AVX-512 or NEON.
constexpr size_t kTileColumns = kLanes == 16 ? kStrip : kPanel;
constexpr size_t kTileVectors = kTileColumns / kLanes;
constexpr size_t kTilePanels = kTileColumns / kPanel;
constexpr size_t kCacheLine = 64;

// kLanes weights as float32, from `output` on, for the first or the second input of a pair.
// `pair` is where that pair of inputs starts in a panel.
template <NumberType kType, size_t kSecond>
HWY_INLINE V LoadWeights(const std::byte* pair, size_t output) {
  if constexpr (kType == NumberType::kFloat32) {
    return hn::Load(kD, reinterpret_cast<const float*>(pair) + kSecond * kPanel + output);
  } else if constexpr (kType == NumberType::kFloat16) {
    const hn::Rebind<hwy::float16_t, decltype(kD)> halves;
    const auto* weights = reinterpret_cast<const hwy::float16_t*>(pair) + kSecond * kPanel;
    return hn::PromoteTo(kD, hn::Load(halves, weights + output));
  } else {
    // A bfloat16 is the upper half of a float32.
    const hn::RebindToUnsigned<decltype(kD)> words;
    const auto both = hn::Load(words, reinterpret_cast<const uint32_t*>(pair) + output);
    if constexpr (kSecond == 0) return hn::BitCast(kD, hn::ShiftLeft<16>(both));
    return hn::BitCast(kD, hn::And(both, hn::Set(words, 0xFFFF0000)));
  }
}

// One input adds the outer product of a column of `in` and a row of the weights.
template <NumberType kType, size_t kSecond, size_t kRows>
HWY_INLINE void AddOuterProduct(const float* in, size_t stride, const std::byte* pair,
                                size_t panel_bytes, V (&sum)[kRows][kTileVectors]) {
  V w[kTileVectors];
  HWY_UNROLL(4)
  for (size_t v = 0; v < kTileVectors; ++v) {
    const size_t column = v * kLanes;
    w[v] = LoadWeights<kType, kSecond>(pair + column / kPanel * panel_bytes, column % kPanel);
  }
  // All the rows use these weights while they are in registers.
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    const V x = hn::Set(kD, in[r * stride + kSecond]);
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) AddProduct(x, w[v], sum[r][v]);
  }
}

// sums += in * weights, for one tile.
//   in       [kRows, depth], with rows `stride` apart
//   weights  [kTilePanels, depth, kPanel]
//   sums     [kRows, kTileColumns], with rows kStrip apart
// So that memory and arithmetic overlap, it also prefetches its share of the weights that come
// next. It starts at `prefetch`, and moves on by `prefetch_step` for each cache line that it reads.
template <NumberType kType, size_t kRows>
HWY_NOINLINE void MultiplyTile(const float* in, size_t stride, const std::byte* weights,
                               size_t depth, const std::byte* prefetch, size_t prefetch_step,
                               float* sums) {
  constexpr size_t kPairBytes = 2 * kPanel * BytesOf(kType);
  const size_t panel_bytes = CeilDiv(depth, 2) * kPairBytes;
  V sum[kRows][kTileVectors];
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) sum[r][v] = hn::Zero(kD);
  }
  for (size_t pairs = depth / 2; pairs > 0; --pairs) {
    HWY_UNROLL(8)
    for (size_t line = 0; line < kTilePanels * kPairBytes / kCacheLine; ++line) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
    }
    AddOuterProduct<kType, 0>(in, stride, weights, panel_bytes, sum);
    // This fence makes the compiler load the weights again. Holding them in registers for the
    // second input would spill some sums.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    AddOuterProduct<kType, 1>(in, stride, weights, panel_bytes, sum);
    in += 2;
    weights += kPairBytes;
  }
  if (depth % 2 == 1) AddOuterProduct<kType, 0>(in, stride, weights, panel_bytes, sum);
  // Add this block's sums to those of the earlier blocks.
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) {
      float* at = sums + r * kStrip + v * kLanes;
      hn::Store(hn::Add(hn::Load(kD, at), sum[r][v]), kD, at);
    }
  }
}

// Multiply, for the outputs of one strip and at most kMostRowsInPart rows.
template <NumberType kType>
void MultiplyStrip(size_t rows, MatrixView in, const PackedWeights& weights, size_t strip,
                   Epilogue epilogue, MatrixView out) {
  static constexpr std::array kTileOfHeight{MultiplyTile<kType, 1>, MultiplyTile<kType, 2>,
                                            MultiplyTile<kType, 3>, MultiplyTile<kType, 4>,
                                            MultiplyTile<kType, 5>, MultiplyTile<kType, 6>};
  HWY_ALIGN float sums[kMostRowsInPart * kStrip];  // [rows, kStrip]
  const size_t first_output = strip * kStrip;
  FillWithBias(weights.bias() + first_output, rows, sums);

  // While they work on one block of weights, the tiles share the prefetching of as many bytes one
  // full block ahead. A lone tile uses each weight once, as fast as memory delivers it, so it looks
  // only a little way ahead.
  const size_t tiles = CeilDiv(rows, kTileRows);
  const size_t prefetch_step = CeilDiv(kCacheLine, tiles);
  for (size_t first_input = 0; first_input < weights.inputs(); first_input += kDepth) {
    const size_t depth = std::min(kDepth, weights.inputs() - first_input);
    const size_t output_bytes = PackedWeights::PaddedInputs(depth) * BytesOf(kType);
    const std::byte* block = weights.At(first_input, first_output);
    const std::byte* prefetch = block + (tiles == 1 ? 2048 : kStrip * kDepth * BytesOf(kType));
    for (size_t t = 0; t < tiles; ++t) {
      // The rows are split evenly. A short last tile would have too few independent sums to hide
      // the latency of a multiply-add.
      const size_t row = rows * t / tiles;
      const size_t height = rows * (t + 1) / tiles - row;
      if (first_input == 0) {  // Early, so that the lines are there when the epilogue writes them.
        for (size_t r = row; r < row + height; ++r) PrefetchOutputs(out[r] + first_output);
      }
      for (size_t column = 0; column < kStrip; column += kTileColumns) {
        kTileOfHeight[height - 1](in[row] + first_input, in.stride, block + column * output_bytes,
                                  depth, prefetch, prefetch_step, sums + row * kStrip + column);
        prefetch += prefetch_step * kTileColumns * output_bytes / kCacheLine;
      }
    }
  }
  const size_t width = std::min(kStrip, weights.outputs() - first_output);
  decodelab::ApplyEpilogue(epilogue, sums, rows, width, {out.data + first_output, out.stride});
}

}  // namespace

void Multiply(ThreadPool& thread_pool, size_t rows, MatrixView in, const PackedWeights& weights,
              Epilogue epilogue, MatrixView out) {
  auto* multiply_strip = MultiplyStrip<NumberType::kFloat32>;
  if (weights.type() == NumberType::kFloat16) multiply_strip = MultiplyStrip<NumberType::kFloat16>;
  if (weights.type() == NumberType::kBfloat16) {
    multiply_strip = MultiplyStrip<NumberType::kBfloat16>;
  }

  ForEachStrip(thread_pool, rows, weights.strips(), [&](size_t first, size_t count, size_t strip) {
    multiply_strip(count, {in[first], in.stride}, weights, strip, epilogue,
                   {out[first], out.stride});
  });
}

double FmaLoop(size_t iterations) {
  constexpr size_t kChains = 12;
  volatile float opaque = 0.5F;  // Keeps the compiler from working the loop out.
  const V factor = hn::Set(kD, opaque);
  V sum[kChains];
  HWY_UNROLL(12)
  for (V& chain : sum) chain = hn::Set(kD, opaque);
  for (size_t i = 0; i < iterations; ++i) {
    HWY_UNROLL(12)
    for (V& chain : sum) chain = hn::MulAdd(chain, factor, factor);
  }
  // Use each result, or the compiler would drop its chain.
  HWY_UNROLL(12)
  for (const V& chain : sum) opaque = hn::GetLane(chain);
  return 2.0 * kChains * kLanes * static_cast<double>(iterations);
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(Multiply);
HWY_EXPORT(FmaLoop);

void Multiply(ThreadPool& thread_pool, size_t rows, MatrixView in, const PackedWeights& weights,
              Epilogue epilogue, MatrixView out) {
  HWY_DYNAMIC_DISPATCH(Multiply)(thread_pool, rows, in, weights, epilogue, out);
}
double FmaLoop(size_t iterations) { return HWY_DYNAMIC_DISPATCH(FmaLoop)(iterations); }

}  // namespace decodelab
#endif
