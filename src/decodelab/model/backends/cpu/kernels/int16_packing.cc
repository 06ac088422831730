// Rounding weights and inputs to 16-bit integers, in the layouts that their product reads.
#include <array>
#include <cmath>
#include <cstring>

#include "decodelab/model/backends/cpu/kernels/int16_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/int16_packing.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kD;
constexpr size_t kLanes = hn::MaxLanes(kD);
using V = hn::Vec<decltype(kD)>;

constexpr float kLargestValue = 32767;
// 2^15.5 is 46,340.95, and rounding adds at most sqrt(kRun) / 2.
constexpr float kLargestNorm = 46300;

// `values` and `out` are [kRun]. Returns the step.
float RoundWholeRun(const float* values, int16_t* out) {
  constexpr size_t kChains = 4;  // So that an operation need not wait for the one before it.
  V tops[kChains];
  V sums[kChains];
  for (size_t c = 0; c < kChains; ++c) tops[c] = sums[c] = hn::Zero(kD);
  for (size_t i = 0; i < kRun; i += kChains * kLanes) {
    HWY_UNROLL(4)
    for (size_t c = 0; c < kChains; ++c) {
      tops[c] = hn::Max(tops[c], hn::Abs(hn::LoadU(kD, values + i + c * kLanes)));
    }
  }
  // With this floor a run of zeros needs no case of its own, and no factor overflows.
  const V top = hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3]));
  const float largest = std::max(hn::ReduceMax(kD, top), 1e-20F);

  // The norm is that of values / largest, whose squares cannot overflow.
  const V inverse = hn::Set(kD, 1 / largest);
  for (size_t i = 0; i < kRun; i += kChains * kLanes) {
    HWY_UNROLL(4)
    for (size_t c = 0; c < kChains; ++c) {
      const V x = hn::Mul(hn::LoadU(kD, values + i + c * kLanes), inverse);
      sums[c] = hn::MulAdd(x, x, sums[c]);
    }
  }
  const V sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  const float norm = std::sqrt(hn::ReduceSum(kD, sum));
  if (std::isnan(norm)) return NAN;

  const float step = largest * std::max(norm / kLargestNorm, 1 / kLargestValue);
  const V factor = hn::Set(kD, 1 / step);
  const hn::Repartition<int16_t, decltype(kD)> shorts;
  for (size_t i = 0; i < kRun; i += 2 * kLanes) {
    const auto low = hn::NearestInt(hn::Mul(hn::LoadU(kD, values + i), factor));
    const auto high = hn::NearestInt(hn::Mul(hn::LoadU(kD, values + i + kLanes), factor));
    hn::StoreU(hn::OrderedDemote2To(shorts, low, high), shorts, out + i);
  }
  return step;
}

}  // namespace

// A short run is padded with zeros.
float RoundRun(std::span<const float> values, int16_t* out) {
  if (values.size() == kRun) return RoundWholeRun(values.data(), out);
  std::array<float, kRun> padded{};
  std::ranges::copy(values, padded.begin());
  return RoundWholeRun(padded.data(), out);
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {
namespace {

HWY_EXPORT(RoundRun);

std::span<const float> RunOf(std::span<const float> values, size_t run) {
  return values.subspan(run * kRun, std::min(kRun, values.size() - run * kRun));
}

}  // namespace

size_t Int16Weights::Floats(size_t inputs, size_t outputs) {
  return CeilDiv(outputs, kStrip) * kStrip * (CeilDiv(inputs, 2) + CeilDiv(inputs, kRun) + 1);
}

int16_t* Int16Weights::At(size_t run, size_t output) const {
  size_t pair = output / kStrip * kStrip * CeilDiv(inputs_, 2);  // The strip.
  pair += run * kStrip * (kRun / 2);                             // Its run.
  pair += output % kStrip / kPanel * kPanel * PairsIn(run);      // Its panel.
  return reinterpret_cast<int16_t*>(data_) + 2 * (pair + output % kPanel);
}

float* Int16Weights::Step(size_t run, size_t output) const {
  float* steps = data_ + strips() * kStrip * CeilDiv(inputs_, 2);
  return steps + (output / kStrip * runs() + run) * kStrip + output % kStrip;
}

float* Int16Weights::bias() const { return Step(0, strips() * kStrip); }

void Int16Weights::SetColumn(size_t run, size_t output, std::span<const float> values) const {
  std::array<int16_t, kRun> rounded;
  *Step(run, output) = HWY_DYNAMIC_DISPATCH(RoundRun)(values, rounded.data());
  int16_t* column = At(run, output);
  for (size_t i = 0; i < values.size(); i += 2) {
    std::memcpy(column + i * kPanel, &rounded[i], 2 * sizeof(int16_t));
  }
}

void Int16Weights::SetRun(size_t run, std::span<const float> values) const {
  const size_t length = values.size() / outputs_;
  std::array<std::array<float, kRun>, kPanel> columns;
  for (size_t first = 0; first < outputs_; first += kPanel) {
    const size_t width = std::min(kPanel, outputs_ - first);
    for (size_t i = 0; i < length; ++i) {
      for (size_t j = 0; j < width; ++j) columns[j][i] = values[i * outputs_ + first + j];
    }
    for (size_t j = 0; j < width; ++j) SetColumn(run, first + j, {columns[j].data(), length});
  }
}

void Int16Weights::SetOutputs(size_t first, std::span<const float> values) const {
  for (size_t run = 0; run < runs(); ++run) {
    for (size_t j = 0; j < values.size() / inputs_; ++j) {
      SetColumn(run, first + j, RunOf(values.subspan(j * inputs_, inputs_), run));
    }
  }
}

void Int16Weights::GetOutput(size_t output, std::span<float> values) const {
  for (size_t run = 0; run < runs(); ++run) {
    const int16_t* column = At(run, output);
    const float step = *Step(run, output);
    for (size_t i = 0; i < RunOf(values, run).size(); ++i) {
      const int16_t rounded = column[i / 2 * 2 * kPanel + i % 2];
      values[run * kRun + i] = step * static_cast<float>(rounded);
    }
  }
}

size_t Int16Rows::RowBytes(size_t inputs) {
  return CeilDiv(inputs, kRun) * (kRun * sizeof(int16_t) + sizeof(float));
}

void Int16Rows::Set(ThreadPool& thread_pool, size_t rows, size_t inputs, MatrixView in) {
  const size_t runs = CeilDiv(inputs, kRun);
  if (steps_.size() < runs * rows) {
    values_ = std::vector<int16_t>(runs * rows * kRun);
    steps_ = std::vector<float>(runs * rows);
  }
  rows_ = rows;
  constexpr size_t kRowsAtOnce = 16;
  thread_pool.For(CeilDiv(rows, kRowsAtOnce), [&](size_t part) {
    for (size_t r = part * kRowsAtOnce; r < std::min(rows, (part + 1) * kRowsAtOnce); ++r) {
      for (size_t run = 0; run < runs; ++run) {
        const size_t at = run * rows + r;
        steps_[at] =
            HWY_DYNAMIC_DISPATCH(RoundRun)(RunOf({in[r], inputs}, run), &values_[at * kRun]);
      }
    }
  });
}

}  // namespace decodelab
#endif
