#include "decodelab/system/thread_pool.h"

#include <algorithm>
#include <exception>
#include <thread>

#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// Loops follow one another within microseconds, and waking a sleeping thread takes longer.
constexpr double kSpinSeconds = 300e-6;

class FirstError {
 public:
  // Whether `action` returned.
  template <class F>
  bool Guard(F action) {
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
  std::atomic<int> guests{0};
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
  const auto member = [&](int i) {
    if (i < workers) {
      error.Guard([&] { work(i); });
      --working;
      Wake();
    }
    HelpUntil([&] { return working == 0; });
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < threads_; ++i) others.emplace_back(member, i);
    member(0);
  }
  error.Rethrow();
}

void ThreadPool::For(size_t count, const std::function<void(size_t)>& body) {
  Loop loop{body, count};
  const bool shared = count > 1 && threads_ > 1;
  if (shared) {
    {
      const std::scoped_lock lock(mutex_);
      loops_.push_back(&loop);
    }
    Wake();
  }
  loop.Work();
  if (shared) {
    {
      const std::scoped_lock lock(mutex_);
      std::erase(loops_, &loop);
    }
    while (loop.guests > 0) std::this_thread::yield();
  }
  loop.error.Rethrow();
}

ThreadPool::Loop* ThreadPool::Join() {
  const std::scoped_lock lock(mutex_);
  Loop* best = nullptr;
  for (Loop* loop : loops_) {
    if (loop->next < loop->count && (best == nullptr || loop->guests < best->guests)) best = loop;
  }
  if (best != nullptr) ++best->guests;
  return best;
}

void ThreadPool::HelpUntil(const std::function<bool()>& done) {
  ++helpers_;
  for (uint32_t seen = news_; !done(); seen = news_) {
    if (Loop* loop = Join()) {
      loop->Work();
      --loop->guests;
      continue;
    }
    for (const Stopwatch idle; news_ == seen && idle.seconds() < kSpinSeconds;) {
      std::this_thread::yield();
    }
    news_.wait(seen);
  }
  --helpers_;
}

void ThreadPool::Wake() {
  ++news_;
  news_.notify_all();
}

void ParallelFor(int threads, size_t count, const std::function<void(size_t)>& body) {
  ThreadPool thread_pool(static_cast<int>(std::clamp<size_t>(count, 1, threads)));
  thread_pool.Run(1, [&](int /*worker*/) { thread_pool.For(count, body); });
}

}  // namespace decodelab
