// All that workers share: the queue of jobs, and the budget's room for nodes and sets.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "decodelab/engine/budget.h"
#include "decodelab/engine/work.h"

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

// What a job takes before any of its sets starts: its prompt, and the requests that wait.
Room RoomForJob(const Job& job);
// The worst case of one set with at most `live` sequences alive.
Room RoomForSet(const GenerationConfig& config, size_t live);

// A job with the room that it may use. That covers its prompt and its largest set, so a job that
// has started always finishes.
struct Assignment {
  Job job;
  Room room;
};

class Dispatcher {
 public:
  Dispatcher(JobSource source, const Budget& budget, ThreadPool& thread_pool)
      : source_(std::move(source)),
        thread_pool_(thread_pool),
        total_{budget.nodes, budget.set_bytes},
        free_(total_) {}

  // The next job, if its room is free. A job that wants more than the whole budget gets all of it.
  std::optional<Assignment> TryTake();
  // Helps other workers until it can return a job, or there will be none.
  std::optional<Assignment> Take();
  // Takes as much of `wanted` as is free, and returns what it took.
  Room Borrow(const Room& wanted);
  void Return(const Room& room);

  // Makes all workers give up, after one has failed.
  void Abort();
  [[nodiscard]] bool aborted() const { return aborted_; }

 private:
  JobSource source_;
  ThreadPool& thread_pool_;
  std::mutex mutex_;
  std::optional<Assignment> next_;
  Room total_;
  Room free_;
  std::atomic<bool> exhausted_{false};
  std::atomic<bool> aborted_{false};
  std::atomic<uint64_t> returns_{0};  // How often room has been returned.
};

}  // namespace decodelab
