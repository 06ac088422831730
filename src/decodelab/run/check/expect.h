// How a check fails.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace decodelab {

template <class... Args>
void Expect(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace decodelab
