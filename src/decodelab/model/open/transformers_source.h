// A model that Python's transformers runs: a checkpoint, an adapter, or one that is in memory.
#pragma once

#include "decodelab/model/backends/transformers.h"
#include "decodelab/model/open/source.h"

namespace decodelab {

// To run it, this loads the weights and tries them, since that decides how they are run.
std::unique_ptr<ModelSource> OpenInTransformers(const Transformers& transformers,
                                                const std::string& model,
                                                const std::string& tokenizer,
                                                const Resources& resources,
                                                const Precisions& precisions, ModelUse use);

}  // namespace decodelab
