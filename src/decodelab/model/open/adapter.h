// An adapter in peft's layout, such as a LoRA.
#pragma once

#include <string>
#include <vector>

#include "decodelab/model/open/repository.h"

namespace decodelab {

constexpr const char* kAdapterConfig = "adapter_config.json";

// The id or folder of the model that it was trained on.
std::string BaseOfAdapter(Repository& adapter);
// Its configuration and its weights, downloaded if need be.
std::vector<std::filesystem::path> FindAdapterFiles(Repository& adapter);

}  // namespace decodelab
