// The caches that a runner by sequences holds, and which prefix each of their rows has.
#pragma once

#include <functional>
#include <list>
#include <unordered_map>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/model/backends/sequences.h"

namespace decodelab {

// A sequence is known by hashes, and not by slots, so that its cache may outlive those.
struct HeldSequence {
  std::vector<uint64_t> ids{};  // A hash of each of its prefixes.
  int32_t prompt_length = 0;    // 0 unless the model follows `generate`, where it matters.

  [[nodiscard]] static uint64_t Key(uint64_t id, int32_t prompt_length) {
    return Chain(id, prompt_length);
  }
  [[nodiscard]] uint64_t key() const { return Key(ids.back(), prompt_length); }
  [[nodiscard]] int64_t length() const { return std::ssize(ids); }
};

struct HeldBatch {
  std::unique_ptr<SequenceCache> cache{};
  std::vector<HeldSequence> rows{};
  int64_t columns = 0;  // The length of its rows with their padding.
};

// The first `length` positions of a row. With no batch it is the empty start.
struct HeldStart {
  HeldBatch* batch = nullptr;
  int64_t row = 0;
  int64_t length = 0;

  [[nodiscard]] const HeldSequence& sequence() const { return batch->rows[row]; }
  [[nodiscard]] bool is_cropped() const { return batch != nullptr && length < sequence().length(); }
  // Of the batch that Take makes of it alone.
  [[nodiscard]] int64_t columns() const {
    return batch == nullptr || is_cropped() ? length : batch->columns;
  }
  [[nodiscard]] int64_t padding() const { return columns() - length; }
};

// Sizes are in positions, with padding and recurrent states. Any change outdates each HeldStart.
class HeldSequences {
 public:
  using RowTest = std::function<bool(const HeldSequence&)>;

  explicit HeldSequences(const SequenceTraits& traits) : traits_(traits) {}

  // The row with that key, or else the empty start.
  [[nodiscard]] HeldStart Find(uint64_t key);
  // The longest start of `wanted` that a row can give.
  [[nodiscard]] HeldStart LongestStartOf(const HeldSequence& wanted, int64_t most_padding);

  // Makes one batch with a row for each of `starts`, and says which start each row has. A row that
  // is taken whole is held no longer, unless it `stays`.
  HeldBatch Take(std::span<const HeldStart> starts, const RowTest& stays,
                 std::vector<size_t>& order);
  void Put(HeldBatch batch);

  // Of the batches that have a row that `is_needed`.
  [[nodiscard]] int64_t NeededPositions(const RowTest& is_needed) const;
  // Drops the oldest batches until at most so many positions are left: first those with no row
  // that `is_needed`, and then the others.
  void Trim(int64_t positions, const RowTest& is_needed);

  [[nodiscard]] int64_t Positions(int64_t rows, int64_t columns) const {
    return rows * (columns + traits_.state_positions);
  }

 private:
  [[nodiscard]] int64_t Positions(const HeldBatch& batch) const {
    return Positions(std::ssize(batch.rows), batch.columns);
  }

  const SequenceTraits& traits_;
  std::list<HeldBatch> batches_;                    // The oldest first.
  std::unordered_map<uint64_t, HeldStart> by_key_;  // Empty if it must be made again.
};

}  // namespace decodelab
