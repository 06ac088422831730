#include "decodelab/model/stored_weights.h"

#include <algorithm>

namespace decodelab {
namespace {

int64_t FloatBytes(size_t floats) { return static_cast<int64_t>(floats * sizeof(float)); }

int64_t NormBytes(const std::optional<StoredNorm>& norm) {
  return norm ? FloatBytes(norm->gain.size * (norm->bias ? 2 : 1)) : 0;
}

}  // namespace

size_t StoredLinear::outputs() const {
  size_t outputs = 0;
  for (const StoredOutputs& part : parts) outputs += part.count;
  return outputs;
}

NumberType StoredLinear::type() const {
  const NumberType first = parts[0].weight.type();
  const auto agrees = [&](const StoredOutputs& part) { return part.weight.type() == first; };
  return std::ranges::all_of(parts, agrees) ? first : NumberType::kFloat32;
}

void StoredLinear::ReadStored(size_t first, std::span<std::byte> out) const {
  if (transposed) {
    parts[0].weight.ReadStored(first * outputs(), out);
    return;
  }
  const NumberType common_type = type();
  const size_t output_bytes = inputs * BytesOf(common_type);
  for (const StoredOutputs& part : parts) {
    const size_t skipped = std::min(first, part.count);
    const size_t count = std::min(part.count - skipped, out.size() / output_bytes);
    const size_t start = (part.first + skipped) * inputs;
    if (part.weight.type() == common_type) {
      part.weight.ReadStored(start, out.first(count * output_bytes));
    } else {
      part.weight.Read(start, {reinterpret_cast<float*>(out.data()), count * inputs});
    }
    first -= skipped;
    out = out.subspan(count * output_bytes);
  }
}

void StoredLinear::Read(size_t first, std::span<float> out) const {
  if (type() == NumberType::kFloat32) {
    ReadStored(first, std::as_writable_bytes(out));
    return;
  }
  std::vector<std::byte> stored(out.size() * BytesOf(type()));
  ReadStored(first, stored);
  Widen(type(), stored, out);
}

std::vector<float> StoredLinear::ReadBias() const {
  std::vector<float> bias(outputs());
  std::span<float> rest = bias;
  for (const StoredOutputs& part : parts) {
    if (part.bias) part.bias->Read(part.first, rest.first(part.count));
    rest = rest.subspan(part.count);
  }
  return bias;
}

std::vector<float> StoredNorm::ReadGain() const {
  std::vector<float> values = gain.ReadAll();
  for (float& value : values) value += gain_offset;
  return values;
}

std::vector<float> StoredNorm::ReadBias() const {
  return bias ? bias->ReadAll() : std::vector<float>();
}

std::vector<const StoredLinear*> StoredWeights::Matrices() const {
  std::vector<const StoredLinear*> matrices{&embedding};
  for (const StoredLayer& layer : layers) {
    matrices.insert(matrices.end(), {&layer.qkv, &layer.attention_out, &layer.up, &layer.down});
    if (layer.gate) matrices.push_back(&*layer.gate);
  }
  if (head) matrices.push_back(&*head);
  return matrices;
}

int64_t StoredWeights::MatrixBytes() const {
  int64_t bytes = 0;
  for (const StoredLinear* matrix : Matrices()) {
    bytes += static_cast<int64_t>(matrix->inputs * matrix->outputs() * BytesOf(matrix->type()));
    if (matrix->has_bias()) bytes += FloatBytes(matrix->outputs());
  }
  return bytes;
}

int64_t StoredWeights::Bytes() const {
  int64_t bytes = MatrixBytes() + NormBytes(final_norm);
  if (positions) bytes += FloatBytes(positions->size);
  for (const StoredLayer& layer : layers) {
    bytes += NormBytes(layer.before_attention) + NormBytes(layer.after_attention);
    bytes += NormBytes(layer.query_norm) + NormBytes(layer.key_norm);
    bytes += NormBytes(layer.before_mlp) + NormBytes(layer.after_mlp);
  }
  return bytes;
}

}  // namespace decodelab
