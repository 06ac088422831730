#include "decodelab/model/backends/cpu/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

#include "decodelab/model/backends/cpu/kernels/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kD;
constexpr size_t kLanes = hn::MaxLanes(kD);
using V = hn::Vec<decltype(kD)>;

// A head is processed in slices of this many floats, which fit in the registers.
constexpr size_t kSlice = PaddedHead(1);
constexpr size_t kVectors = kSlice / kLanes;
// Positions are processed in chunks of this many, which stay in the L1 cache for all the rows.
constexpr size_t kChunk = 32;
constexpr size_t kFloatsPerCacheLine = 16;

using Path = std::span<const float* const>;

// Up to kChunk slots from the position `from` on. Empty past the end of the path.
HWY_INLINE Path Chunk(Path path, size_t from) {
  if (from >= path.size()) return {};
  return path.subspan(from, std::min(kChunk, path.size() - from));
}

// scores[j] += query . key j
//   query   [kSlice]
//   key j   [kSlice], at slots[j] + offset
//   scores  [slots.size()]
HWY_INLINE void AddScores(const float* query, Path slots, size_t offset, float* scores) {
  V q[kVectors];
  HWY_UNROLL(16)
  for (size_t v = 0; v < kVectors; ++v) q[v] = hn::LoadU(kD, query + v * kLanes);
  for (size_t j = 0; j < slots.size(); ++j) {
    const float* key = slots[j] + offset;
    // Two sums, so that each multiply-add need not wait for the one before it.
    V even = hn::Zero(kD);
    V odd = hn::Zero(kD);
    HWY_UNROLL(8)
    for (size_t v = 0; v < kVectors; v += 2) {
      even = hn::MulAdd(q[v], hn::Load(kD, key + v * kLanes), even);
      odd = hn::MulAdd(q[v + 1], hn::Load(kD, key + (v + 1) * kLanes), odd);
    }
    scores[j] += hn::ReduceSum(kD, hn::Add(even, odd));
  }
}

// out += the sum of weights[j] * value j
//   weights  [slots.size()]
//   value j  [kSlice], at slots[j] + offset
//   out      [kSlice]
HWY_INLINE void AddValues(const float* weights, Path slots, size_t offset, float* out) {
  V sum[kVectors];
  HWY_UNROLL(16)
  for (size_t v = 0; v < kVectors; ++v) sum[v] = hn::LoadU(kD, out + v * kLanes);
  for (size_t j = 0; j < slots.size(); ++j) {
    const V weight = hn::Set(kD, weights[j]);
    const float* value = slots[j] + offset;
    HWY_UNROLL(16)
    for (size_t v = 0; v < kVectors; ++v) {
      sum[v] = hn::MulAdd(weight, hn::Load(kD, value + v * kLanes), sum[v]);
    }
  }
  // Write the sums back.
  HWY_UNROLL(16)
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(sum[v], kD, out + v * kLanes);
}

// Replaces each score by exp(score - max), and returns their sum.
//   scores  [count + kLanes]: the extra floats are filled with -infinity, to complete a last vector
float Exponentiate(float* scores, size_t count) {
  hn::StoreU(hn::Set(kD, -INFINITY), kD, scores + count);
  V top = hn::Set(kD, -INFINITY);
  for (size_t j = 0; j < count; j += kLanes) top = hn::Max(top, hn::LoadU(kD, scores + j));
  top = hn::MaxOfLanes(kD, top);
  V total = hn::Zero(kD);
  for (size_t j = 0; j < count; j += kLanes) {
    const V weight = ExpOfNegative(kD, hn::Sub(hn::LoadU(kD, scores + j), top));
    hn::StoreU(weight, kD, scores + j);
    total = hn::Add(total, weight);
  }
  return hn::ReduceSum(kD, total);
}

HWY_INLINE void PrefetchSlices(Path slots, size_t offset) {
  for (const float* slot : slots) {
    for (size_t i = 0; i < kSlice; i += kFloatsPerCacheLine) __builtin_prefetch(slot + offset + i);
  }
}

// Calls visit(row, first position, slots) for each chunk of each row. Slots lie too far apart for
// the processor to foresee which comes next, so the next chunk is prefetched meanwhile.
template <class F>
HWY_INLINE void ForEachChunk(std::span<const AttentionRow> rows, size_t longest, size_t offset,
                             F visit) {
  for (size_t from = 0; from < longest; from += kChunk) {
    // Two chunks that end in the same slot are the same chunk, and one prefetch serves both.
    const float* last_prefetched = nullptr;
    for (size_t r = 0; r < rows.size(); ++r) {
      const Path next = Chunk(rows[r].path, from + kChunk);
      if (!next.empty() && next.back() != last_prefetched) {
        PrefetchSlices(next, offset);
        last_prefetched = next.back();
      }
      const Path slots = Chunk(rows[r].path, from);
      // No chunk comes before a row's first, so the row before it prefetches where the two differ.
      if (from == 0 && r + 1 < rows.size()) {
        const Path following = Chunk(rows[r + 1].path, 0);
        PrefetchSlices({std::ranges::mismatch(following, slots).in1, following.end()}, offset);
      }
      if (!slots.empty()) visit(r, from, slots);
    }
  }
}

}  // namespace

void Attend(std::span<const AttentionRow> rows, size_t offset, size_t head_size, float scale) {
  const size_t padded = PaddedHead(head_size);
  size_t longest = 0;
  for (const AttentionRow& row : rows) longest = std::max(longest, row.path.size());

  // Three matrices lie side by side in one buffer, so the rows of each are `stride` apart.
  const size_t stride = 2 * padded + longest + kLanes;
  thread_local std::vector<float> scratch;
  scratch.assign(rows.size() * stride, 0);
  float* const queries = scratch.data();  // [rows, padded]
  float* const outs = queries + padded;   // [rows, padded]
  float* const scores = outs + padded;    // [rows, longest + kLanes]

  // scores = scale * query . keys
  for (size_t r = 0; r < rows.size(); ++r) {
#pragma omp simd
    for (size_t i = 0; i < head_size; ++i) queries[r * stride + i] = rows[r].query[i] * scale;
  }
  for (size_t slice = 0; slice < padded; slice += kSlice) {
    const size_t key_offset = offset + slice;
    ForEachChunk(rows, longest, key_offset, [&](size_t r, size_t from, Path slots) HWY_ATTR {
      AddScores(queries + r * stride + slice, slots, key_offset, scores + r * stride + from);
    });
  }

  // out = softmax(scores) * values, with the softmax's division left to the end.
  float totals[kAttentionGroup];
  for (size_t r = 0; r < rows.size(); ++r) {
    totals[r] = Exponentiate(scores + r * stride, rows[r].path.size());
  }
  for (size_t slice = 0; slice < padded; slice += kSlice) {
    const size_t value_offset = offset + padded + slice;
    ForEachChunk(rows, longest, value_offset, [&](size_t r, size_t from, Path slots) HWY_ATTR {
      AddValues(scores + r * stride + from, slots, value_offset, outs + r * stride + slice);
    });
  }
  for (size_t r = 0; r < rows.size(); ++r) {
    const float inverse = 1 / totals[r];
#pragma omp simd
    for (size_t i = 0; i < head_size; ++i) rows[r].out[i] = outs[r * stride + i] * inverse;
  }
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(Attend);

void Attend(std::span<const AttentionRow> rows, size_t offset, size_t head_size, float scale) {
  HWY_DYNAMIC_DISPATCH(Attend)(rows, offset, head_size, scale);
}

}  // namespace decodelab
#endif
