// The activations, for files that Highway compiles once for each target.
#if defined(DECODELAB_KERNELS_ACTIVATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DECODELAB_KERNELS_ACTIVATION_INL_H_
#undef DECODELAB_KERNELS_ACTIVATION_INL_H_
#else
#define DECODELAB_KERNELS_ACTIVATION_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "decodelab/kernels/activation.h"

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// exp(x), with x held within 40 of zero. Past that an activation no longer changes in float32, and
// the bound keeps slow subnormal numbers out of the next product.
template <class D, class V>
HWY_INLINE V BoundedExp(D d, V x) {
  return hn::Exp(d, hn::Clamp(x, hn::Set(d, -40.0F), hn::Set(d, 40.0F)));
}

template <class D, class V>
HWY_INLINE V Silu(D d, V x) {
  return hn::Div(x, hn::Add(hn::Set(d, 1.0F), BoundedExp(d, hn::Neg(x))));
}

// x (1 + tanh u) / 2 equals x / (1 + exp(-2u)), which is computed here with -2u = slope * x.
template <class D, class V>
HWY_INLINE V GeluTanh(D d, V x) {
  const V slope = hn::MulAdd(hn::Mul(x, x), hn::Set(d, -0.0713548163F), hn::Set(d, -1.59576912F));
  return hn::Div(x, hn::Add(hn::Set(d, 1.0F), BoundedExp(d, hn::Mul(x, slope))));
}

// x times the normal distribution function. Its tail is formula 26.2.17 of Abramowitz and Stegun,
// whose error is under 7.5e-8.
template <class D, class V>
HWY_INLINE V GeluErf(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V t = hn::Div(one, hn::MulAdd(hn::Set(d, 0.2316419F), hn::Abs(x), one));
  V polynomial = hn::Set(d, 1.330274429F);
  for (const float coefficient : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
    polynomial = hn::MulAdd(polynomial, t, hn::Set(d, coefficient));
  }
  const V exponent = hn::Mul(hn::Mul(x, x), hn::Set(d, -0.5F));
  const V density = hn::Mul(hn::Set(d, 0.398942280F), BoundedExp(d, exponent));
  const V tail = hn::Mul(density, hn::Mul(polynomial, t));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail)));
}

template <class D, class V>
HWY_INLINE V Activate(D d, Activation activation, V x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x);  // Max could hide a NaN.
    case Activation::kSilu:
      return Silu(d, x);
    case Activation::kGeluErf:
      return GeluErf(d, x);
    case Activation::kGeluTanh:
      return GeluTanh(d, x);
  }
  return x;
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
