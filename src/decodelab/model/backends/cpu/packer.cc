#include "decodelab/model/backends/cpu/packer.h"

#include <algorithm>

namespace decodelab {
namespace {

size_t PackedFloats(const StoredLinear& stored, Precision precision) {
  if (precision == Precision::kInt16) return Int16Weights::Floats(stored.inputs, stored.outputs());
  return PackedWeights::Floats(stored.type(), stored.inputs, stored.outputs());
}

// A panel's rows are few enough that they are still in the L2 cache when they are packed.
void ReadAndPack(const StoredLinear& stored, size_t begin, size_t end,
                 const PackedWeights& packed) {
  std::vector<std::byte> values;  // [rows, columns]
  for (size_t row = begin; row < end; row += kPanel) {
    values.resize(std::min(kPanel, end - row) * stored.columns() * BytesOf(packed.type()));
    stored.ReadStored(row, values);
    if (stored.transposed) {
      packed.SetInputs(row, values);
    } else {
      packed.SetOutputs(row, values);
    }
  }
}

void ReadAndPack(const StoredLinear& stored, size_t begin, size_t end, const Int16Weights& packed) {
  const size_t rows_at_once = stored.transposed ? kRun : kPanel;
  std::vector<float> values;  // [rows, columns]
  for (size_t row = begin; row < end; row += rows_at_once) {
    values.resize(std::min(rows_at_once, end - row) * stored.columns());
    stored.Read(row, values);
    if (stored.transposed) {
      packed.SetRun(row / kRun, values);
    } else {
      packed.SetOutputs(row, values);
    }
  }
}

}  // namespace

size_t PackedFloats(const StoredWeights& weights, Precision precision) {
  size_t floats = 0;
  for (const StoredLinear* matrix : weights.Matrices()) floats += PackedFloats(*matrix, precision);
  return floats;
}

TunedMatrix Packer::Place(const StoredLinear& stored) {
  constexpr size_t kRowsPerRange = 12 * kRun;
  TunedMatrix packed = PackedWeights(next_free_, stored.type(), stored.inputs, stored.outputs());
  if (precision_ == Precision::kInt16) {
    packed = Int16Weights(next_free_, stored.inputs, stored.outputs());
  }
  next_free_ += PackedFloats(stored, precision_);
  for (size_t row = 0; row < stored.rows(); row += kRowsPerRange) {
    ranges_.push_back({&stored, packed, row, std::min(row + kRowsPerRange, stored.rows())});
  }
  return packed;
}

void Packer::Fill(int threads) const {
  ParallelFor(threads, ranges_.size(), [&](size_t i) {
    const RowRange& range = ranges_[i];
    const auto fill = [&](const auto& packed) {
      ReadAndPack(*range.stored, range.begin, range.end, packed);
      if (range.begin == 0) std::ranges::copy(range.stored->ReadBias(), packed.bias());
    };
    std::visit(fill, range.packed);
  });
}

}  // namespace decodelab
