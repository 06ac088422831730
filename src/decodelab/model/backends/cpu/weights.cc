#include "decodelab/model/backends/cpu/weights.h"

#include "decodelab/model/backends/cpu/kernels/norms.h"

namespace decodelab {

Norm::Norm(const StoredNorm& stored, const Architecture& architecture)
    : kind_(architecture.norm),
      epsilon_(architecture.epsilon),
      gain_(stored.ReadGain()),
      bias_(stored.ReadBias()) {}

void Norm::Apply(const float* x, float* out) const {
  if (kind_ == NormKind::kRms) {
    RmsNorm(x, gain_, epsilon_, out);
  } else {
    LayerNorm(x, gain_, bias_.data(), epsilon_, out);
  }
}

TunedWeights::TunedWeights(const Checkpoint& checkpoint, Precision precision, int threads)
    : storage(PackedFloats(checkpoint.weights, precision)),
      final_norm(checkpoint.weights.final_norm, checkpoint.architecture) {
  const StoredWeights& stored = checkpoint.weights;
  const auto read_norm = [&](const std::optional<StoredNorm>& norm) -> std::optional<Norm> {
    if (!norm) return std::nullopt;
    return Norm(*norm, checkpoint.architecture);
  };
  // Matrices lie in the order of their use, since a product prefetches past its own end.
  Packer packer(storage.data(), precision);
  for (const StoredLayer& from : stored.layers) {
    Layer& layer = layers.emplace_back();
    layer.before_attention = read_norm(from.before_attention);
    layer.qkv = packer.Place(from.qkv);
    layer.query_norm = read_norm(from.query_norm);
    layer.key_norm = read_norm(from.key_norm);
    layer.attention_out = packer.Place(from.attention_out);
    layer.after_attention = read_norm(from.after_attention);
    layer.before_mlp = read_norm(from.before_mlp);
    layer.up = packer.Place(from.up);
    if (from.gate) layer.gate = packer.Place(*from.gate);
    layer.down = packer.Place(from.down);
    layer.after_mlp = read_norm(from.after_mlp);
  }
  head = packer.Place(stored.head ? *stored.head : stored.embedding);
  tokens = stored.head ? packer.Place(stored.embedding) : head;
  if (stored.positions) positions = stored.positions->ReadAll();
  packer.Fill(threads);
}

}  // namespace decodelab
