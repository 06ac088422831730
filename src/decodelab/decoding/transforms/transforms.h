// The built-in transforms.
#pragma once

#include <vector>

#include "decodelab/api/registry.h"

namespace decodelab {

// In their default order.
std::vector<Transform> BuiltinTransforms();

}  // namespace decodelab
