// How the user says that a file of records is to be read.
#pragma once

#include <string>

#include "decodelab/api/settings.h"

namespace decodelab {

// The values of the keys with these names. Each is empty if it is not set.
struct FileKeys {
  std::string encoding{};
  Strings columns{};
  std::string records_field{};
};

// Where a record keeps each of its parts. Each is a column, or a path such as "prompt.text". One
// that is empty has its default.
struct FieldNames {
  std::string prompt{};
  std::string reference{};
  std::string id{};
  std::string text{};  // This and `cell` are for another engine's texts.
  Strings cell{};
  FileKeys file{};
};

}  // namespace decodelab
