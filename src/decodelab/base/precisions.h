// The two settings that say in which numbers a model computes. Both belong to the loaded model.
#pragma once

#include <compare>
#include <string>

#include "decodelab/api/options.h"

namespace decodelab {

struct Precisions {
  std::string products = option::kPrecision.fallback;
  std::string cache = option::kKvPrecision.fallback;

  static Precisions Of(const Settings& cell) {
    return {cell.Get(option::kPrecision), cell.Get(option::kKvPrecision)};
  }
  // For the keys of stored work. It is empty for the defaults.
  [[nodiscard]] std::string KeyText() const {
    return (products == option::kPrecision.fallback ? "" : products) +
           (cache == option::kKvPrecision.fallback ? "" : ", cache " + cache);
  }

  auto operator<=>(const Precisions&) const = default;
};

}  // namespace decodelab
