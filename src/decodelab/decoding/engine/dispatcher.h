// All that workers share: the queue of jobs, the positions of their prompts, and the budget of
// memory, which it allocates to jobs.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "decodelab/decoding/engine/budget.h"
#include "decodelab/decoding/engine/prompt_position.h"
#include "decodelab/decoding/engine/work.h"

namespace decodelab {

// A job starts sets together until this many sequences are alive: enough to fill batches, and for
// the cells of a repeat to advance in step.
constexpr size_t kMostLiveInJob = 2048;

// An amount of the budget: nodes of the cache, and bytes for the samples of sets.
struct Memory {
  size_t nodes = 0;
  int64_t bytes = 0;

  [[nodiscard]] bool Covers(const Memory& other) const {
    return other.nodes <= nodes && other.bytes <= bytes;
  }
  Memory& operator+=(const Memory& other);
  Memory& operator-=(const Memory& other);
};

// What a job takes before any of its sets starts: the requests that wait, and its pointers to the
// prompt's nodes. Those nodes are counted apart, since they may be shared.
Memory MemoryOfJob(const Job& job);
// The worst case of one set with at most `live` sequences alive.
Memory MemoryOfSet(const GenerationConfig& config, size_t live);

// A job with its prompt's positions and the memory that is allocated to it. That covers its
// largest set, so a job that has started always finishes.
struct Assignment {
  Job job;
  Memory memory;
  SharedPrompt prompt{};
};

class Dispatcher {
 public:
  // Without `share_starts`, each job has a whole prompt of its own.
  Dispatcher(JobSource source, const Budget& budget, bool share_starts, ThreadPool& thread_pool);

  // The next job, if its memory is free. A job that wants more than the whole budget gets all of
  // it.
  std::optional<Assignment> TryTake();
  // Helps other workers until it can return a job, or there will be none.
  std::optional<Assignment> Take();
  // Takes as much of `wanted` as is free, and returns what it took.
  Memory Allocate(const Memory& wanted);
  void Free(const Memory& room);

  // Counts the events that a worker may be waiting for: memory is freed, positions are published,
  // or the last job is taken.
  [[nodiscard]] uint64_t changes() const { return changes_; }
  void AnnounceChange();
  // Helps other workers until changes() is no longer `seen`, or the run is aborted.
  void HelpUntilChange(uint64_t seen);

  // Makes all workers give up, after one has failed.
  void Abort();
  [[nodiscard]] bool aborted() const { return aborted_; }

 private:
  void FetchNext();
  [[nodiscard]] Memory FreeMemory() const;

  JobSource source_;
  bool share_starts_;
  ThreadPool& thread_pool_;
  std::mutex mutex_;
  Memory total_;
  Memory allocated_;                     // To the running jobs.
  std::atomic<size_t> prompt_nodes_{0};  // How many PromptPositions exist.
  std::optional<Assignment> next_;
  // The positions that `next_` shares with the job before it. Keeping them cannot delay it, since
  // it needs their memory in any case.
  std::vector<std::shared_ptr<PromptPosition>> next_start_;
  std::atomic<bool> exhausted_{false};
  std::atomic<bool> aborted_{false};
  std::atomic<uint64_t> changes_{0};
};

}  // namespace decodelab
