#include "decodelab/model/backends/torch/transformer_module.h"

#include <ATen/ATen.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/custom_class.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch/layer_script.h"
#include "decodelab/model/backends/torch/matrix.h"
#include "decodelab/model/backends/torch/sequence_script.h"
#include "decodelab/model/backends/torch/tree_script.h"

namespace decodelab {
namespace {

// The name by which the script's `activate` knows it.
std::string NameOf(Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return "relu";
    case Activation::kSilu:
      return "silu";
    case Activation::kGeluErf:
      return "gelu_erf";
    case Activation::kGeluTanh:
      return "gelu_tanh";
    case Activation::kNone:
      break;
  }
  return "none";
}

// Lets a script name our operators as decodelab.NAME, and our classes by their own names.
class OwnNames : public torch::jit::NativeResolver {
 public:
  std::shared_ptr<torch::jit::SugaredValue> resolveValue(
      const std::string& name, torch::jit::GraphFunction& function,
      const torch::jit::SourceRange& place) override {
    if (name == "decodelab") return std::make_shared<torch::jit::BuiltinModule>(name);
    return NativeResolver::resolveValue(name, function, place);
  }
  c10::TypePtr resolveType(const std::string& name,
                           const torch::jit::SourceRange& /*place*/) override {
    return torch::getCustomClass("__torch__.torch.classes.decodelab." + name);
  }
};

void AddAttribute(torch::jit::Module& module, const std::string& name, const c10::IValue& value) {
  module.register_attribute(name, value.type(), value);
}

// An undefined tensor becomes None.
void AddParameter(torch::jit::Module& module, const std::string& name, const at::Tensor& tensor) {
  if (tensor.defined()) {
    module.register_parameter(name, tensor, /*is_buffer=*/false);
  } else {
    AddAttribute(module, name, c10::IValue());
  }
}

void AddArchitecture(torch::jit::Module& module, const Architecture& architecture) {
  AddAttribute(module, "n_positions", static_cast<int64_t>(architecture.context));
  AddAttribute(module, "layers", static_cast<int64_t>(architecture.layers.size()));
  AddAttribute(module, "heads", static_cast<int64_t>(architecture.heads));
  AddAttribute(module, "kv_heads", static_cast<int64_t>(architecture.kv_heads));
  AddAttribute(module, "head_size", static_cast<int64_t>(architecture.head_size));
  AddAttribute(module, "rms_norm", architecture.norm == NormKind::kRms);
  AddAttribute(module, "epsilon", architecture.epsilon);
  AddAttribute(module, "parallel", architecture.parallel);
  AddAttribute(module, "gated", architecture.gated);
  AddAttribute(module, "activation", NameOf(architecture.activation));
  AddAttribute(module, "embedding_scale", double{architecture.embedding_scale});

  c10::List<double> scales;
  c10::List<int64_t> windows;
  c10::List<c10::List<double>> frequencies;
  c10::List<double> amplitudes;
  for (const LayerAttention& layer : architecture.layers) {
    const std::vector<double> table(layer.rotary.frequencies.begin(),
                                    layer.rotary.frequencies.end());
    scales.push_back(layer.scale);
    windows.push_back(static_cast<int64_t>(layer.window));
    frequencies.push_back(c10::List<double>(table));
    amplitudes.push_back(layer.rotary.amplitude);
  }
  AddAttribute(module, "attention_scales", scales);
  AddAttribute(module, "windows", windows);
  AddAttribute(module, "rotary_frequencies", frequencies);
  AddAttribute(module, "rotary_amplitudes", amplitudes);
}

// None if the checkpoint has none.
void AddLayerBiases(torch::jit::Module& module, const std::string& name, const MatrixStack& stack,
                    const WeightReader& reader) {
  std::vector<at::Tensor> biases;
  if (std::ranges::any_of(stack, &StoredLinear::has_bias)) {
    for (const StoredLinear& matrix : stack) biases.push_back(reader.Floats(matrix.ReadBias()));
  }
  AddParameter(module, name + "_bias", biases.empty() ? at::Tensor() : at::stack(biases));
}

struct NormTensors {
  at::Tensor gain;
  at::Tensor bias;
};

NormTensors ReadNorm(const StoredNorm& norm, const WeightReader& reader) {
  const at::Tensor gain = reader.Floats(norm.ReadGain());
  return {gain, norm.bias ? reader.Floats(norm.ReadBias()) : at::zeros_like(gain)};
}

void AddLayerNorms(torch::jit::Module& module, const std::string& name,
                   const std::vector<StoredLayer>& layers,
                   std::optional<StoredNorm> StoredLayer::* norm, const WeightReader& reader) {
  std::vector<at::Tensor> gains;
  std::vector<at::Tensor> biases;
  for (const StoredLayer& layer : layers) {
    if (!(layer.*norm)) continue;
    const NormTensors tensors = ReadNorm(*(layer.*norm), reader);
    gains.push_back(tensors.gain);
    biases.push_back(tensors.bias);
  }
  AddParameter(module, name + "_gain", gains.empty() ? at::Tensor() : at::stack(gains));
  AddParameter(module, name + "_bias", gains.empty() ? at::Tensor() : at::stack(biases));
}

at::Tensor ReadPositions(const StoredTensor& stored, const WeightReader& reader) {
  return reader.Floats(stored.ReadAll()).view({static_cast<int64_t>(stored.shape[0]), -1});
}

// All but the matrices.
void AddVectors(torch::jit::Module& module, const StoredWeights& weights,
                const WeightReader& reader) {
  AddParameter(module, "position_weight",
               weights.positions ? ReadPositions(*weights.positions, reader) : at::Tensor());
  for (const auto& [name, stack] : LayerMatrices(weights)) {
    AddLayerBiases(module, name, stack, reader);
  }
  const std::vector<StoredLayer>& layers = weights.layers;
  AddLayerNorms(module, "before_attention", layers, &StoredLayer::before_attention, reader);
  AddLayerNorms(module, "query", layers, &StoredLayer::query_norm, reader);
  AddLayerNorms(module, "key", layers, &StoredLayer::key_norm, reader);
  AddLayerNorms(module, "after_attention", layers, &StoredLayer::after_attention, reader);
  AddLayerNorms(module, "before_mlp", layers, &StoredLayer::before_mlp, reader);
  AddLayerNorms(module, "after_mlp", layers, &StoredLayer::after_mlp, reader);

  const NormTensors final_norm = ReadNorm(weights.final_norm, reader);
  AddParameter(module, "final_gain", final_norm.gain);
  AddParameter(module, "final_bias", final_norm.bias);
}

// A module with all that kLayerScript reads, except for the matrices.
torch::jit::Module ModuleWithoutMatrices(const PortableModel& model, const WeightReader& reader) {
  torch::jit::Module module("__torch__.decodelab.Transformer");
  AddAttribute(module, "training", false);
  AddArchitecture(module, model.architecture);
  AddVectors(module, model.weights, reader);
  return module;
}

}  // namespace

torch::jit::Module BuildSequenceModule(const PortableModel& model) {
  const WeightReader reader{model.precision, at::kCPU};
  const StoredWeights& weights = model.weights;
  torch::jit::Module module = ModuleWithoutMatrices(model, reader);
  AddParameter(module, "embedding_weight", reader.Stacked({weights.embedding})[0]);
  for (const auto& [name, stack] : LayerMatrices(weights)) {
    AddParameter(module, name + "_weight", reader.Stacked(stack));
  }
  AddParameter(module, "head_weight",
               weights.head ? reader.Stacked({*weights.head})[0] : at::Tensor());
  AddAttribute(module, "widened_at_once", WidenedAtOnce(/*on_gpu=*/false));
  module.define(std::string(kSequenceScript) + kLayerScript);
  return module;
}

torch::jit::Module BuildTreeModule(const PortableModel& model, at::Device device) {
  const WeightReader reader{model.precision, device};
  const StoredWeights& weights = model.weights;
  torch::jit::Module module = ModuleWithoutMatrices(model, reader);
  AddAttribute(module, "embedding_weight", reader.Matrices({weights.embedding})[0]);
  for (const auto& [name, stack] : LayerMatrices(weights)) {
    AddAttribute(module, name + "_weight", reader.Matrices(stack));
  }
  AddAttribute(module, "head_weight",
               weights.head ? c10::IValue(reader.Matrices({*weights.head})[0]) : c10::IValue());

  const std::vector<LayerAttention>& layers = model.architecture.layers;
  c10::List<at::Tensor> frequencies;
  c10::List<int64_t> first_alike;
  for (const LayerAttention& layer : layers) {
    frequencies.push_back(reader.Floats(layer.rotary.frequencies));
    first_alike.push_back(std::ranges::find(layers, layer.rotary, &LayerAttention::rotary) -
                          layers.begin());
  }
  AddAttribute(module, "frequency_tensors", frequencies);
  AddAttribute(module, "first_layer_with_same_rotary", first_alike);
  module.define(std::string(kTreeScript) + kLayerScript, std::make_shared<OwnNames>());
  return module;
}

}  // namespace decodelab
