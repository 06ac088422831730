// How a product is divided among threads. Only the products' own files include it.
#pragma once

#include <algorithm>
#include <cstring>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/model/backends/cpu/kernels/epilogue.h"

namespace decodelab {

// The rows whose sums a tile keeps in registers.
constexpr size_t kTileRows = 6;
// The most rows in one part, which keeps their sums on the stack.
constexpr size_t kMostRowsInPart = 43 * kTileRows;

// Calls multiply(first row, count of rows, strip) so that it covers all the rows and strips once.
template <class F>
void ForEachStrip(ThreadPool& thread_pool, size_t rows, size_t strips, F multiply) {
  // A larger product gets more parts than there are threads, so that a slow thread takes fewer.
  const size_t threads = thread_pool.helpers() + 1;
  const size_t parts_wanted = threads == 1 || rows <= kTileRows ? threads : 6 * threads;

  // The outputs are split first, since then each weight is read by one thread only. The rows are
  // split too if that gives too few parts, or if there are too many for one.
  const size_t row_parts_wanted = std::min(CeilDiv(parts_wanted, strips), rows / (2 * kTileRows));
  const size_t row_parts = std::max(CeilDiv(rows, kMostRowsInPart), row_parts_wanted);

  // A strip prefetches the start of the next, so each thread should take neighbours.
  thread_pool.ForInRanges(strips * row_parts, [&](size_t part) {
    const size_t row_part = part % row_parts;
    const size_t first_row = rows * row_part / row_parts;
    const size_t end_row = rows * (row_part + 1) / row_parts;
    multiply(first_row, end_row - first_row, part / row_parts);
  });
}

// `bias` is [kStrip], and `sums` is [rows, kStrip].
[[gnu::always_inline]] inline void FillWithBias(const float* bias, size_t rows, float* sums) {
  for (size_t r = 0; r < rows; ++r) {
    for (size_t j = 0; j < kStrip; j += kPanel) {
      std::memcpy(sums + r * kStrip + j, bias + j, kPanel * sizeof(float));
    }
  }
}

// Asks for the cache lines of one strip of an output row, to be written. The row need not be
// aligned, so the strip may reach into one line more.
[[gnu::always_inline]] inline void PrefetchOutputs(const float* outputs) {
  for (size_t j = 0; j <= kStrip; j += kPanel) __builtin_prefetch(outputs + j, 1, 2);
}

}  // namespace decodelab
