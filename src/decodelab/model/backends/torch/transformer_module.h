// A checkpoint as a TorchScript module of standard operators.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include "decodelab/model/backends/torch_backend.h"

namespace decodelab {

// With the methods of sequence_script.h, on the CPU.
torch::jit::Module BuildSequenceModule(const PortableModel& model);
// With the methods of tree_script.h.
torch::jit::Module BuildTreeModule(const PortableModel& model, at::Device device);

// The model that runs that module over the prefix tree, from tree_model.cc.
std::unique_ptr<Model> LoadTreeModel(const PortableModel& model, const Resources& resources);

}  // namespace decodelab
