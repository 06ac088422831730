// Integer arithmetic.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace decodelab {

constexpr size_t CeilDiv(size_t a, size_t b) { return (a + b - 1) / b; }

// Even parts of at most `most` items, as a small last one would be slow.
template <class T>
std::vector<std::span<const T>> EvenParts(std::span<const T> items, size_t most) {
  std::vector<std::span<const T>> parts(CeilDiv(items.size(), most));
  for (size_t i = 0; i < parts.size(); ++i) {
    const size_t begin = items.size() * i / parts.size();
    parts[i] = items.subspan(begin, items.size() * (i + 1) / parts.size() - begin);
  }
  return parts;
}

}  // namespace decodelab
