// The exponentials that softmax needs, for files that Highway compiles once for each target.
#if defined(DECODELAB_KERNELS_EXP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DECODELAB_KERNELS_EXP_INL_H_
#undef DECODELAB_KERNELS_EXP_INL_H_
#else
#define DECODELAB_KERNELS_EXP_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {

// exp(x) for x <= 0. Below -80 it is 0, which keeps slow subnormal numbers out of later products.
template <class D, class V>
HWY_INLINE V ExpOfNegative(D d, V x) {
  namespace hn = hwy::HWY_NAMESPACE;
  const V floor = hn::Set(d, -80.0F);
  return hn::IfThenElseZero(hn::Gt(x, floor), hn::Exp(d, hn::Max(x, floor)));
}

// 2^x for x <= 0, in half as many instructions, and 0 below -115. The polynomial is that of Cephes'
// exp2f, with a relative error under 2e-7.
template <class D, class V>
HWY_INLINE V Exp2OfNegative(D d, V x) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::RebindToUnsigned<D> bits;
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the lowest bits.
  const V rounder = hn::Set(d, 0x1.8p23F);
  const V rounded = hn::Add(x, rounder);
  const V fraction = hn::Sub(x, hn::Sub(rounded, rounder));
  V power = hn::Set(d, 1.535336188e-4F);
  HWY_UNROLL(6)
  for (const float coefficient : {1.339887440e-3F, 9.618437358e-3F, 5.550332471e-2F,
                                  2.402264791e-1F, 6.931472029e-1F, 1.0F}) {
    power = hn::MulAdd(power, fraction, hn::Set(d, coefficient));
  }
  const auto scaled =
      hn::Add(hn::BitCast(bits, power), hn::ShiftLeft<23>(hn::BitCast(bits, rounded)));
  return hn::IfThenElseZero(hn::Gt(x, hn::Set(d, -115.0F)), hn::BitCast(d, scaled));
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
