// Where a record keeps each of its parts.
#pragma once

#include <string>

#include "decodelab/api/settings.h"

namespace decodelab {

// Each is a column, or a path such as "prompt.text". One that is empty has its default.
struct FieldNames {
  std::string prompt{};
  std::string reference{};
  std::string id{};
  std::string text{};  // This and `cell` are for another engine's texts.
  Strings cell{};
};

}  // namespace decodelab
