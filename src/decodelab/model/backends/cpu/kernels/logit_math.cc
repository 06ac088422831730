#include "decodelab/model/backends/cpu/kernels/logit_math.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/logit_math.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "decodelab/model/backends/cpu/kernels/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kD;
constexpr size_t kLanes = hn::MaxLanes(kD);
using V = hn::Vec<decltype(kD)>;

// The vector at `at`, with `padding` past the end.
HWY_INLINE V LoadPadded(std::span<const float> row, size_t at, float padding = kRemoved) {
  if (HWY_LIKELY(at + kLanes <= row.size())) return hn::LoadU(kD, &row[at]);
  return hn::LoadNOr(hn::Set(kD, padding), kD, &row[at], row.size() - at);
}

// Stores as much of `v` at `at` as fits in the row.
HWY_INLINE void StoreClipped(V v, std::span<float> row, size_t at) {
  if (HWY_LIKELY(at + kLanes <= row.size())) {
    hn::StoreU(v, kD, &row[at]);
  } else {
    hn::StoreN(v, kD, &row[at], row.size() - at);
  }
}

std::span<const float> Block(std::span<const float> row, size_t b) {
  return row.subspan(b * kBlock, std::min(kBlock, row.size() - b * kBlock));
}

// This function and the next give the sum of exp(logit - top) over a block.
double MassInDoubles(std::span<const float> block, float top) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;  // With as many lanes as `doubles`.
  const auto floor = hn::Set(doubles, -700.0);        // Not far below this, exp underflows.
  auto sum = hn::Zero(doubles);
  for (size_t i = 0; i < block.size(); i += hn::Lanes(doubles)) {
    const auto logits = hn::LoadNOr(hn::Set(floats, kRemoved), floats, &block[i], block.size() - i);
    const auto shifted = hn::Sub(hn::PromoteTo(doubles, logits), hn::Set(doubles, top));
    const auto weights = hn::Exp(doubles, hn::Max(shifted, floor));
    sum = hn::Add(sum, hn::IfThenElseZero(hn::Gt(shifted, floor), weights));
  }
  return hn::ReduceSum(doubles, sum);
}

double MassInFloats(std::span<const float> block, float top) {
  V sum = hn::Zero(kD);
  for (size_t i = 0; i < block.size(); i += kLanes) {
    sum = hn::Add(sum, ExpOfNegative(kD, hn::Sub(LoadPadded(block, i), hn::Set(kD, top))));
  }
  return hn::ReduceSum(kD, sum);
}

HWY_INLINE V LoadLogprobs(const NormalizedRow& row, size_t at) {
  const V shifted = hn::Sub(LoadPadded(row.logits, at), hn::Set(kD, row.top));
  return hn::Sub(shifted, hn::Set(kD, row.log_total));
}

// (d - 1 + exp(-d)) for small d, by its series.
HWY_INLINE V KlTermOfSmallRatio(V d) {
  V sum = hn::Set(kD, -1.0F / 120);
  for (const float coefficient : {1.0F / 24, -1.0F / 6, 1.0F / 2}) {
    sum = hn::MulAdd(sum, d, hn::Set(kD, coefficient));
  }
  return hn::Mul(sum, hn::Mul(d, d));
}

}  // namespace

float BlockMaxima(std::span<const float> logits, std::span<float> maxima) {
  float top = kRemoved;
  for (size_t b = 0; b < maxima.size(); ++b) {
    const std::span<const float> block = Block(logits, b);
    V largest = hn::Set(kD, kRemoved);
    for (size_t i = 0; i < block.size(); i += kLanes) {
      largest = hn::Max(largest, LoadPadded(block, i));
    }
    maxima[b] = hn::ReduceMax(kD, largest);
    top = std::max(top, maxima[b]);
  }
  return top;
}

double BlockMasses(std::span<const float> logits, std::span<const float> maxima, float top,
                   std::span<double> masses) {
  // Doubles are slower. They are used for every block if a truncation has left few, and otherwise
  // for the blocks whose largest logit is near the top.
  const size_t blocks_left = maxima.size() - std::ranges::count(maxima, kRemoved);
  const bool few_blocks = blocks_left <= 64;
  double total = 0;
  for (size_t b = 0; b < maxima.size(); ++b) {
    const float gap = top - maxima[b];
    if (gap > 80) {  // Where ExpOfNegative gives 0.
      masses[b] = 0;
    } else if (few_blocks || gap < 3) {
      masses[b] = MassInDoubles(Block(logits, b), top);
    } else {
      masses[b] = MassInFloats(Block(logits, b), top);
    }
    total += masses[b];
  }
  return total;
}

void Exponentials(std::span<const float> logits, float top, std::span<float> out) {
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    StoreClipped(ExpOfNegative(kD, hn::Sub(LoadPadded(logits, i), hn::Set(kD, top))), out, i);
  }
}

double WeightedLogitSum(std::span<const float> logits, float top) {
  double total = 0;
  for (size_t b = 0; b * kBlock < logits.size(); ++b) {
    const std::span<const float> block = Block(logits, b);
    V sum = hn::Zero(kD);
    for (size_t i = 0; i < block.size(); i += kLanes) {
      const V shifted = hn::Sub(LoadPadded(block, i), hn::Set(kD, top));
      // Without a floor, a removed token would add 0 * -infinity, which is NaN.
      const V x = hn::Max(shifted, hn::Set(kD, -100.0F));
      sum = hn::MulAdd(ExpOfNegative(kD, x), x, sum);
    }
    total += hn::ReduceSum(kD, sum);
  }
  return total;
}

void Divide(std::span<float> logits, float divisor) {
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    StoreClipped(hn::Div(LoadPadded(logits, i), hn::Set(kD, divisor)), logits, i);
  }
}

void RemoveBelow(std::span<float> logits, float floor) {
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const V x = LoadPadded(logits, i);
    const V kept = hn::IfThenElse(hn::Lt(x, hn::Set(kD, floor)), hn::Set(kD, kRemoved), x);
    StoreClipped(kept, logits, i);
  }
}

void RemoveUnless(std::span<float> logits, std::span<const uint64_t> allowed) {
  static_assert(kLanes <= 32 && 64 % kLanes == 0, "a vector's bits fit in a lane, and in one word");
  constexpr hn::RebindToUnsigned<decltype(kD)> kBits;
  const auto bit_of_lane = hn::Shl(hn::Set(kBits, 1), hn::Iota(kBits, 0));
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const auto bits = static_cast<uint32_t>(allowed[i / 64] >> (i % 64));
    const auto keep = hn::RebindMask(kD, hn::TestBit(hn::Set(kBits, bits), bit_of_lane));
    StoreClipped(hn::IfThenElse(keep, LoadPadded(logits, i), hn::Set(kD, kRemoved)), logits, i);
  }
}

void Sharpen(std::span<float> logits, float top, float power) {
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const V shifted = hn::Sub(LoadPadded(logits, i), hn::Set(kD, top));
    StoreClipped(hn::Mul(shifted, hn::Set(kD, power)), logits, i);
  }
}

void AddLogprobs(const NormalizedRow& row, float weight, float floor, std::span<float> out) {
  for (size_t i = 0; i < out.size(); i += kLanes) {
    const V logprobs = hn::Max(LoadLogprobs(row, i), hn::Set(kD, floor));
    StoreClipped(hn::MulAdd(logprobs, hn::Set(kD, weight), LoadPadded(out, i)), out, i);
  }
}

void AddProbabilities(const NormalizedRow& row, float weight, std::span<float> out) {
  const V log_weight = hn::Set(kD, std::log(weight));
  for (size_t i = 0; i < out.size(); i += kLanes) {
    const V added = hn::Add(LoadLogprobs(row, i), log_weight);
    const V before = LoadPadded(out, i);
    const V larger = hn::Max(added, before);
    // If both are -infinity, their gap is NaN, of which ExpOfNegative gives 0.
    const V ratio = ExpOfNegative(kD, hn::Sub(hn::Min(added, before), larger));
    StoreClipped(hn::Add(larger, hn::Log1p(kD, ratio)), out, i);
  }
}

// It sums p log(p / q) - p + q, whose last two terms add up to nothing. Then no term is negative,
// and rounding in the two totals cannot swamp the divergence between nearly equal rows.
RowDistances MeasureDistances(const NormalizedRow& p, const NormalizedRow& q) {
  const V removed = hn::Set(kD, kRemoved);
  const size_t size = p.logits.size();
  double kl = 0;
  double gaps = 0;
  for (size_t block = 0; block < size; block += kBlock) {
    V block_kl = hn::Zero(kD);
    V block_gaps = hn::Zero(kD);
    for (size_t i = block; i < std::min(size, block + kBlock); i += kLanes) {
      const V log_p = LoadLogprobs(p, i);
      const V log_q = LoadLogprobs(q, i);
      const auto in_p = hn::Gt(log_p, removed);
      const auto in_q = hn::Gt(log_q, removed);
      if (!hn::AllFalse(kD, hn::AndNot(in_q, in_p))) kl = INFINITY;

      const auto in_both = hn::And(in_p, in_q);
      const V log_ratio = hn::IfThenElseZero(in_both, hn::Sub(log_p, log_q));
      const V probability = ExpOfNegative(kD, log_p);
      const V gap = hn::Sub(ExpOfNegative(kD, log_q), probability);
      const auto is_close = hn::And(in_both, hn::Lt(hn::Abs(log_ratio), hn::Set(kD, 0.1F)));
      const V term = hn::IfThenElse(is_close, hn::Mul(probability, KlTermOfSmallRatio(log_ratio)),
                                    hn::MulAdd(probability, log_ratio, gap));
      block_kl = hn::Add(block_kl, term);
      block_gaps = hn::Add(block_gaps, hn::Abs(gap));
    }
    kl += hn::ReduceSum(kD, block_kl);
    gaps += hn::ReduceSum(kD, block_gaps);
  }
  return {std::max(0.0, kl), std::min(1.0, gaps / 2)};
}

size_t CountAbove(std::span<const float> logits, float value) {
  size_t count = 0;
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    count += hn::CountTrue(kD, hn::Gt(LoadPadded(logits, i), hn::Set(kD, value)));
  }
  return count;
}

bool AllFinite(std::span<const float> values) {
  for (size_t i = 0; i < values.size(); i += kLanes) {
    if (!hn::AllTrue(kD, hn::IsFinite(LoadPadded(values, i, 0)))) return false;
  }
  return true;
}

const char* Target() { return hwy::TargetName(HWY_TARGET); }

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(BlockMaxima);
HWY_EXPORT(BlockMasses);
HWY_EXPORT(Exponentials);
HWY_EXPORT(WeightedLogitSum);
HWY_EXPORT(Divide);
HWY_EXPORT(RemoveBelow);
HWY_EXPORT(RemoveUnless);
HWY_EXPORT(Sharpen);
HWY_EXPORT(AddLogprobs);
HWY_EXPORT(AddProbabilities);
HWY_EXPORT(MeasureDistances);
HWY_EXPORT(CountAbove);
HWY_EXPORT(AllFinite);
HWY_EXPORT(Target);

float BlockMaxima(std::span<const float> logits, std::span<float> maxima) {
  return HWY_DYNAMIC_DISPATCH(BlockMaxima)(logits, maxima);
}
double BlockMasses(std::span<const float> logits, std::span<const float> maxima, float top,
                   std::span<double> masses) {
  return HWY_DYNAMIC_DISPATCH(BlockMasses)(logits, maxima, top, masses);
}
void Exponentials(std::span<const float> logits, float top, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(Exponentials)(logits, top, out);
}
double WeightedLogitSum(std::span<const float> logits, float top) {
  return HWY_DYNAMIC_DISPATCH(WeightedLogitSum)(logits, top);
}
void Divide(std::span<float> logits, float divisor) {
  HWY_DYNAMIC_DISPATCH(Divide)(logits, divisor);
}
void RemoveBelow(std::span<float> logits, float floor) {
  HWY_DYNAMIC_DISPATCH(RemoveBelow)(logits, floor);
}
void RemoveUnless(std::span<float> logits, std::span<const uint64_t> allowed) {
  HWY_DYNAMIC_DISPATCH(RemoveUnless)(logits, allowed);
}
void Sharpen(std::span<float> logits, float top, float power) {
  HWY_DYNAMIC_DISPATCH(Sharpen)(logits, top, power);
}
void AddLogprobs(const NormalizedRow& row, float weight, float floor, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(AddLogprobs)(row, weight, floor, out);
}
void AddProbabilities(const NormalizedRow& row, float weight, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(AddProbabilities)(row, weight, out);
}
RowDistances MeasureDistances(const NormalizedRow& p, const NormalizedRow& q) {
  return HWY_DYNAMIC_DISPATCH(MeasureDistances)(p, q);
}
size_t CountAbove(std::span<const float> logits, float value) {
  return HWY_DYNAMIC_DISPATCH(CountAbove)(logits, value);
}
bool AllFinite(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(AllFinite)(values); }
std::string VectorTarget() { return HWY_DYNAMIC_DISPATCH(Target)(); }

}  // namespace decodelab
#endif
