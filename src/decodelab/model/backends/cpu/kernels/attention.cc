#include "decodelab/model/backends/cpu/kernels/attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

#include "decodelab/model/backends/cpu/kernels/attention_products-inl.h"
#include "decodelab/model/backends/cpu/kernels/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

using namespace attention;  // NOLINT(google-build-using-namespace)

// One query's softmax so far.
struct RunningSoftmax {
  alignas(64) float totals[kLanes] = {};  // Their sum is that of the weights.
  float top = -FLT_MAX;                   // A weight is 2^(score - top).

  // Replaces the scores [begin, end) of a block by their weights, and the others by 0. If the top
  // rises, the earlier weights shrink, and so does their sum of values, which is out[padded].
  HWY_INLINE void Weigh(float* scores, size_t begin, size_t end, float* out, size_t padded) {
    std::fill(scores, scores + begin, -INFINITY);
    std::fill(scores + end, scores + kColumns, -INFINITY);
    V highest = hn::Load(kD, scores);
    HWY_UNROLL(16)
    for (size_t i = kLanes; i < kColumns; i += kLanes) {
      highest = hn::Max(highest, hn::Load(kD, scores + i));
    }
    V total = hn::Load(kD, totals);
    if (!hn::AllFalse(kD, hn::Gt(highest, hn::Set(kD, top)))) {
      const float new_top = hn::ReduceMax(kD, highest);
      const V factor = Exp2OfNegative(kD, hn::Set(kD, top - new_top));
      top = new_top;
      total = hn::Mul(total, factor);
      for (size_t i = 0; i < padded; i += kLanes) {
        hn::Store(hn::Mul(hn::Load(kD, out + i), factor), kD, out + i);
      }
    }
    const V shift = hn::Set(kD, top);
    HWY_UNROLL(4)
    for (size_t i = 0; i < kColumns; i += kLanes) {
      const V weight = Exp2OfNegative(kD, hn::Sub(hn::Load(kD, scores + i), shift));
      hn::Store(weight, kD, scores + i);
      total = hn::Add(total, weight);
    }
    hn::Store(total, kD, totals);
  }
};

// One block, with the neighbouring rows that have it.
struct SharedBlock {
  const BlockPlaces* places;
  size_t start;  // The position of places[0].
  size_t first_row;
  size_t rows;
  size_t begin;  // Some row sees each of places [begin, end).
  size_t end;
};

// The part of the block at `start` that a row sees.
std::pair<size_t, size_t> SeenPart(const AttentionRow& row, size_t start) {
  return {std::max(row.begin, start) - start, std::min(row.end - start, kBlockPositions)};
}

// Lists the rows' blocks in the order of their positions.
void ListBlocks(std::span<const AttentionRow> rows, std::vector<SharedBlock>& blocks) {
  blocks.clear();
  size_t from = rows[0].begin;
  size_t to = 0;
  for (const AttentionRow& row : rows) {
    from = std::min(from, row.begin);
    to = std::max(to, row.end);
  }
  for (size_t number = from / kBlockPositions; number * kBlockPositions < to; ++number) {
    const size_t start = number * kBlockPositions;
    for (size_t r = 0; r < rows.size(); ++r) {
      const AttentionRow& row = rows[r];
      if (row.end <= start || row.begin >= start + kBlockPositions) continue;
      const BlockPlaces* places = row.blocks[number - row.begin / kBlockPositions];
      const auto [begin, end] = SeenPart(row, start);
      SharedBlock* last = blocks.empty() ? nullptr : &blocks.back();
      if (last != nullptr && last->places == places && last->first_row + last->rows == r) {
        ++last->rows;
        last->begin = std::min(last->begin, begin);
        last->end = std::max(last->end, end);
      } else {
        blocks.push_back({places, start, r, 1, begin, end});
      }
    }
  }
}

struct alignas(64) Slice {
  float numbers[kColumns];
};

// A thread's working memory.
struct AttentionScratch {
  std::vector<SharedBlock> blocks;
  std::vector<RunningSoftmax> softmaxes;   // [queries]
  std::vector<Slice> queries;              // [queries][padded]
  std::vector<Slice> outs;                 // [queries][padded]
  std::vector<Slice> keys;                 // [padded][kBlockPositions]
  std::vector<const std::byte*> key_rows;  // [padded]
};

// The attention of some rows on one head, whose cache holds Number.
template <class Number>
class HeadAttention {
 public:
  HeadAttention(std::span<const AttentionRow> rows, size_t queries_per_row, const CachedHead& head,
                AttentionScratch& scratch)
      : rows_(rows),
        queries_per_row_(queries_per_row),
        head_(head),
        padded_(CeilDiv(head.size, kColumns) * kColumns),
        scratch_(scratch) {
    const size_t queries = rows.size() * queries_per_row;
    scratch.softmaxes.assign(queries, {});
    scratch.queries.resize(queries * padded_ / kColumns);
    scratch.outs.assign(queries * padded_ / kColumns, {});
    if (scratch.keys.size() < padded_) {
      scratch.keys.resize(padded_);
      scratch.key_rows.clear();
      for (const Slice& row : scratch.keys) {
        scratch.key_rows.push_back(reinterpret_cast<const std::byte*>(&row));
      }
    }
  }

  void Run(float scale) {
    const size_t queries = scratch_.softmaxes.size();
    for (size_t q = 0; q < queries; ++q) {
      const float* given = rows_[q / queries_per_row_].queries + q % queries_per_row_ * head_.size;
      Scale(given, scale * std::numbers::log2e_v<float>, Query(q));
    }
    ListBlocks(rows_, scratch_.blocks);
    const std::vector<SharedBlock>& blocks = scratch_.blocks;
    PrefetcherFor(blocks[0]).FetchAll();
    for (size_t i = 0; i < blocks.size(); ++i) {
      ahead_ = i + 1 < blocks.size() ? PrefetcherFor(blocks[i + 1]) : Ahead();
      AddBlock(blocks[i]);
    }
    for (size_t q = 0; q < queries; ++q) {
      const AttentionRow& row = rows_[q / queries_per_row_];
      const RunningSoftmax& softmax = scratch_.softmaxes[q];
      const float total = hn::ReduceSum(kD, hn::Load(kD, softmax.totals));
      Scale(Out(q), 1 / total, row.out + q % queries_per_row_ * head_.size);
      if (row.log_sums == nullptr) continue;
      row.log_sums[q % queries_per_row_] =
          softmax.top * std::numbers::ln2_v<float> + std::log(total);
    }
  }

 private:
  using Ahead = PrefetcherOf<Number>;

  float* Query(size_t q) { return scratch_.queries[q * padded_ / kColumns].numbers; }
  float* Out(size_t q) { return scratch_.outs[q * padded_ / kColumns].numbers; }

  void Scale(const float* from, float factor, float* to) const {
#pragma omp simd
    for (size_t i = 0; i < head_.size; ++i) to[i] = from[i] * factor;
  }

  // The part of each place of a block that lies `offset` bytes into the head.
  ScatteredRows RowsOf(const SharedBlock& block, size_t offset) const {
    return {block.places->data() + block.begin, block.end - block.begin, head_.offset + offset};
  }

  [[nodiscard]] Ahead PrefetcherFor(const SharedBlock& block) const {
    const ScatteredRows rows = RowsOf(block, 0);
    return {{rows.addresses, rows.count}, rows.offset, 2 * head_.bytes()};
  }

  // Makes the block's keys the columns of a matrix.
  void LoadKeys(const SharedBlock& block) {
    for (size_t part = block.begin / kLanes; part * kLanes < block.end; ++part) {
      const std::byte* keys[kLanes];
      for (size_t i = 0; i < kLanes; ++i) {
        keys[i] = (*block.places)[std::min(part * kLanes + i, block.end - 1)] + head_.offset;
      }
      // Two parts that end in the same key have the same keys.
      if (std::exchange(last_key_of_part_[part], keys[kLanes - 1]) == keys[kLanes - 1]) continue;
      TransposeKeys<Number>(keys, head_.size, scratch_.keys[0].numbers + part * kLanes, ahead_);
    }
  }

  void AddBlock(const SharedBlock& block) {
    LoadKeys(block);
    const ScatteredRows keys{scratch_.key_rows.data(), head_.size};
    const size_t end = (block.first_row + block.rows) * queries_per_row_;
    for (size_t first = block.first_row * queries_per_row_; first < end; first += kMostTileRows) {
      const size_t height = std::min(kMostTileRows, end - first);
      Slice scores[kMostTileRows];
      std::fill_n(scores, height, Slice{});
      kTileOfHeight<float, kColumns, Ahead>[height - 1](Query(first), padded_, keys,
                                                        scores[0].numbers, kColumns, ahead_);
      for (size_t q = first; q < first + height; ++q) {
        const auto [seen_begin, seen_end] = SeenPart(rows_[q / queries_per_row_], block.start);
        scratch_.softmaxes[q].Weigh(scores[q - first].numbers, seen_begin, seen_end, Out(q),
                                    padded_);
      }
      for (size_t column = 0; column < head_.size;) {
        const bool is_wide = column + kColumns <= head_.padded();
        const auto& tiles = is_wide ? kTileOfHeight<Number, kColumns, Ahead>
                                    : kTileOfHeight<Number, kHeadPadding, Ahead>;
        const ScatteredRows values = RowsOf(block, head_.bytes() + column * sizeof(Number));
        tiles[height - 1](scores[0].numbers + block.begin, kColumns, values, Out(first) + column,
                          padded_, ahead_);
        column += is_wide ? kColumns : kHeadPadding;
      }
    }
  }

  std::span<const AttentionRow> rows_;
  size_t queries_per_row_;
  CachedHead head_;
  size_t padded_;  // The size of a query and of an output in the scratch, in whole slices.
  AttentionScratch& scratch_;
  Ahead ahead_;
  const std::byte* last_key_of_part_[kBlockPositions / kLanes] = {};
};

bool StoreHalves(const float* numbers, size_t size, std::byte* to) {
  constexpr float kLargestHalf = 65504;
  const hn::Rebind<hwy::float16_t, decltype(kD)> halves;
  auto overflows = hn::MaskFalse(kD);
  for (size_t i = 0; i < size; i += kLanes) {
    const V some = hn::LoadN(kD, numbers + i, size - i);
    overflows = hn::Or(overflows, hn::Gt(hn::Abs(some), hn::Set(kD, kLargestHalf)));
    hn::Store(hn::DemoteTo(halves, some), halves, reinterpret_cast<hwy::float16_t*>(to) + i);
  }
  return hn::AllFalse(kD, overflows);
}

}  // namespace

bool StoreInCache(const float* key, const float* value, const CachedHead& head, std::byte* place) {
  std::byte* const key_place = place + head.offset;
  std::byte* const value_place = key_place + head.bytes();
  if (head.type == NumberType::kFloat16) {
    return StoreHalves(key, head.size, key_place) && StoreHalves(value, head.size, value_place);
  }
  std::copy_n(key, head.size, reinterpret_cast<float*>(key_place));
  std::copy_n(value, head.size, reinterpret_cast<float*>(value_place));
  return true;
}

void Attend(std::span<const AttentionRow> rows, size_t queries_per_row, const CachedHead& head,
            float scale) {
  thread_local AttentionScratch scratch;
  if (head.type == NumberType::kFloat16) {
    HeadAttention<hwy::float16_t>(rows, queries_per_row, head, scratch).Run(scale);
  } else if (head.type == NumberType::kBfloat16) {
    HeadAttention<hwy::bfloat16_t>(rows, queries_per_row, head, scratch).Run(scale);
  } else {
    HeadAttention<float>(rows, queries_per_row, head, scratch).Run(scale);
  }
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(StoreInCache);
HWY_EXPORT(Attend);

bool StoreInCache(const float* key, const float* value, const CachedHead& head, std::byte* place) {
  return HWY_DYNAMIC_DISPATCH(StoreInCache)(key, value, head, place);
}

void Attend(std::span<const AttentionRow> rows, size_t queries_per_row, const CachedHead& head,
            float scale) {
  HWY_DYNAMIC_DISPATCH(Attend)(rows, queries_per_row, head, scale);
}

}  // namespace decodelab
#endif
