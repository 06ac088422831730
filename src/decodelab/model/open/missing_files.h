// What to tell a user whose checkpoint lacks a file that it needs.
#pragma once

#include <string>

#include "decodelab/model/open/repository.h"

namespace decodelab {

[[noreturn]] void RefuseMissingFile(const Repository& repository, const std::string& file);

}  // namespace decodelab
