// Runs the prefix tree on a model that knows only batches of sequences, with a cache of its own.
//
// Each live sequence has a row of a cache, which is copied at a fork. An inner node has none,
// since a recurrent state may be 150 MB. It is cut from a longer row if the model allows that, and
// otherwise its prefix is run again. Nothing runs until logits are asked for, so that sequences can
// share a pass.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "decodelab/model/backends/pass.h"
#include "decodelab/model/model.h"

namespace decodelab {

// The model's cache for some sequences, one in each row. Shorter ones are padded on the left.
class SequenceCache {
 public:
  virtual ~SequenceCache() = default;

  // Runs the model on tokens that follow its rows. A new cache takes any number of rows.
  virtual void Feed(const ModelPass& pass) = 0;
  // Keeps these rows, in this order. One may be named several times.
  virtual void Select(std::span<const int64_t> rows) = 0;
  // The same as a new cache, which shares nothing that Feed changes.
  [[nodiscard]] virtual std::unique_ptr<SequenceCache> Copy(std::span<const int64_t> rows) = 0;
  // Keeps the positions [begin, end) of a cache with one row. `begin` is the end of its padding.
  virtual void Crop(int64_t begin, int64_t end) = 0;
  // Appends the rows of the others, which are of its own class and no longer than it.
  virtual void Join(std::vector<std::unique_ptr<SequenceCache>> others) = 0;
};

using NewSequenceCache = std::function<std::unique_ptr<SequenceCache>()>;

// `info` has `sequences`, and must outlive the runner.
std::unique_ptr<ModelRunner> NewSequenceRunner(const ModelInfo& info, NewSequenceCache new_cache);

}  // namespace decodelab
