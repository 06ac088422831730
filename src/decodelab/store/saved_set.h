// A set as the tables get it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "decodelab/engine/work.h"

namespace decodelab {

struct SavedSet {
  size_t cell = 0;
  std::string prompt_id;
  size_t repeat = 0;
  SetResult result{};  // It may have no samples.
  std::span<const std::string> references{};
  uint64_t prompt_hash = 0;  // Equal across cells only for the same prompt.
};

}  // namespace decodelab
