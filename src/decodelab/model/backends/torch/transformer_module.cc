#include "decodelab/model/backends/torch/transformer_module.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "decodelab/base/arithmetic.h"
#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/layer_script.h"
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

// Reads the weights into tensors on one device.
struct WeightReader {
  Precision precision;
  at::Device device;
  int threads;

  [[nodiscard]] at::Tensor Floats(const std::vector<float>& values) const {
    return at::tensor(values, at::kFloat).to(device);
  }
  [[nodiscard]] at::Tensor Matrices(const MatrixStack& stack) const;
};

// [matrices, outputs, inputs]. GPT-2's are a transposed view of the file's layout: the layout
// decides the order of a product's sums, and so the bits that the first release's export gave.
at::Tensor WeightReader::Matrices(const MatrixStack& stack) const {
  const auto rows = static_cast<int64_t>(stack[0]->rows());
  const auto columns = static_cast<int64_t>(stack[0]->columns());
  const auto options = at::dtype(ScalarTypeOf(HeldType(stack, precision))).device(device);
  const at::Tensor stacked = at::empty({std::ssize(stack), rows, columns}, options);

  const auto rows_at_once = static_cast<int64_t>(CeilDiv(kLoadedAtOnce, columns));
  const auto parts = static_cast<int64_t>(CeilDiv(rows, rows_at_once));
  ParallelFor(threads, stack.size() * parts, [&](size_t i) {
    const auto matrix = static_cast<int64_t>(i) / parts;
    const int64_t first = static_cast<int64_t>(i) % parts * rows_at_once;
    const int64_t count = std::min(rows_at_once, rows - first);
    const StoredLinear& stored = *stack[matrix];
    const at::Tensor part = at::empty({count, columns}, ScalarTypeOf(stored.type()));
    stored.ReadStored(first, {static_cast<std::byte*>(part.data_ptr()), part.nbytes()});
    stacked[matrix].narrow(0, first, count).copy_(part.to(device));
  });
  return stack[0]->transposed ? stacked.transpose(1, 2) : stacked;
}

void AddLayerMatrices(torch::jit::Module& module, const std::string& name, const MatrixStack& stack,
                      const WeightReader& reader) {
  std::vector<at::Tensor> biases;
  for (const StoredLinear* matrix : stack) biases.push_back(reader.Floats(matrix->ReadBias()));
  AddParameter(module, name + "_weight", stack.empty() ? at::Tensor() : reader.Matrices(stack));
  AddParameter(module, name + "_bias", stack.empty() ? at::Tensor() : at::stack(biases));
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

void AddWeights(torch::jit::Module& module, const StoredWeights& weights,
                const WeightReader& reader) {
  AddParameter(module, "embedding_weight", reader.Matrices({&weights.embedding})[0]);
  AddParameter(module, "position_weight",
               weights.positions ? ReadPositions(*weights.positions, reader) : at::Tensor());

  for (const auto& [name, stack] : LayerMatrices(weights)) {
    AddLayerMatrices(module, name, stack, reader);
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
  AddParameter(module, "head_weight",
               weights.head ? reader.Matrices({&*weights.head})[0] : at::Tensor());
}

// A module with every parameter and attribute that kLayerScript reads.
torch::jit::Module ModuleWithoutMethods(const PortableModel& model, at::Device device,
                                        int threads) {
  torch::jit::Module module("__torch__.decodelab.Transformer");
  AddAttribute(module, "training", false);
  AddAttribute(module, "widened_at_once", WidenedAtOnce(!device.is_cpu()));
  AddArchitecture(module, model.architecture);
  // On the CPU one thread loads, since LibTorch spreads each copy over threads of its own.
  AddWeights(module, model.weights, {model.precision, device, device.is_cpu() ? 1 : threads});
  return module;
}

}  // namespace

torch::jit::Module BuildSequenceModule(const PortableModel& model) {
  torch::jit::Module module = ModuleWithoutMethods(model, at::kCPU, 1);
  module.define(std::string(kSequenceScript) + kLayerScript);
  return module;
}

torch::jit::Module BuildTreeModule(const PortableModel& model, at::Device device, int threads) {
  torch::jit::Module module = ModuleWithoutMethods(model, device, threads);
  const std::vector<LayerAttention>& layers = model.architecture.layers;
  c10::List<at::Tensor> frequencies;
  c10::List<int64_t> first_alike;
  for (const LayerAttention& layer : layers) {
    frequencies.push_back(at::tensor(layer.rotary.frequencies, at::kFloat).to(device));
    first_alike.push_back(std::ranges::find(layers, layer.rotary, &LayerAttention::rotary) -
                          layers.begin());
  }
  AddAttribute(module, "frequency_tensors", frequencies);
  AddAttribute(module, "first_layer_with_same_rotary", first_alike);
  AddAttribute(module, "multiplies_bfloat16", MultipliesBfloat16(device));
  AddAttribute(module, "rounded_type", OperandType(model.precision));
  module.define(std::string(kTreeScript) + kLayerScript);
  return module;
}

}  // namespace decodelab
