#include "decodelab/model/backends/cpu/kernels/epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/epilogue.cc"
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

// exp(x), with x held within 40 of zero. Past that an activation no longer changes in float32, and
// the bound keeps slow subnormal numbers out of the next product.
HWY_INLINE V BoundedExp(V x) {
  return hn::Exp(kD, hn::Clamp(x, hn::Set(kD, -40.0F), hn::Set(kD, 40.0F)));
}

HWY_INLINE V Silu(V x) { return hn::Div(x, hn::Add(hn::Set(kD, 1.0F), BoundedExp(hn::Neg(x)))); }

// x (1 + tanh u) / 2 equals x / (1 + exp(-2u)), which is computed here with -2u = slope * x.
HWY_INLINE V GeluTanh(V x) {
  const V slope = hn::MulAdd(hn::Mul(x, x), hn::Set(kD, -0.0713548163F), hn::Set(kD, -1.59576912F));
  return hn::Div(x, hn::Add(hn::Set(kD, 1.0F), BoundedExp(hn::Mul(x, slope))));
}

// x times the normal distribution function. Its tail is formula 26.2.17 of Abramowitz and Stegun,
// whose error is under 7.5e-8.
HWY_INLINE V GeluErf(V x) {
  const V one = hn::Set(kD, 1.0F);
  const V t = hn::Div(one, hn::MulAdd(hn::Set(kD, 0.2316419F), hn::Abs(x), one));
  V polynomial = hn::Set(kD, 1.330274429F);
  for (const float coefficient : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
    polynomial = hn::MulAdd(polynomial, t, hn::Set(kD, coefficient));
  }
  const V exponent = hn::Mul(hn::Mul(x, x), hn::Set(kD, -0.5F));
  const V density = hn::Mul(hn::Set(kD, 0.398942280F), BoundedExp(exponent));
  const V tail = hn::Mul(density, hn::Mul(polynomial, t));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(kD)), tail, hn::Sub(one, tail)));
}

HWY_INLINE V Relu(V x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kD)), x);  // Max could hide a NaN.
}

// sums[count] = activate(sums)
template <V (*kActivate)(V)>
void ActivateAll(float* sums, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    hn::Store(kActivate(hn::Load(kD, sums + i)), kD, sums + i);
  }
}

template <Write kWrite>
HWY_INLINE V Combine(V z, V old) {
  if constexpr (kWrite == Write::kAdd) return hn::Add(z, old);
  if constexpr (kWrite == Write::kMultiply) return hn::Mul(z, old);
  return z;
}

template <Write kWrite>
void WriteRows(const float* sums, size_t rows, size_t width, MatrixView out) {
  for (size_t r = 0; r < rows; ++r) {
    const float* from = sums + r * kStrip;
    float* to = out[r];
    size_t j = 0;
    for (; j + kLanes <= width; j += kLanes) {
      hn::StoreU(Combine<kWrite>(hn::Load(kD, from + j), hn::LoadU(kD, to + j)), kD, to + j);
    }
    if (j == width) continue;
    const V old = hn::LoadN(kD, to + j, width - j);
    hn::StoreN(Combine<kWrite>(hn::Load(kD, from + j), old), kD, to + j, width - j);
  }
}

}  // namespace

void ApplyEpilogue(Epilogue epilogue, float* sums, size_t rows, size_t width, MatrixView out) {
  const size_t count = rows * kStrip;
  switch (epilogue.activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      ActivateAll<Relu>(sums, count);
      break;
    case Activation::kSilu:
      ActivateAll<Silu>(sums, count);
      break;
    case Activation::kGeluErf:
      ActivateAll<GeluErf>(sums, count);
      break;
    case Activation::kGeluTanh:
      ActivateAll<GeluTanh>(sums, count);
      break;
  }
  if (epilogue.write == Write::kStore) WriteRows<Write::kStore>(sums, rows, width, out);
  if (epilogue.write == Write::kAdd) WriteRows<Write::kAdd>(sums, rows, width, out);
  if (epilogue.write == Write::kMultiply) WriteRows<Write::kMultiply>(sums, rows, width, out);
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {

HWY_EXPORT(ApplyEpilogue);

void ApplyEpilogue(Epilogue epilogue, float* sums, size_t rows, size_t width, MatrixView out) {
  HWY_DYNAMIC_DISPATCH(ApplyEpilogue)(epilogue, sums, rows, width, out);
}

}  // namespace decodelab
#endif
