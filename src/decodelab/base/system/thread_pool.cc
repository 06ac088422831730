#include "decodelab/base/system/thread_pool.h"

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/log.h"

namespace decodelab {
namespace {

// Loops follow one another within microseconds, and waking a sleeping thread takes longer.
constexpr double kSpinSeconds = 300e-6;

class FirstError {
 public:
  // Whether `action` returned.
  template <class F>
  bool Guard(const F& action) {
    try {
      action();
      return true;
    } catch (...) {
      if (!taken_.test_and_set()) error_ = std::current_exception();
      return false;
    }
  }
  void Rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::atomic_flag taken_;
  std::exception_ptr error_;
};

}  // namespace

struct ThreadPool::Loop {
  const std::function<void(size_t)>& body;
  size_t count;
  std::atomic<size_t> next{0};
  std::atomic<int> helpers{0};
  FirstError error{};

  void Work() {
    const bool finished = error.Guard([&] {
      for (size_t i = next++; i < count; i = next++) body(i);
    });
    if (!finished) next = count;
  }
};

void ThreadPool::Run(int workers, const std::function<void(int)>& work) {
  std::atomic<int> working = workers;
  FirstError error;
  // Threads wait for every worker to return, so none may begin until all are known to exist.
  std::mutex starting;
  bool all_started = false;
  Caller* const caller = CurrentCaller();
  Warnings* const warnings = CurrentWarnings();
  const auto run_thread = [&](int i) {
    const CallerScope scope(caller);
    const WarningScope warning_scope(warnings);
    {
      const std::scoped_lock lock(starting);
      if (!all_started) return;
    }
    if (i < workers) {
      error.Guard([&] { work(i); });
      --working;
      Wake();
    }
    HelpUntil([&] { return working == 0; });
  };
  std::vector<std::jthread> others;
  try {
    const std::scoped_lock lock(starting);
    for (int i = 1; i < threads_; ++i) others.emplace_back(run_thread, i);
    all_started = true;
  } catch (const std::system_error& failure) {
    const size_t started = others.size() + 1;
    others.clear();
    Refuse(
        "only {} of {} threads could be started ({}); lower --threads, or raise the limits that "
        "`ulimit -v` and `ulimit -u` show",
        started, threads_, failure.code().message());
  }
  run_thread(0);
  others.clear();  // Joins them.
  error.Rethrow();
}

void ThreadPool::For(size_t count, const std::function<void(size_t)>& body,
                     const std::function<void()>& first) {
  Loop loop{body, count};
  const bool shared = count > 1 && threads_ > 1;
  if (shared) {
    {
      const std::scoped_lock lock(mutex_);
      loops_.push_back(&loop);
    }
    Wake();
  }
  if (first && !loop.error.Guard(first)) loop.next = count;
  loop.Work();
  if (shared) {
    {
      const std::scoped_lock lock(mutex_);
      std::erase(loops_, &loop);
    }
    while (loop.helpers > 0) std::this_thread::yield();
  }
  loop.error.Rethrow();
}

void ThreadPool::ForInRanges(size_t count, const std::function<void(size_t)>& body) {
  struct alignas(64) Range {
    std::atomic<size_t> taken{0};
  };
  // Even if no thread is helping now, one may come, and then takes the second range.
  std::vector<Range> ranges(std::min<size_t>(
      {count, static_cast<size_t>(threads_), static_cast<size_t>(std::max(2, helpers() + 1))}));
  For(ranges.size(), [&](size_t own) {
    for (size_t r = own; r < own + ranges.size(); ++r) {
      const size_t range = r % ranges.size();
      const size_t begin = count * range / ranges.size();
      const size_t end = count * (range + 1) / ranges.size();
      std::atomic<size_t>& taken = ranges[range].taken;
      while (begin + taken < end) {
        if (const size_t i = begin + taken++; i < end) body(i);
      }
    }
  });
}

ThreadPool::Loop* ThreadPool::JoinLoop() {
  const std::scoped_lock lock(mutex_);
  Loop* best = nullptr;
  for (Loop* loop : loops_) {
    if (loop->next >= loop->count) continue;
    if (best == nullptr || loop->helpers < best->helpers) best = loop;
  }
  if (best != nullptr) ++best->helpers;
  return best;
}

void ThreadPool::HelpUntil(const std::function<bool()>& done) {
  ++helpers_;
  while (true) {
    const uint32_t seen = wake_count_;  // Read first, so that no Wake after the test is missed.
    if (done()) break;
    if (Loop* loop = JoinLoop()) {
      loop->Work();
      --loop->helpers;
      continue;
    }
    const Stopwatch idle;
    while (wake_count_ == seen && idle.seconds() < kSpinSeconds) std::this_thread::yield();
    wake_count_.wait(seen);
  }
  --helpers_;
}

void ThreadPool::Wake() {
  ++wake_count_;
  wake_count_.notify_all();
}

void ParallelFor(int threads, size_t count, const std::function<void(size_t)>& body) {
  ThreadPool thread_pool(static_cast<int>(std::clamp<size_t>(count, 1, threads)));
  thread_pool.Run(1, [&](int /*worker*/) { thread_pool.For(count, body); });
}

}  // namespace decodelab
