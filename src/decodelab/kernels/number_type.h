// The types in which weights are stored. Arithmetic is always in float32, which holds them all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace decodelab {

enum class NumberType : uint8_t { kFloat32, kFloat16, kBfloat16 };

constexpr size_t BytesOf(NumberType type) { return type == NumberType::kFloat32 ? 4 : 2; }

// The number at `stored`, exactly.
float Widen(NumberType type, const std::byte* stored);
bool AllFinite(NumberType type, std::span<const std::byte> stored);

}  // namespace decodelab
