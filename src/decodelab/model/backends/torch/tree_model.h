// A checkpoint on the portable backend.
#pragma once

#include <memory>

#include "decodelab/api/resources.h"
#include "decodelab/model/backends/torch_backend.h"

namespace decodelab {

std::unique_ptr<Model> LoadTreeModel(const PortableModel& model, const Resources& resources);

}  // namespace decodelab
