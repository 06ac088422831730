// Chooses the prefixes of one step, oldest first, until the step is full or memory is spoken for.
//
// Each chosen sequence is charged for the length that it is expected to reach. So a younger one
// advances only if it can probably finish, and pauses well before an older one needs its cache.
// To pause is better than to be evicted, since on a CPU a row costs as much the second time.
#pragma once

#include <unordered_set>

#include "decodelab/decoding/engine/length_forecast.h"
#include "decodelab/decoding/engine/running_job.h"

namespace decodelab {

class Selection {
 public:
  // Long sequences get no more than `long_rows` rows.
  Selection(const ModelInfo& model, const LengthForecast& lengths, size_t long_rows)
      : model_(model), lengths_(lengths), long_rows_(long_rows) {}

  // Grants each of the job's sets what fits, with `room` nodes for all that has been chosen. The
  // first prefix, or the first request that cannot be divided, is granted in any case.
  void Add(const RunningJob& job, int64_t room);

  [[nodiscard]] size_t rows() const { return rows_; }
  [[nodiscard]] int64_t nodes() const { return nodes_; }  // As they are expected to grow.
  [[nodiscard]] bool has_long() const { return has_long_; }
  // Whether something was left out, and whether for want of memory.
  [[nodiscard]] bool is_cut() const { return is_cut_; }
  [[nodiscard]] bool is_out_of_room() const { return is_out_of_room_; }

 private:
  using Ids = std::unordered_set<uint64_t>;

  // `chosen` has the job's prefixes that are in the step. Returns how many the set is granted.
  size_t AddSet(const RunningSet& set, int64_t room, Ids& chosen);
  // What a sequence is expected to hold by its end.
  [[nodiscard]] size_t NodesOf(const RunningSet& set, const Prefix& prefix) const;

  const ModelInfo& model_;
  const LengthForecast& lengths_;
  size_t long_rows_;
  size_t rows_ = 0;
  int64_t nodes_ = 0;
  bool has_long_ = false;
  bool is_cut_ = false;
  bool is_out_of_room_ = false;
};

}  // namespace decodelab
