#include "decodelab/backends/portable_layout.h"

namespace decodelab {
namespace {

// What the stacks take beyond the stored weights: wider types, and zeros for missing biases.
int64_t StackingBytes(const StoredWeights& weights) {
  size_t bytes = 0;
  for (const auto& [name, stack] : LayerMatrices(weights)) {
    const size_t element_bytes = BytesOf(CommonType(stack));
    for (const StoredLinear* matrix : stack) {
      bytes += matrix->outputs() * matrix->inputs * (element_bytes - BytesOf(matrix->type()));
      if (!matrix->has_bias()) bytes += matrix->outputs() * sizeof(float);
    }
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

std::map<std::string, MatrixStack> LayerMatrices(const StoredWeights& weights) {
  std::map<std::string, MatrixStack> stacks{{"gate", {}}};
  for (const StoredLayer& layer : weights.layers) {
    stacks["qkv"].push_back(&layer.qkv);
    stacks["attention_out"].push_back(&layer.attention_out);
    if (layer.gate) stacks["gate"].push_back(&*layer.gate);
    stacks["up"].push_back(&layer.up);
    stacks["down"].push_back(&layer.down);
  }
  return stacks;
}

NumberType CommonType(const MatrixStack& stack) {
  for (const StoredLinear* matrix : stack) {
    if (matrix->type() != stack[0]->type()) return NumberType::kFloat32;
  }
  return stack.empty() ? NumberType::kFloat32 : stack[0]->type();
}

ModelInfo PortableInfo(const Checkpoint& checkpoint) {
  const Architecture& architecture = checkpoint.architecture;
  const size_t cache_floats = 2 * architecture.layers.size() * architecture.key_width();
  ModelInfo info = checkpoint.info;
  info.fixed_bytes += StackingBytes(checkpoint.weights);
  AddScriptMemory(static_cast<int64_t>(cache_floats * sizeof(float)),
                  static_cast<int64_t>(architecture.width), info);
  return info;
}

void AddScriptMemory(int64_t cache_bytes, int64_t head_floats, ModelInfo& info) {
  constexpr int64_t kLibraryBytes = 256 << 20;  // LibTorch's own code and state.
  constexpr int64_t kModuleBytes = 192 << 20;   // The tensors that a module makes within a pass.
  constexpr int64_t kTensorOverhead = 1024;
  constexpr int64_t kFloatBytes = sizeof(float);
  info.fixed_bytes += kLibraryBytes + kModuleBytes + kWidenedAtOnce * kFloatBytes;
  info.position_bytes = cache_bytes + head_floats * kFloatBytes + kTensorOverhead;
  info.pass_bytes = kPassBytes;
  info.pass_position_bytes = kCopiesOfPast * cache_bytes;
  info.one_runner = true;
}

}  // namespace decodelab
