// A GPT-2 checkpoint in Hugging Face's layout, checked but not loaded.
#pragma once

#include <string>
#include <vector>

#include "decodelab/hub/repository.h"
#include "decodelab/hub/safetensors.h"
#include "decodelab/model/model.h"

namespace decodelab {

struct Gpt2Checkpoint {
  // Reads config.json and the headers of the weights, and refuses what cannot be run exactly.
  explicit Gpt2Checkpoint(Repository& repository);

  // By its name without "transformer.", such as "h.0.attn.c_attn.weight".
  [[nodiscard]] const StoredTensor& tensor(const std::string& name) const;
  [[nodiscard]] const StoredTensor& tensor(size_t layer, const std::string& name) const;
  // Whether the output layer is the token embedding.
  [[nodiscard]] bool tied() const { return !tensors.contains("lm_head.weight"); }

  // What all backends agree on. `fixed_bytes` counts the weights alone.
  ModelInfo info;
  size_t layers = 0;
  size_t heads = 0;
  size_t width = 0;    // Of the hidden state: n_embd.
  size_t inner = 0;    // Of the MLP's middle layer: n_inner.
  double epsilon = 0;  // Of the layer norms.

  std::string config_text;
  std::vector<fs::path> files;
  TensorIndex tensors;
};

}  // namespace decodelab
