#include "decodelab/kernels/product.h"

#include <algorithm>
#include <array>

#include "decodelab/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/kernels/product.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kD;
constexpr size_t kLanes = hn::MaxLanes(kD);
using V = hn::Vec<decltype(kD)>;

constexpr size_t kPanel = PackedWeights::kPanel;
constexpr size_t kStrip = PackedWeights::kStrip;
constexpr size_t kDepth = PackedWeights::kDepth;

// A tile's sums fill the registers: 6 x 2 vectors with AVX2, 6 x 4 with AVX-512 or NEON.
constexpr size_t kTileRows = 6;
constexpr size_t kTileColumns = kLanes == 16 ? kStrip : kPanel;
constexpr size_t kTileVectors = kTileColumns / kLanes;
// The most rows that MultiplyStrip takes, since it keeps their sums on the stack.
constexpr size_t kMaxRows = 43 * kTileRows;

// sums += in * weights, for one tile.
//   in       [kRows, depth], with rows `stride` apart
//   weights  [kTileColumns / kPanel, depth, kPanel]
//   sums     [kRows, kTileColumns], with rows kStrip apart
// So that memory and arithmetic overlap, it also prefetches its share of the weights that come
// next. It starts at `prefetch`, and moves on by `prefetch_step` bytes for each input and panel.
template <size_t kRows>
HWY_NOINLINE void MultiplyTile(const float* in, size_t stride, const float* weights, size_t depth,
                               const char* prefetch, size_t prefetch_step, float* sums) {
  V sum[kRows][kTileVectors];
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) sum[r][v] = hn::Zero(kD);
  }
  // Each input adds the outer product of a column of `in` and a row of the weights.
  HWY_UNROLL(2)
  for (size_t k = 0; k < depth; ++k) {
    HWY_UNROLL(4)
    for (size_t p = 0; p < kTileColumns / kPanel; ++p) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
    }
    V w[kTileVectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) {
      const size_t column = v * kLanes;
      const size_t panel = column / kPanel;
      w[v] = hn::Load(kD, weights + (panel * depth + k) * kPanel + column % kPanel);
    }
    // All the rows use these weights while they are in registers.
    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      const V x = hn::Set(kD, in[r * stride + k]);
      HWY_UNROLL(4)
      for (size_t v = 0; v < kTileVectors; ++v) {
        sum[r][v] = hn::MulAdd(x, w[v], sum[r][v]);
      }
    }
  }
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

// GPT-2's GELU is x (1 + tanh u) / 2, with u = sqrt(2 / pi) (x + 0.044715 x^3). That equals
// x / (1 + exp(-2u)), which is computed here with -2u = slope * x.
HWY_INLINE V Gelu(V x) {
  const V slope = hn::MulAdd(hn::Mul(x, x), hn::Set(kD, -0.0713548163F), hn::Set(kD, -1.59576912F));
  const V exponent = hn::Clamp(hn::Mul(x, slope), hn::Set(kD, -40.0F), hn::Set(kD, 40.0F));
  return hn::Div(x, hn::Add(hn::Set(kD, 1.0F), hn::Exp(kD, exponent)));
}

// `sums` and `out` are [width].
void ApplyEpilogue(const float* sums, size_t width, Epilogue epilogue, float* out) {
  for (size_t j = 0; j < width; j += kLanes) {
    V y = hn::Load(kD, sums + j);
    if (epilogue == Epilogue::kGelu) y = Gelu(y);
    if (HWY_LIKELY(j + kLanes <= width)) {
      if (epilogue == Epilogue::kAdd) y = hn::Add(y, hn::LoadU(kD, out + j));
      hn::StoreU(y, kD, out + j);
    } else {
      if (epilogue == Epilogue::kAdd) y = hn::Add(y, hn::LoadN(kD, out + j, width - j));
      hn::StoreN(y, kD, out + j, width - j);
    }
  }
}

// Asks for the cache lines of one strip of an output row, to be written. The row need not be
// aligned, so the strip may reach into one line more.
HWY_INLINE void PrefetchOutputs(const float* outputs) {
  for (size_t j = 0; j <= kStrip; j += kPanel) __builtin_prefetch(outputs + j, 1, 2);
}

// Multiply, for the outputs of one strip and at most kMaxRows rows.
void MultiplyStrip(size_t rows, MatrixView in, const PackedWeights& weights, size_t strip,
                   Epilogue epilogue, MatrixView out) {
  static constexpr std::array kTileOfHeight{MultiplyTile<1>, MultiplyTile<2>, MultiplyTile<3>,
                                            MultiplyTile<4>, MultiplyTile<5>, MultiplyTile<6>};
  HWY_ALIGN float sums[kMaxRows * kStrip];  // [rows, kStrip]
  const size_t first_output = strip * kStrip;
  for (size_t r = 0; r < rows; ++r) {
    std::copy_n(weights.bias() + first_output, kStrip, sums + r * kStrip);
  }

  // While they work on one block of weights, the tiles share the prefetching of the next. A lone
  // tile uses each weight once, as fast as memory delivers it, so it looks only a little way ahead.
  const size_t tiles = CeilDiv(rows, kTileRows);
  const size_t prefetch_step = CeilDiv(kPanel * sizeof(float), tiles);
  for (size_t first_input = 0; first_input < weights.inputs(); first_input += kDepth) {
    const size_t depth = std::min(kDepth, weights.inputs() - first_input);
    const float* block = weights.At(first_input, first_output);
    const size_t floats_ahead = tiles == 1 ? 512 : depth * kStrip;
    const char* prefetch = reinterpret_cast<const char*>(block + floats_ahead);
    for (size_t t = 0; t < tiles; ++t) {
      // The rows are split evenly. A short last tile would have too few independent sums to hide
      // the latency of a multiply-add.
      const size_t row = rows * t / tiles;
      const size_t height = rows * (t + 1) / tiles - row;
      if (first_input == 0) {  // Early, so that the lines are there when the epilogue writes them.
        for (size_t r = row; r < row + height; ++r) PrefetchOutputs(out[r] + first_output);
      }
      for (size_t column = 0; column < kStrip; column += kTileColumns) {
        kTileOfHeight[height - 1](in[row] + first_input, in.stride, block + column * depth, depth,
                                  prefetch, prefetch_step, sums + row * kStrip + column);
        prefetch += prefetch_step * depth * (kTileColumns / kPanel);
      }
    }
  }
  const size_t width = std::min(kStrip, weights.outputs() - first_output);
  for (size_t r = 0; r < rows; ++r) {
    ApplyEpilogue(sums + r * kStrip, width, epilogue, out[r] + first_output);
  }
}

}  // namespace

void Multiply(ThreadPool& thread_pool, size_t rows, MatrixView in, const PackedWeights& weights,
              Epilogue epilogue, MatrixView out) {
  // A larger product gets more parts than there are threads, so that a slow thread takes fewer.
  const size_t threads = thread_pool.helpers() + 1;
  const bool one_part_each = threads == 1 || rows <= kTileRows;
  const size_t parts_wanted = one_part_each ? threads : 6 * threads;

  // The outputs are split first, since then each weight is read by one thread only. The rows are
  // split too if that gives too few parts, or if there are more than kMaxRows.
  const size_t strips = weights.strips();
  const size_t output_parts = std::min(strips, parts_wanted);
  const size_t row_parts_wanted =
      std::min(CeilDiv(parts_wanted, output_parts), rows / (2 * kTileRows));
  const size_t row_parts = std::max(CeilDiv(rows, kMaxRows), row_parts_wanted);

  thread_pool.For(output_parts * row_parts, [&](size_t part) {
    const size_t row_part = part % row_parts;
    const size_t first_row = rows * row_part / row_parts;
    const size_t end_row = rows * (row_part + 1) / row_parts;
    const size_t output_part = part / row_parts;
    const size_t first_strip = strips * output_part / output_parts;
    const size_t end_strip = strips * (output_part + 1) / output_parts;
    for (size_t strip = first_strip; strip < end_strip; ++strip) {
      MultiplyStrip(end_row - first_row, {in[first_row], in.stride}, weights, strip, epilogue,
                    {out[first_row], out.stride});
    }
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
