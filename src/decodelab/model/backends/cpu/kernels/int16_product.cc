#include "decodelab/model/backends/cpu/kernels/int16_product.h"

#include <array>
#include <atomic>
#include <cstring>

#include "decodelab/model/backends/cpu/kernels/product_parts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/int16_product.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kSums;
constexpr hn::ScalableTag<int16_t> kShorts;
constexpr size_t kLanes = hn::MaxLanes(kSums);
using Sums = hn::Vec<decltype(kSums)>;
using Pairs = hn::Vec<decltype(kShorts)>;

// A tile's sums fill the registers: 6 x 2 vectors with AVX2, 6 x 4 with AVX-512 or NEON.
constexpr size_t kTileColumns = kLanes == 16 ? kStrip : kPanel;
constexpr size_t kTileVectors = kTileColumns / kLanes;
constexpr size_t kTilePanels = kTileColumns / kPanel;
constexpr size_t kCacheLine = 64;  // One pair of inputs in a panel.

// In each lane of two vectors, sum += x[0] * w[0] + x[1] * w[1].
//
// With AVX2 a tile leaves no register to spare. The compiler would do many products before their
// additions, and spill sums to make room, so these instructions are written as one statement.
template <bool kVnni>
HWY_INLINE void AddPairProducts(Pairs x, const Pairs* w, Sums* sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // The operands are copies, since members would make the compiler keep all the sums in memory.
  auto first = sum[0].raw;
  auto second = sum[1].raw;
  if constexpr (kVnni) {
    asm volatile("vpdpwssd %2, %1, %0" : "+v"(first) : "v"(x.raw), "v"(w[0].raw));
    asm volatile("vpdpwssd %2, %1, %0" : "+v"(second) : "v"(x.raw), "v"(w[1].raw));
  } else {
    decltype(first) first_product;
    decltype(first) second_product;
    asm volatile("vpmaddwd %5, %4, %2; vpmaddwd %6, %4, %3; vpaddd %2, %0, %0; vpaddd %3, %1, %1"
                 : "+&v"(first), "+&v"(second), "=&v"(first_product), "=v"(second_product)
                 : "v"(x.raw), "v"(w[0].raw), "v"(w[1].raw));
  }
  sum[0].raw = first;
  sum[1].raw = second;
#else
  sum[0] = hn::Add(sum[0], hn::WidenMulPairwiseAdd(kSums, x, w[0]));
  sum[1] = hn::Add(sum[1], hn::WidenMulPairwiseAdd(kSums, x, w[1]));
#endif
}

// One run of a few rows, and of kTileColumns outputs.
struct Tile {
  const int16_t* in;          // [rows, kRun]
  const float* in_steps;      // [rows]
  const int16_t* weights;     // [kTilePanels, pairs, kPanel, 2]
  const float* weight_steps;  // [kTileColumns]
  size_t pairs;
  float* sums;  // [rows, kTileColumns], with rows kStrip apart.
  // So that memory and arithmetic overlap, a tile prefetches its share of the weights that come
  // next. It moves on by `prefetch_step` for each cache line that it reads.
  const std::byte* prefetch;
  size_t prefetch_step;
};

// sums += in * weights
template <bool kVnni, size_t kRows>
HWY_NOINLINE void MultiplyTile(const Tile& tile) {
  Sums sum[kRows][kTileVectors];
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) sum[r][v] = hn::Zero(kSums);
  }
  const size_t panel_size = tile.pairs * 2 * kPanel;
  const std::byte* prefetch = tile.prefetch;
  const int16_t* weights = tile.weights;
  // If this loop were unrolled, its sums would no longer fit in the registers.
  HWY_UNROLL(1)
  for (const int16_t* in = tile.in; in != tile.in + 2 * tile.pairs; in += 2) {
    HWY_UNROLL(4)
    for (size_t line = 0; line < kTilePanels; ++line) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += tile.prefetch_step;
    }
    Pairs w[kTileVectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) {
      const size_t column = v * kLanes;
      w[v] = hn::Load(kShorts, weights + column / kPanel * panel_size + column % kPanel * 2);
    }
    // All the rows use these weights while they are in registers.
    HWY_UNROLL(6)
    for (size_t r = 0; r < kRows; ++r) {
      int32_t pair = 0;
      std::memcpy(&pair, in + r * kRun, sizeof pair);
      const Pairs x = hn::BitCast(kShorts, hn::Set(kSums, pair));
      HWY_UNROLL(4)
      for (size_t v = 0; v < kTileVectors; v += 2) AddPairProducts<kVnni>(x, &w[v], &sum[r][v]);
    }
    weights += 2 * kPanel;
  }
  // Scale this run's sums, and add them to those of the earlier runs.
  HWY_UNROLL(6)
  for (size_t r = 0; r < kRows; ++r) {
    const auto in_step = hn::Set(kFloats, tile.in_steps[r]);
    HWY_UNROLL(4)
    for (size_t v = 0; v < kTileVectors; ++v) {
      const auto step = hn::Mul(in_step, hn::Load(kFloats, tile.weight_steps + v * kLanes));
      float* at = tile.sums + r * kStrip + v * kLanes;
      const auto product = hn::ConvertTo(kFloats, sum[r][v]);
      hn::Store(hn::MulAdd(product, step, hn::Load(kFloats, at)), kFloats, at);
    }
  }
}

// Multiply, for the outputs of one strip and the rows [first_row, first_row + rows).
template <bool kVnni>
void MultiplyStrip(const Int16Rows& in, size_t first_row, size_t rows, const Int16Weights& weights,
                   size_t strip, Epilogue epilogue, MatrixView out) {
  static constexpr std::array kTileOfHeight{MultiplyTile<kVnni, 1>, MultiplyTile<kVnni, 2>,
                                            MultiplyTile<kVnni, 3>, MultiplyTile<kVnni, 4>,
                                            MultiplyTile<kVnni, 5>, MultiplyTile<kVnni, 6>};
  HWY_ALIGN float sums[kMostRowsInPart * kStrip];  // [rows, kStrip]
  const size_t first_output = strip * kStrip;
  const MatrixView outputs{out[first_row] + first_output, out.stride};
  FillWithBias(weights.bias() + first_output, rows, sums);

  constexpr size_t kRunBytes = kRun * kStrip * sizeof(int16_t);
  // The tiles share the prefetching, one full run ahead. A lone tile is bound by memory, and looks
  // only a little way ahead. With one row it looks least far, since more would fill the queue of
  // loads.
  const size_t lone_distance = 512 * std::min<size_t>(4, rows * kTilePanels);
  const size_t tiles = CeilDiv(rows, kTileRows);
  for (size_t run = 0; run < weights.runs(); ++run) {
    const int16_t* block = weights.At(run, first_output);
    const float* steps = weights.Step(run, first_output);
    Tile tile{.pairs = weights.PairsIn(run), .prefetch_step = CeilDiv(kCacheLine, tiles)};
    tile.prefetch =
        reinterpret_cast<const std::byte*>(block) + (tiles == 1 ? lone_distance : kRunBytes);
    for (size_t column = 0; column < kStrip; column += kTileColumns) {
      tile.weights = block + column * 2 * tile.pairs;
      tile.weight_steps = steps + column;
      for (size_t t = 0, row = 0; t < tiles; ++t) {
        // The rows are split evenly, since a short tile does less for each weight that it loads.
        const size_t height = rows / tiles + (t < rows % tiles ? 1 : 0);
        if (run == 0 && column == 0) {
          for (size_t r = row; r < row + height; ++r) PrefetchOutputs(outputs[r]);
        }
        tile.in = in.Values(run) + (first_row + row) * kRun;
        tile.in_steps = in.Steps(run) + first_row + row;
        tile.sums = sums + row * kStrip + column;
        kTileOfHeight[height - 1](tile);
        tile.prefetch += tile.prefetch_step * kTilePanels * tile.pairs;
        row += height;
      }
    }
  }
  const size_t width = std::min(kStrip, weights.outputs() - first_output);
  decodelab::ApplyEpilogue(epilogue, sums, rows, width, outputs);
}

}  // namespace

void MultiplyInt16(ThreadPool& thread_pool, const Int16Rows& in, const Int16Weights& weights,
                   Epilogue epilogue, MatrixView out, [[maybe_unused]] bool may_use_vnni) {
  auto* multiply_strip = MultiplyStrip<false>;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // We test for VNNI ourselves, since Highway's target for it needs more than Cascade Lake has.
  if (may_use_vnni && __builtin_cpu_supports("avx512vnni")) multiply_strip = MultiplyStrip<true>;
#endif
  ForEachStrip(thread_pool, in.rows(), weights.strips(),
               [&](size_t first_row, size_t rows, size_t strip) {
                 multiply_strip(in, first_row, rows, weights, strip, epilogue, out);
               });
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {
namespace {

std::atomic<bool> vnni_is_allowed = true;

HWY_EXPORT(MultiplyInt16);

}  // namespace

void Multiply(ThreadPool& thread_pool, const Int16Rows& in, const Int16Weights& weights,
              Epilogue epilogue, MatrixView out) {
  HWY_DYNAMIC_DISPATCH(MultiplyInt16)(thread_pool, in, weights, epilogue, out, vnni_is_allowed);
}

void AllowVnniForTest(bool allowed) { vnni_is_allowed = allowed; }

}  // namespace decodelab
#endif
