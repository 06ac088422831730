#include "decodelab/backends/torch/transformer_module.h"

#include <ATen/ATen.h>

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "decodelab/backends/portable_layout.h"
#include "decodelab/backends/torch/transformer_script.h"

namespace decodelab {
namespace {

at::ScalarType ScalarTypeOf(NumberType type) {
  if (type == NumberType::kFloat16) return at::kHalf;
  if (type == NumberType::kBfloat16) return at::kBFloat16;
  return at::kFloat;
}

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

// `matrix` has the stored type, and the shape that ReadMatrices gives it.
void ReadInto(const StoredLinear& stored, const at::Tensor& matrix) {
  stored.ReadStored(0, {static_cast<std::byte*>(matrix.data_ptr()), matrix.nbytes()});
}

// [matrices, outputs, inputs]. GPT-2's are a transposed view of the file's layout: the layout
// decides the order of a product's sums, and so the bits that the first release gave.
at::Tensor ReadMatrices(const MatrixStack& stack) {
  const NumberType type = CommonType(stack);
  const bool transposed = stack[0]->transposed;
  auto rows = static_cast<int64_t>(stack[0]->outputs());
  auto columns = static_cast<int64_t>(stack[0]->inputs);
  if (transposed) std::swap(rows, columns);
  const at::Tensor stacked = at::empty({std::ssize(stack), rows, columns}, ScalarTypeOf(type));
  for (int64_t i = 0; i < std::ssize(stack); ++i) {
    if (stack[i]->type() == type) {
      ReadInto(*stack[i], stacked[i]);
    } else {
      const at::Tensor narrow = at::empty({rows, columns}, ScalarTypeOf(stack[i]->type()));
      ReadInto(*stack[i], narrow);
      stacked[i].copy_(narrow);
    }
  }
  return transposed ? stacked.transpose(1, 2) : stacked;
}

void AddLayerMatrices(torch::jit::Module& module, const std::string& name,
                      const MatrixStack& stack) {
  std::vector<at::Tensor> biases;
  for (const StoredLinear* matrix : stack) biases.push_back(at::tensor(matrix->ReadBias()));
  AddParameter(module, name + "_weight", stack.empty() ? at::Tensor() : ReadMatrices(stack));
  AddParameter(module, name + "_bias", stack.empty() ? at::Tensor() : at::stack(biases));
}

struct NormTensors {
  at::Tensor gain;
  at::Tensor bias;
};

NormTensors ReadNorm(const StoredNorm& norm) {
  const at::Tensor gain = at::tensor(norm.ReadGain());
  return {gain, norm.bias ? at::tensor(norm.ReadBias()) : at::zeros_like(gain)};
}

void AddLayerNorms(torch::jit::Module& module, const std::string& name,
                   const std::vector<StoredLayer>& layers,
                   std::optional<StoredNorm> StoredLayer::* norm) {
  std::vector<at::Tensor> gains;
  std::vector<at::Tensor> biases;
  for (const StoredLayer& layer : layers) {
    if (!(layer.*norm)) continue;
    const NormTensors tensors = ReadNorm(*(layer.*norm));
    gains.push_back(tensors.gain);
    biases.push_back(tensors.bias);
  }
  AddParameter(module, name + "_gain", gains.empty() ? at::Tensor() : at::stack(gains));
  AddParameter(module, name + "_bias", gains.empty() ? at::Tensor() : at::stack(biases));
}

at::Tensor ReadPositions(const StoredTensor& stored) {
  const at::Tensor positions =
      at::empty({static_cast<int64_t>(stored.shape[0]), static_cast<int64_t>(stored.shape[1])});
  stored.Read(0, {positions.data_ptr<float>(), stored.size});
  return positions;
}

void AddWeights(torch::jit::Module& module, const StoredWeights& weights) {
  AddParameter(module, "embedding_weight", ReadMatrices({&weights.embedding})[0]);
  AddParameter(module, "position_weight",
               weights.positions ? ReadPositions(*weights.positions) : at::Tensor());

  for (const auto& [name, stack] : LayerMatrices(weights)) AddLayerMatrices(module, name, stack);
  AddLayerNorms(module, "before_attention", weights.layers, &StoredLayer::before_attention);
  AddLayerNorms(module, "query", weights.layers, &StoredLayer::query_norm);
  AddLayerNorms(module, "key", weights.layers, &StoredLayer::key_norm);
  AddLayerNorms(module, "after_attention", weights.layers, &StoredLayer::after_attention);
  AddLayerNorms(module, "before_mlp", weights.layers, &StoredLayer::before_mlp);
  AddLayerNorms(module, "after_mlp", weights.layers, &StoredLayer::after_mlp);

  const NormTensors final_norm = ReadNorm(weights.final_norm);
  AddParameter(module, "final_gain", final_norm.gain);
  AddParameter(module, "final_bias", final_norm.bias);
  AddParameter(module, "head_weight",
               weights.head ? ReadMatrices({&*weights.head})[0] : at::Tensor());
}

}  // namespace

torch::jit::Module BuildTransformerModule(const Checkpoint& checkpoint) {
  torch::jit::Module module("__torch__.decodelab.Transformer");
  AddAttribute(module, "training", false);
  AddAttribute(module, "widened_at_once", kWidenedAtOnce);
  AddArchitecture(module, checkpoint.architecture);
  AddWeights(module, checkpoint.weights);
  module.define(kTransformerScript);
  return module;
}

}  // namespace decodelab
