// The types in which weights are stored. float32 holds them all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace decodelab {

enum class NumberType : uint8_t { kFloat32, kFloat16, kBfloat16 };

constexpr size_t BytesOf(NumberType type) { return type == NumberType::kFloat32 ? 4 : 2; }

// The number at `stored`, exactly.
float Widen(NumberType type, const std::byte* stored);
// `values` is as long as `stored` has numbers.
void Widen(NumberType type, std::span<const std::byte> stored, std::span<float> values);
bool AllFinite(NumberType type, std::span<const std::byte> stored);

}  // namespace decodelab
