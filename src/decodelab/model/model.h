// What the engine needs of a language model. Nothing above backends/ knows an architecture.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/system/thread_pool.h"

namespace decodelab {

struct ModelInfo {
  size_t vocabulary = 0;
  size_t context = 0;
  std::vector<Token> end_tokens{};
  size_t hidden_size = 0;             // 0 if the model gives no hidden vectors.
  std::vector<std::string> extras{};  // The names of its other outputs, one number a position.

  int64_t fixed_bytes = 0;         // The weights and the libraries behind them.
  int64_t position_bytes = 0;      // One slot of the cache.
  int64_t row_bytes = 0;           // Working memory for each row of a batch.
  int64_t row_position_bytes = 0;  // And more for each position that the row attends to.
  // A runner that copies the cache for a pass takes `pass_bytes` for that, or `pass_position_bytes`
  // for each position of the longest sequence if that is more.
  int64_t pass_bytes = 0;
  int64_t pass_position_bytes = 0;
  bool one_runner = false;  // It runs threads or a device of its own, so workers would compete.
};

// One position of one sequence in a runner's cache.
using Slot = int32_t;
constexpr Slot kNoSlot = -1;

// What a runner has computed for one slot, in a form that the model's other runners can use. Its
// memory is freed with its last holder.
using SharedPosition = std::shared_ptr<const void>;

// Owns a cache, which is a tree: each slot knows its parent, so a cache cannot be mismatched with
// its sequence. One thread drives it; its const methods may be called from several.
class ModelRunner {
 public:
  virtual ~ModelRunner() = default;

  // A slot for `token` after `parent`, not yet computed.
  Slot Add(Slot parent, Token token);
  // Runs the model. Each slot's parent is computed already or comes earlier in `slots`.
  virtual void Compute(std::span<const Slot> slots) = 0;
  // A slot's outputs stay readable after its ancestors are released, but it cannot be extended.
  // This also runs while an exception unwinds, so it takes slots that were never computed, or only
  // in part, and it neither throws nor allocates.
  void Release(Slot slot) noexcept;

  // Gives a hold on a computed slot, which may outlive the runner, or null if this kind of runner
  // cannot share its cache. Each runner then computes a common start of prompts for itself. The
  // budget counts that start once, so such a model should set `one_runner`.
  virtual SharedPosition Share(Slot /*slot*/) { return nullptr; }
  // Takes the place of Compute for a slot with the same prefix as `position`. It counts no row.
  virtual void Adopt(Slot /*slot*/, const SharedPosition& /*position*/) {}

  // Fills out[slots][vocabulary].
  virtual void Logits(std::span<const Slot> slots, std::span<float> out) = 0;
  [[nodiscard]] virtual std::span<const float> Hidden(Slot slot) const = 0;
  [[nodiscard]] virtual std::span<const float> Extras(Slot /*slot*/) const { return {}; }

  // Token positions that have gone through the model.
  [[nodiscard]] int64_t rows() const { return rows_; }

 protected:
  struct Entry {
    Slot parent;
    Token token;
    int32_t position;
  };

  // Drops whatever Compute has stored for the slot, which may be nothing.
  virtual void Free(Slot slot) noexcept = 0;
  [[nodiscard]] const Entry& entry(Slot slot) const { return entries_[slot]; }
  // One more than the largest slot so far.
  [[nodiscard]] size_t capacity() const { return entries_.size(); }
  // The slots from position 0 to `slot`.
  [[nodiscard]] std::vector<Slot> Path(Slot slot) const;
  // Splits `slots` into runs in which each is the parent of the next, parents' runs first.
  [[nodiscard]] std::vector<std::vector<Slot>> Chains(std::span<const Slot> slots) const;
  void CountRows(int64_t rows) { rows_ += rows; }

 private:
  std::vector<Entry> entries_;
  std::vector<Slot> released_;
  int64_t rows_ = 0;
};

// Immutable, and shared by all workers.
class Model {
 public:
  explicit Model(ModelInfo info) : info_(std::move(info)) {}
  virtual ~Model() = default;

  [[nodiscard]] const ModelInfo& info() const { return info_; }
  // The runner shares its loops through `thread_pool`. Both that and the model must outlive it.
  [[nodiscard]] virtual std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const = 0;

 private:
  ModelInfo info_;
};

// Recomputes every prefix from its first token, in passes of up to `batch_rows`, keeping no cache.
std::unique_ptr<ModelRunner> WithoutCache(std::unique_ptr<ModelRunner> inner, size_t batch_rows);

}  // namespace decodelab
