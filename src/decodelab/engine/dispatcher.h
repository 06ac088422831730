// All that workers share: the queue of jobs and the nodes of the memory budget.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "decodelab/engine/budget.h"
#include "decodelab/engine/work.h"

namespace decodelab {

// Sets start in waves with at most this many sequences alive: enough to fill batches, and for
// the cells of a repeat to advance together.
constexpr size_t kWaveLanes = 2048;
// The most for a set that can be made in parts.
constexpr size_t kUnrollLanes = 256;

inline size_t PreferredLanes(const GenerationConfig& config) {
  return config.strategy.unrolls ? std::min(config.width, kUnrollLanes) : config.width;
}

// A job with the nodes that it may use. They cover its prompt and its largest set, so a job that
// has started always finishes.
struct Assignment {
  Job job;
  size_t nodes = 0;
};

class Dispatcher {
 public:
  Dispatcher(JobSource source, size_t nodes, ThreadPool& thread_pool)
      : source_(std::move(source)), thread_pool_(thread_pool), total_(nodes), free_(nodes) {}

  // The next job, if there is one and its first wave fits or nothing else is running.
  std::optional<Assignment> TryTake();
  // Helps other workers until it can return a job, or there will be none.
  std::optional<Assignment> Take();
  // Takes up to `count` more nodes, and returns how many.
  size_t Borrow(size_t count);
  void Return(size_t count);

  // Makes all workers give up, after one has failed.
  void Abort();
  [[nodiscard]] bool aborted() const { return aborted_; }

 private:
  JobSource source_;
  ThreadPool& thread_pool_;
  std::mutex mutex_;
  std::optional<Job> next_;
  size_t total_;
  size_t free_;
  std::atomic<bool> exhausted_{false};
  std::atomic<bool> aborted_{false};
  std::atomic<uint64_t> changes_{0};
};

}  // namespace decodelab
