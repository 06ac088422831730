#include "decodelab/model/backends/cpu/kernels/number_type.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decodelab/model/backends/cpu/kernels/number_type.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set.
//
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace decodelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// NaN and the infinities are the numbers that have every bit of their exponent set.
template <class Bits>
bool NoExponentIsFull(std::span<const std::byte> stored, Bits exponent_bits) {
  const hn::ScalableTag<Bits> d;
  const auto* numbers = reinterpret_cast<const Bits*>(stored.data());
  const size_t count = stored.size() / sizeof(Bits);
  const auto exponent = hn::Set(d, exponent_bits);
  auto full = hn::MaskFalse(d);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto bits = hn::LoadN(d, numbers + i, count - i);
    full = hn::Or(full, hn::Eq(hn::And(bits, exponent), exponent));
  }
  return hn::AllFalse(d, full);
}

template <class Number>
void WidenNumbers(std::span<const std::byte> stored, std::span<float> values) {
  const hn::ScalableTag<float> floats;
  const hn::Rebind<uint16_t, decltype(floats)> halves;
  const hn::Rebind<Number, decltype(floats)> numbers;
  const auto* from = reinterpret_cast<const uint16_t*>(stored.data());
  for (size_t i = 0; i < values.size(); i += hn::Lanes(floats)) {
    const auto narrow = hn::BitCast(numbers, hn::LoadN(halves, from + i, values.size() - i));
    hn::StoreN(hn::PromoteTo(floats, narrow), floats, &values[i], values.size() - i);
  }
}

}  // namespace

void WidenStored(NumberType type, std::span<const std::byte> stored, std::span<float> values) {
  if (type == NumberType::kFloat16) WidenNumbers<hwy::float16_t>(stored, values);
  if (type == NumberType::kBfloat16) WidenNumbers<hwy::bfloat16_t>(stored, values);
  if (type == NumberType::kFloat32) {
    std::ranges::copy(stored, std::as_writable_bytes(values).begin());
  }
}

bool AllStoredFinite(NumberType type, std::span<const std::byte> stored) {
  if (type == NumberType::kFloat32) return NoExponentIsFull<uint32_t>(stored, 0x7F800000);
  return NoExponentIsFull<uint16_t>(stored, type == NumberType::kFloat16 ? 0x7C00 : 0x7F80);
}

}  // namespace decodelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace decodelab {
namespace {

template <class Number>
float WidenFrom(const std::byte* stored) {
  Number number;
  hwy::CopyBytes<sizeof number>(stored, &number);
  return hwy::ConvertScalarTo<float>(number);
}

}  // namespace

float Widen(NumberType type, const std::byte* stored) {
  if (type == NumberType::kFloat16) return WidenFrom<hwy::float16_t>(stored);
  if (type == NumberType::kBfloat16) return WidenFrom<hwy::bfloat16_t>(stored);
  return WidenFrom<float>(stored);
}

HWY_EXPORT(WidenStored);
HWY_EXPORT(AllStoredFinite);

void Widen(NumberType type, std::span<const std::byte> stored, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(WidenStored)(type, stored, values);
}

bool AllFinite(NumberType type, std::span<const std::byte> stored) {
  return HWY_DYNAMIC_DISPATCH(AllStoredFinite)(type, stored);
}

}  // namespace decodelab
#endif
