// All that workers share: the queue of jobs, the positions of their prompts, and the budget's room
// for nodes and sets.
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

// A part of the budget.
struct Room {
  size_t nodes = 0;
  int64_t bytes = 0;  // Of Budget::set_bytes.

  [[nodiscard]] bool Holds(const Room& other) const {
    return other.nodes <= nodes && other.bytes <= bytes;
  }
  Room& operator+=(const Room& other);
  Room& operator-=(const Room& other);
};

// What a job takes before any of its sets starts: the requests that wait, and its hold on the
// prompt. The prompt's nodes are counted apart, since they may be shared.
Room RoomForJob(const Job& job);
// The worst case of one set with at most `live` sequences alive.
Room RoomForSet(const GenerationConfig& config, size_t live);

// A job with its prompt's positions and the room that it may use beside them. That covers its
// largest set, so a job that has started always finishes.
struct Assignment {
  Job job;
  Room room;
  SharedPrompt prompt{};
};

class Dispatcher {
 public:
  // Without `share_starts`, each job has a whole prompt of its own.
  Dispatcher(JobSource source, const Budget& budget, bool share_starts, ThreadPool& thread_pool);

  // The next job, if its room is free. A job that wants more than the whole budget gets all of it.
  std::optional<Assignment> TryTake();
  // Helps other workers until it can return a job, or there will be none.
  std::optional<Assignment> Take();
  // Takes as much of `wanted` as is free, and returns what it took.
  Room Borrow(const Room& wanted);
  void Return(const Room& room);

  // Counts the events that a worker may be waiting for: room is returned, positions are published,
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
  [[nodiscard]] Room FreeRoom() const;

  JobSource source_;
  bool share_starts_;
  ThreadPool& thread_pool_;
  std::mutex mutex_;
  Room total_;
  Room lent_;                            // To the jobs.
  std::atomic<size_t> prompt_nodes_{0};  // How many PromptPositions exist.
  std::optional<Assignment> next_;
  // What `next_` has in common with the job before it. It would need this room in any case, so
  // keeping its start never stands in its way.
  std::vector<std::shared_ptr<PromptPosition>> next_start_;
  std::atomic<bool> exhausted_{false};
  std::atomic<bool> aborted_{false};
  std::atomic<uint64_t> changes_{0};
};

}  // namespace decodelab
