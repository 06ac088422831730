// Integer arithmetic.
#pragma once

#include <cstddef>

namespace decodelab {

constexpr size_t CeilDiv(size_t a, size_t b) { return (a + b - 1) / b; }

}  // namespace decodelab
