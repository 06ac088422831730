// The innermost step of a matrix product, for files that Highway compiles once for each target.
#if defined(DECODELAB_KERNELS_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DECODELAB_KERNELS_TILE_INL_H_
#undef DECODELAB_KERNELS_TILE_INL_H_
#else
#define DECODELAB_KERNELS_TILE_INL_H_
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {

// sum += x * w. With AVX2 the compiler would move the sums between registers, and spill some.
template <class V>
HWY_INLINE void AddProduct(V x, V w, V& sum) {
#if HWY_TARGET == HWY_AVX2
  auto total = sum.raw;  // A member as an operand would keep all the sums in memory.
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(total) : "x"(x.raw), "x"(w.raw));
  sum.raw = total;
#else
  sum = hwy::HWY_NAMESPACE::MulAdd(x, w, sum);
#endif
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
