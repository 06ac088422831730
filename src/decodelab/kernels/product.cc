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
constexpr size_t kMostRows = 43 * kTileRows;

// sums[kRows][kTileColumns] += in[kRows][depth] * weights. Meanwhile it fetches its share of the
// weights that come next, `pace` bytes for each input, so that memory and arithmetic overlap.
template <size_t kRows>
HWY_NOINLINE void Tile(const float* in, size_t stride, const float* weights, size_t depth,
                       const char* next, size_t pace, float* sums) {
  V sum[kRows][kTileVectors];
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) sum[r][v] = hn::Zero(kD);
  } HWY_UNROLL(2)
  for (size_t k = 0; k < depth; ++k) {
    HWY_UNROLL(4)
    for (size_t p = 0; p < kTileColumns / kPanel; ++p) {
      __builtin_prefetch(next, 0, 2);
      next += pace;
    }
    V w[kTileVectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) {
      const size_t column = v * kLanes;
      w[v] = hn::Load(kD, weights + (column / kPanel * depth + k) * kPanel + column % kPanel);
    } HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      const V x = hn::Set(kD, in[r * stride + k]);
      HWY_UNROLL(4)
      for (size_t v = 0; v < kTileVectors; ++v) {
        sum[r][v] = hn::MulAdd(x, w[v], sum[r][v]);
      }
    }
  } HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) {
      float* at = sums + r * kStrip + v * kLanes;
      hn::Store(hn::Add(hn::Load(kD, at), sum[r][v]), kD, at);
    }
  }
}

// GPT-2's tanh form, written as x * sigmoid(2u).
HWY_INLINE V Gelu(V x) {
  const V slope = hn::MulAdd(hn::Mul(x, x), hn::Set(kD, -0.0713548163F), hn::Set(kD, -1.59576912F));
  const V exponent = hn::Clamp(hn::Mul(x, slope), hn::Set(kD, -40.0F), hn::Set(kD, 40.0F));
  return hn::Div(x, hn::Add(hn::Set(kD, 1.0F), hn::Exp(kD, exponent)));
}

void Finish(const float* sums, size_t width, Epilogue epilogue, float* out) {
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

void MultiplyStrip(size_t rows, MatrixView in, const PackedWeights& weights, size_t strip,
                   Epilogue epilogue, MatrixView out) {
  static constexpr std::array kTiles{Tile<1>, Tile<2>, Tile<3>, Tile<4>, Tile<5>, Tile<6>};
  HWY_ALIGN float sums[kMostRows * kStrip];
  const size_t first = strip * kStrip;
  for (size_t r = 0; r < rows; ++r) std::copy_n(weights.bias() + first, kStrip, sums + r * kStrip);

  const size_t tiles = CeilDiv(rows, kTileRows);
  const size_t pace = CeilDiv(kPanel * sizeof(float), tiles);
  for (size_t run = 0; run < weights.inputs(); run += kDepth) {
    const size_t depth = std::min(kDepth, weights.inputs() - run);
    const float* block = weights.At(run, first);
    // One tile streams through the weights once, so it looks only a little way ahead.
    const char* next = reinterpret_cast<const char*>(block + (tiles == 1 ? 512 : depth * kStrip));
    for (size_t t = 0; t < tiles; ++t) {
      const size_t row = rows * t / tiles;  // Even tiles: a short one would wait on latency.
      const size_t height = rows * (t + 1) / tiles - row;
      for (size_t r = row; run == 0 && r < row + height;
           ++r) {  // They arrive before Finish writes.
        for (size_t j = 0; j <= kStrip; j += kPanel) __builtin_prefetch(out[r] + first + j, 1, 2);
      }
      for (size_t column = 0; column < kStrip; column += kTileColumns) {
        kTiles[height - 1](in[row] + run, in.stride, block + column * depth, depth, next, pace,
                           sums + row * kStrip + column);
        next += pace * depth * (kTileColumns / kPanel);
      }
    }
  }
  const size_t width = std::min(kStrip, weights.outputs() - first);
  for (size_t r = 0; r < rows; ++r) Finish(sums + r * kStrip, width, epilogue, out[r] + first);
}

}  // namespace

void Multiply(ThreadPool& thread_pool, size_t rows, MatrixView in, const PackedWeights& weights,
              Epilogue epilogue, MatrixView out) {
  // Threads split the outputs, so that each weight is read once, and the rows too if that leaves
  // some idle. Larger products get more parts than threads, to even out their speeds.
  const size_t threads = thread_pool.helpers() + 1;
  const size_t strips = weights.strips();
  const size_t wanted = threads == 1 || rows <= kTileRows ? threads : 6 * threads;
  const size_t across = std::min(strips, wanted);
  const size_t down =
      std::max(CeilDiv(rows, kMostRows), std::min(CeilDiv(wanted, across), rows / (2 * kTileRows)));
  thread_pool.For(across * down, [&](size_t part) {
    const size_t i = part % down;
    const size_t j = part / down;
    const size_t row = rows * i / down;
    for (size_t strip = strips * j / across; strip < strips * (j + 1) / across; ++strip) {
      MultiplyStrip(rows * (i + 1) / down - row, {in[row], in.stride}, weights, strip, epilogue,
                    {out[row], out.stride});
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
  } HWY_UNROLL(12)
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
