#include "decodelab/model/backends/held_sequences.h"

#include <algorithm>
#include <ranges>

namespace decodelab {
namespace {

// Some rows on their way into a new batch, and the index of each one's start.
struct TakenRows {
  HeldBatch batch{};
  std::vector<size_t> order{};
};

std::vector<HeldSequence> SequencesIn(const HeldBatch& batch, std::span<const int64_t> rows) {
  std::vector<HeldSequence> sequences;
  for (const int64_t row : rows) sequences.push_back(batch.rows[row]);
  return sequences;
}

HeldBatch CopyRows(const HeldBatch& batch, std::span<const int64_t> rows) {
  return {batch.cache->Copy(rows), SequencesIn(batch, rows), batch.columns};
}

void SelectRows(HeldBatch& batch, std::span<const int64_t> rows) {
  if (std::ranges::equal(rows, std::views::iota(int64_t{0}, std::ssize(batch.rows)))) return;
  batch.cache->Select(rows);
  batch.rows = SequencesIn(batch, rows);
}

HeldBatch CopyCropped(const HeldStart& start) {
  HeldBatch copy = CopyRows(*start.batch, {&start.row, 1});
  const int64_t padding = copy.columns - start.sequence().length();
  copy.cache->Crop(padding, padding + start.length);
  copy.rows[0].ids.resize(start.length);
  copy.columns = start.length;
  return copy;
}

// Leaves `source` with its other rows, and those that stay. Only the smaller part is copied.
HeldBatch SplitOff(HeldBatch& source, std::span<const int64_t> taken,
                   const HeldSequences::RowTest& stays) {
  std::vector<int64_t> left;
  for (int64_t row = 0; row < std::ssize(source.rows); ++row) {
    if (!std::ranges::binary_search(taken, row) || stays(source.rows[row])) left.push_back(row);
  }
  if (left.size() >= taken.size()) {
    HeldBatch copy = CopyRows(source, taken);
    SelectRows(source, left);
    return copy;
  }
  HeldBatch whole = std::exchange(source, left.empty() ? HeldBatch() : CopyRows(source, left));
  SelectRows(whole, taken);
  return whole;
}

}  // namespace

HeldStart HeldSequences::Find(uint64_t key) {
  if (by_key_.empty()) {
    for (HeldBatch& batch : batches_) {
      for (int64_t row = 0; row < std::ssize(batch.rows); ++row) {
        by_key_[batch.rows[row].key()] = {&batch, row, batch.rows[row].length()};
      }
    }
  }
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? HeldStart() : found->second;
}

HeldStart HeldSequences::LongestStartOf(const HeldSequence& wanted, int64_t most_padding) {
  HeldStart best;
  for (HeldBatch& batch : batches_) {
    for (int64_t row = 0; row < std::ssize(batch.rows); ++row) {
      const HeldSequence& held = batch.rows[row];
      if (held.prompt_length != wanted.prompt_length) continue;
      const auto positions = std::views::iota(int64_t{0}, std::min(held.length(), wanted.length()));
      const auto is_shared = [&](int64_t at) { return held.ids[at] == wanted.ids[at]; };
      const int64_t shared = std::ranges::partition_point(positions, is_shared) - positions.begin();
      const HeldStart start{&batch, row, shared};
      const bool is_better =
          start.is_cropped() ? traits_.crops && shared > best.length : shared >= best.length;
      if (is_better && start.padding() <= most_padding) best = start;
    }
  }
  return best;
}

HeldBatch HeldSequences::Take(std::span<const HeldStart> starts, const RowTest& stays,
                              std::vector<size_t>& order) {
  by_key_.clear();
  std::vector<TakenRows> parts;
  std::unordered_map<const HeldBatch*, std::vector<size_t>> whole_rows;
  for (size_t i = 0; i < starts.size(); ++i) {
    if (starts[i].is_cropped()) {
      parts.push_back({CopyCropped(starts[i]), {i}});
    } else {
      whole_rows[starts[i].batch].push_back(i);
    }
  }
  for (HeldBatch& source : batches_) {
    std::vector<size_t>& indices = whole_rows[&source];
    if (indices.empty()) continue;
    // In the order of its rows, a batch that only goes on is not copied at all.
    std::ranges::stable_sort(indices, {}, [&](size_t i) { return starts[i].row; });
    std::vector<int64_t> taken;
    for (const size_t i : indices) taken.push_back(starts[i].row);
    parts.push_back({SplitOff(source, taken, stays), indices});
  }
  batches_.remove_if([](const HeldBatch& batch) { return batch.rows.empty(); });

  std::ranges::stable_sort(parts, std::greater(),
                           [](const TakenRows& part) { return part.batch.columns; });
  HeldBatch joined = std::move(parts[0].batch);
  order = parts[0].order;
  std::vector<std::unique_ptr<SequenceCache>> others;
  for (TakenRows& part : std::span(parts).subspan(1)) {
    others.push_back(std::move(part.batch.cache));
    std::ranges::move(part.batch.rows, std::back_inserter(joined.rows));
    order.insert(order.end(), part.order.begin(), part.order.end());
  }
  if (!others.empty()) joined.cache->Join(std::move(others));
  return joined;
}

void HeldSequences::Put(HeldBatch batch) {
  by_key_.clear();
  batches_.push_back(std::move(batch));
}

int64_t HeldSequences::NeededPositions(const RowTest& is_needed) const {
  int64_t positions = 0;
  for (const HeldBatch& batch : batches_) {
    if (std::ranges::any_of(batch.rows, is_needed)) positions += Positions(batch);
  }
  return positions;
}

void HeldSequences::Trim(int64_t positions, const RowTest& is_needed) {
  by_key_.clear();
  int64_t held = 0;
  for (const HeldBatch& batch : batches_) held += Positions(batch);
  for (const bool drops_needed : {false, true}) {
    for (auto batch = batches_.begin(); batch != batches_.end() && held > positions;) {
      if (drops_needed || std::ranges::none_of(batch->rows, is_needed)) {
        held -= Positions(*batch);
        batch = batches_.erase(batch);
      } else {
        ++batch;
      }
    }
  }
}

}  // namespace decodelab
