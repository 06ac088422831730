// The exponential that softmax needs, for files that Highway compiles once for each target.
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

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
