// A family reads the config.json of one model_type. Its defaults are those of transformers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "decodelab/model/architecture.h"
#include "decodelab/model/config.h"
#include "decodelab/model/tensor_layout.h"

namespace decodelab {

struct Family {
  Architecture architecture;
  TensorLayout layout;
};

// Calls the reader below that `model_type` names.
Family ReadFamily(const ModelConfig& config);

Family ReadGemma3(const ModelConfig& file);
Family ReadGemma3Text(const ModelConfig& file);
Family ReadGpt2(const ModelConfig& file);
Family ReadGptNeoX(const ModelConfig& file);
Family ReadLlama(const ModelConfig& file);
Family ReadMistral(const ModelConfig& file);
Family ReadOlmo2(const ModelConfig& file);
Family ReadOlmo3(const ModelConfig& file);
Family ReadPhi3(const ModelConfig& file);
Family ReadQwen2(const ModelConfig& file);
Family ReadQwen3(const ModelConfig& file);
Family ReadSmolLm3(const ModelConfig& file);

// The rest is what those readers share.

// ReadFamily calls this on the whole file. A family calls it on a configuration nested in that.
void RefuseWhatNoFamilyImplements(const ModelConfig& config);

// Llama's block with no rotation yet, from the keys that most families share: the sizes,
// `rms_norm_eps`, `hidden_act` and `tie_word_embeddings`.
Family ReadCommonKeys(const ModelConfig& config);

// `count` layers that attend to all positions, with the usual scale.
std::vector<LayerAttention> PlainLayers(size_t count, size_t head_size);
Activation ReadActivation(const ModelConfig& config, const std::string& key);
// Gives `sliding_window` to the layers that `layer_types` calls sliding. Without that key, it
// gives it to those for which `slides` holds, if there is a window at all.
void ReadWindows(const ModelConfig& config, const std::function<bool(size_t layer)>& slides,
                 Architecture& architecture);

// The rotary settings as newer files give them in `rope_parameters`. Older files have
// `rope_scaling`, and keys such as `rope_theta` at the top.
ModelConfig RopeSettings(const ModelConfig& config);
// `rope_type`, which the oldest files call `type`.
std::string RopeType(const ModelConfig& rope);

// Gives every layer the rotation that `rope` describes. Some kinds lower the context too.
void RotateAllLayers(const ModelConfig& rope, Architecture& architecture);
// Returns that rotation, for a family whose layers differ.
Rotary ReadRotary(const ModelConfig& rope, Architecture& architecture);
// RotateAllLayers, for the families that have no partial rotation.
void RotateWholeHeads(const ModelConfig& config, Architecture& architecture);
// For a family whose layers with a window have a rotation of their own. The other two arguments
// stand for what older files give by keys at the top; those scale only the full layers.
void RotateLayersOfBothKinds(const ModelConfig& config, const ModelConfig& scaling,
                             const Json& sliding_theta, Architecture& architecture);

}  // namespace decodelab
