// What the engine needs of a language model. Nothing outside model/ knows an architecture.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/base/system/thread_pool.h"

namespace decodelab {

// From about this many rows on, the products run near a CPU's peak.
constexpr size_t kFullBatch = 128;

struct MemoryCost {
  int64_t fixed_bytes = 0;     // The weights and the libraries behind them.
  int64_t position_bytes = 0;  // One slot of the cache.
  int64_t row_bytes = 0;       // Working memory for each row of a batch.
};

struct GpuInfo {
  std::string name;
  int64_t limit_bytes = 0;  // How much of its memory may be used.
  MemoryCost cost{};
};

// How a model that knows no tree may be fed its sequences, and what that costs.
struct SequenceTraits {
  bool has_cache = true;      // If not, each pass starts from the first token.
  bool takes_several = true;  // Whether several tokens at once may follow a cache.
  bool crops = true;          // Whether a cache can be cut back to a start of its sequence.
  bool batches = true;        // Whether a pass may have several sequences.
  bool pads = false;          // Whether sequences of unequal lengths can share a batch.
  // Whether it must be fed as transformers' `generate` does: the prompt whole, and then one token
  // at a time. A hook may depend on that.
  bool follows_generate = false;
  int64_t state_positions = 0;  // The size of a sequence's recurrent state, in cached positions.
  // The working memory of a pass, for each token that is fed and for each position that it sees.
  int64_t token_bytes = 0;
  int64_t pair_bytes = 0;
  int64_t least_bytes_of_several = 0;  // A model may pad a few tokens to many.

  [[nodiscard]] int64_t PassBytes(int64_t tokens, int64_t positions) const {
    return std::max(tokens > 1 ? least_bytes_of_several : 0,
                    tokens * (token_bytes + positions * pair_bytes));
  }
};

struct ModelInfo {
  size_t vocabulary = 0;
  size_t context = 0;
  std::vector<Token> end_tokens{};
  size_t hidden_size = 0;             // 0 if the model gives no hidden vectors.
  std::vector<std::string> extras{};  // The names of its other outputs, one number a position.

  MemoryCost cost{};               // In the host's memory.
  int64_t row_position_bytes = 0;  // Host memory for each position that a row attends to.
  int64_t kept_hidden_bytes = 0;  // More host memory for each position, if hidden vectors are kept.
  // A runner that copies parts of the cache for a pass takes at least `pass_bytes` for that, and at
  // least `pass_position_bytes` for each position of the longest sequence. Both are GPU memory if
  // there is a GPU.
  int64_t pass_bytes = 0;
  int64_t pass_position_bytes = 0;
  // Set if it runs by sequences, each with a cache of its own. Its batches are then only as large
  // as its passes allow.
  std::optional<SequenceTraits> sequences{};
  std::optional<GpuInfo> gpu{};

  int most_runners = std::numeric_limits<int>::max();
  size_t full_batch = kFullBatch;
  bool shares_positions = true;  // Whether its runners have Share and Adopt.
  // Whether its runners' Compute and StartLogits only queue their work, as on a GPU. Extras may
  // then be called while those run.
  bool queues_work = false;
  size_t rows_to_take_turns = 96;  // From so many on, a step of long sequences is split in two.

  // Where it stands for several contexts together: how many they are, and the sum of the
  // vocabularies of their other models.
  size_t contexts = 1;
  size_t other_vocabularies = 0;
};

// One position of one sequence in a runner's cache.
using Slot = int32_t;
constexpr Slot kNoSlot = -1;

// What a runner has computed for one slot, in a form that the model's other runners can use. Its
// memory is freed with its last holder.
using SharedPosition = std::shared_ptr<const void>;

// A slot whose logits a set waits for.
struct ExpectedSlot {
  Slot slot;
  int32_t prompt_length;
};

// A runner's part of the budget.
struct RunnerLimits {
  size_t slots = 0;  // The most that all the runners hold together.
  int64_t pass_bytes = 0;
  size_t batch_rows = kFullBatch;
  int64_t idle_gpu_bytes = 0;  // How much memory that has been freed may be kept for reuse.
  // Without it Hidden is never called, and a runner may forget an old slot's outputs, and compute
  // them again from its ancestors.
  bool keeps_hidden = true;
};

// Owns a cache, which is a tree: each slot knows its parent, so a cache cannot be mismatched with
// its sequence. One thread drives it; its const methods may be called from several.
class ModelRunner {
 public:
  virtual ~ModelRunner() = default;

  void set_limits(const RunnerLimits& limits) { limits_ = limits; }

  // A slot for `token` after `parent`, not yet computed.
  Slot Add(Slot parent, Token token);
  // Promises, before it is computed, that a slot is only extended: its outputs are never read.
  void SkipOutputs(Slot slot) { entries_[slot].has_outputs = false; }
  // Runs the model. Each slot's parent is computed already or comes earlier in `slots`. A runner
  // may put that off until it is asked for logits.
  virtual void Compute(std::span<const Slot> slots) = 0;
  // Names all the slots whose logits the next step will ask for, in one call or in several.
  virtual void Expect(std::span<const ExpectedSlot> /*slots*/) {}
  // Once its ancestors are released a slot cannot be extended, but with `keeps_hidden` its outputs
  // stay readable. This also runs while an exception unwinds, so it takes slots that were never
  // computed, or only in part, and it neither throws nor allocates.
  void Release(Slot slot) noexcept;

  // Lets the model's other runners use a computed slot, even after this runner is gone. A runner
  // that cannot share its cache returns null, and is never asked to adopt. Each of its kind then
  // computes a common start of prompts for itself, while the budget counts that start only once, so
  // its model should set `most_runners` to 1, and clear `shares_positions`.
  virtual SharedPosition Share(Slot /*slot*/) { return nullptr; }
  // Fills a slot from another runner's `position` with the same prefix, and counts no row.
  virtual void Adopt(Slot /*slot*/, const SharedPosition& /*position*/) {}

  // A buffer for Logits, in the kind of memory that this runner fills quickest.
  [[nodiscard]] virtual std::shared_ptr<float[]> NewLogitBuffer(size_t floats) const;
  // Fills out[slots][vocabulary].
  virtual void Logits(std::span<const Slot> slots, std::span<float> out) = 0;
  // The same, but `out` may be full only once the result has been called, which any thread may do.
  [[nodiscard]] virtual std::function<void()> StartLogits(std::span<const Slot> slots,
                                                          std::span<float> out);
  [[nodiscard]] virtual std::span<const float> Hidden(Slot slot) const = 0;
  // One number for each name in ModelInfo::extras, of which most models have none.
  [[nodiscard]] virtual std::span<const float> Extras(Slot /*slot*/) const { return {}; }

  // Token positions that have gone through the model.
  [[nodiscard]] int64_t rows() const { return rows_; }

 protected:
  struct Entry {
    Slot parent;
    Token token;
    int32_t position;
    bool has_outputs = true;
  };

  // Drops whatever Compute has stored for the slot, which may be nothing.
  virtual void Free(Slot slot) noexcept = 0;
  [[nodiscard]] const Entry& entry(Slot slot) const { return entries_[slot]; }
  [[nodiscard]] const RunnerLimits& limits() const { return limits_; }
  // One more than the largest slot so far.
  [[nodiscard]] size_t capacity() const { return entries_.size(); }
  // The slots from position 0 to `slot`.
  [[nodiscard]] std::vector<Slot> Path(Slot slot) const;
  // Splits `slots` into runs in which each is the parent of the next, parents' runs first.
  [[nodiscard]] std::vector<std::vector<Slot>> Chains(std::span<const Slot> slots) const;
  void CountRows(int64_t rows) { rows_ += rows; }

 private:
  RunnerLimits limits_;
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
  // Whether a kernel was found to be wrong on loading, so that a slower one stands in for it.
  [[nodiscard]] virtual bool failed_self_check() const { return false; }
  // The runner shares its loops through `thread_pool`. Both that and the model must outlive it.
  [[nodiscard]] virtual std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const = 0;

 private:
  ModelInfo info_;
};

// Recomputes every prefix from its first token, in passes of up to `batch_rows`, keeping no cache.
std::unique_ptr<ModelRunner> WithoutCache(std::unique_ptr<ModelRunner> inner, size_t batch_rows);

}  // namespace decodelab
