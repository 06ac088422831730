#include "decodelab/model/backends/cpu/kernels/norms.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/norms.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The mean of x - center, or of its square. The terms are floats, and go into eight sums of
// doubles.
template <bool kSquared>
double MeanAround(float center, const float* x, size_t count) {
  constexpr size_t kSums = 8;
  constexpr hn::CappedTag<double, kSums> kDoubles;
  constexpr hn::Rebind<float, decltype(kDoubles)> kFloats;
  constexpr size_t kLanes = hn::MaxLanes(kDoubles);
  HWY_ALIGN double sums[kSums] = {};
  size_t i = 0;
  for (; i + kSums <= count; i += kSums) {
    HWY_UNROLL(4)
    for (size_t j = 0; j < kSums; j += kLanes) {
      auto term = hn::Sub(hn::LoadU(kFloats, x + i + j), hn::Set(kFloats, center));
      if constexpr (kSquared) term = hn::Mul(term, term);
      hn::Store(hn::Add(hn::Load(kDoubles, sums + j), hn::PromoteTo(kDoubles, term)), kDoubles,
                sums + j);
    }
  }
  double total = 0;
  for (; i < count; ++i) total += kSquared ? (x[i] - center) * (x[i] - center) : x[i] - center;
  for (const double sum : sums) total += sum;
  return total / static_cast<double>(count);
}

// out = (x - center) / sqrt(the mean of its square + epsilon) * gain, plus the bias if there is
// one.
void Rescale(const float* x, float center, std::span<const float> gain, const float* bias,
             double epsilon, float* out) {
  const size_t count = gain.size();
  const auto scale =
      static_cast<float>(1 / std::sqrt(MeanAround<true>(center, x, count) + epsilon));
  const hn::ScalableTag<float> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto centered = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, center));
    const auto scaled = hn::Mul(hn::Mul(centered, hn::Set(d, scale)), hn::LoadU(d, &gain[i]));
    hn::StoreU(bias != nullptr ? hn::Add(scaled, hn::LoadU(d, bias + i)) : scaled, d, out + i);
  }
  for (; i < count; ++i) {
    const float scaled = (x[i] - center) * scale * gain[i];
    out[i] = bias != nullptr ? scaled + bias[i] : scaled;
  }
}

}  // namespace

void RmsNorm(const float* x, std::span<const float> gain, double epsilon, float* out) {
  Rescale(x, 0, gain, nullptr, epsilon, out);
}

void LayerNorm(const float* x, std::span<const float> gain, const float* bias, double epsilon,
               float* out) {
  const auto mean = static_cast<float>(MeanAround<false>(0, x, gain.size()));
  Rescale(x, mean, gain, bias, epsilon, out);
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(RmsNorm);
HWY_EXPORT(LayerNorm);

void RmsNorm(const float* x, std::span<const float> gain, double epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(RmsNorm)(x, gain, epsilon, out);
}
void LayerNorm(const float* x, std::span<const float> gain, const float* bias, double epsilon,
               float* out) {
  HWY_DYNAMIC_DISPATCH(LayerNorm)(x, gain, bias, epsilon, out);
}

}  // namespace decodelab
#endif
