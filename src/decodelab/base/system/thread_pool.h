// Threads that each do their own work and, when they have none, help with the others' loops.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

namespace decodelab {

class ThreadPool {
 public:
  explicit ThreadPool(int threads) : threads_(threads) {}

  // Runs work(i) on each of `workers` threads, the caller's among them. The remaining threads, and
  // each worker that returns, help until all have returned. Rethrows the first exception.
  // If the system will not start all the threads, nothing is run, and that is a UserError.
  void Run(int workers, const std::function<void(int)>& work);

  // body(i) for each i below `count`, on this thread and on any that are helping. If there is a
  // `first`, this thread does that while the others begin.
  void For(size_t count, const std::function<void(size_t)>& body,
           const std::function<void()>& first = {});

  // The same, but each thread goes through a range of its own in order, and only then helps with
  // the others' ranges.
  void ForInRanges(size_t count, const std::function<void(size_t)>& body);

  // Helps until `done` holds. Whoever makes it hold must then call Wake().
  void HelpUntil(const std::function<bool()>& done);
  void Wake();

  [[nodiscard]] int threads() const { return threads_; }
  // How many threads are in HelpUntil.
  [[nodiscard]] int helpers() const { return helpers_; }

 private:
  struct Loop;
  // The unfinished loop with the fewest helpers, which then counts this thread as one; or null.
  Loop* JoinLoop();

  int threads_;
  std::atomic<int> helpers_{0};
  std::atomic<uint32_t> wake_count_{0};  // Changes whenever a helper should look again.
  std::mutex mutex_;
  std::vector<Loop*> loops_;
};

// One loop on threads of its own.
void ParallelFor(int threads, size_t count, const std::function<void(size_t)>& body);

}  // namespace decodelab
