// The types in which weights are stored, and in which their products are computed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace decodelab {

// That of a model's matrix products. All else is computed in float32.
enum class Precision : uint8_t {
  kFloat32,
  kInt16,     // On the tuned backend: see int16_product.h.
  kBfloat16,  // On the portable backend. Sums stay float32.
};

// That of stored weights, or of the cache. float32 holds every value of the other two exactly.
enum class NumberType : uint8_t { kFloat32, kFloat16, kBfloat16 };

constexpr size_t BytesOf(NumberType type) { return type == NumberType::kFloat32 ? 4 : 2; }

// The number at `stored`, exactly.
float Widen(NumberType type, const std::byte* stored);
// `values` is as long as `stored` has numbers.
void Widen(NumberType type, std::span<const std::byte> stored, std::span<float> values);
bool AllFinite(NumberType type, std::span<const std::byte> stored);

}  // namespace decodelab
