#include "decodelab/backends/tuned/weights.h"

#include <algorithm>

namespace decodelab {
namespace {

size_t PackedFloats(const StoredLinear& stored) {
  return PackedWeights::Floats(stored.type(), stored.inputs, stored.outputs());
}

size_t PackedFloats(const StoredWeights& weights) {
  size_t floats = 0;
  for (const StoredLinear* matrix : weights.Matrices()) floats += PackedFloats(*matrix);
  return floats;
}

// The rows [begin, end) of a stored matrix, which one thread reads and packs. A row is an output,
// or an input if the matrix is transposed.
struct RowRange {
  const StoredLinear* stored;
  PackedWeights packed;
  size_t begin;
  size_t end;
};

void ReadAndPack(const RowRange& range) {
  // Few enough rows that they are still in the L2 cache when they are packed.
  constexpr size_t kRowsPerRead = PackedWeights::kPanel;
  const StoredLinear& stored = *range.stored;
  const size_t columns = stored.transposed ? range.packed.outputs() : range.packed.inputs();
  std::vector<std::byte> values;  // [rows, columns]
  for (size_t row = range.begin; row < range.end; row += kRowsPerRead) {
    const size_t rows = std::min(kRowsPerRead, range.end - row);
    values.resize(rows * columns * BytesOf(range.packed.type()));
    stored.ReadStored(row, values);
    if (stored.transposed) {
      range.packed.SetInputs(row, values);
    } else {
      range.packed.SetOutputs(row, values);
    }
  }
}

// Gives each matrix its place in the storage, and then fills them all in parallel.
class Packer {
 public:
  explicit Packer(float* storage) : next_free_(storage) {}

  PackedWeights Place(const StoredLinear& stored) {
    constexpr size_t kRowsPerRange = 3072;
    const PackedWeights packed(next_free_, stored.type(), stored.inputs, stored.outputs());
    next_free_ += PackedFloats(stored);
    const size_t rows = stored.transposed ? packed.inputs() : packed.outputs();
    for (size_t row = 0; row < rows; row += kRowsPerRange) {
      ranges_.push_back({&stored, packed, row, std::min(row + kRowsPerRange, rows)});
    }
    return packed;
  }

  void Fill(int threads) const {
    ParallelFor(threads, ranges_.size(), [&](size_t i) {
      const RowRange& range = ranges_[i];
      ReadAndPack(range);
      if (range.begin == 0) std::ranges::copy(range.stored->ReadBias(), range.packed.bias());
    });
  }

 private:
  float* next_free_;
  std::vector<RowRange> ranges_;
};

}  // namespace

TunedWeights::TunedWeights(const Checkpoint& checkpoint, int threads)
    : storage(PackedFloats(checkpoint.weights)),
      final_norm(checkpoint.weights.final_norm, checkpoint.architecture) {
  const StoredWeights& stored = checkpoint.weights;
  const auto read_norm = [&](const std::optional<StoredNorm>& norm) -> std::optional<Norm> {
    if (!norm) return std::nullopt;
    return Norm(*norm, checkpoint.architecture);
  };
  // Matrices lie in the order of their use, since a product prefetches past its own end.
  Packer packer(storage.data());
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
