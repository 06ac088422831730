// All that workers share: the queue of jobs, the positions of their prompts, and the budget.
//
// The prompts' positions come off the top of the budget, and the workers that have jobs get equal
// shares of the rest. If a share is too small for one step of a worker's oldest set, the youngest
// jobs go back into the queue until it is large enough. So the oldest job always advances.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "decodelab/decoding/engine/budget.h"
#include "decodelab/decoding/engine/kept_starts.h"
#include "decodelab/decoding/engine/work.h"

namespace decodelab {

struct Assignment {
  Job job;
  size_t number;                      // A job that was taken later has a higher one.
  std::vector<SharedPrompt> prompts;  // By context.
};

class Dispatcher {
 public:
  // What a worker would plan to use if it took this job.
  using PlanWith = std::function<Memory(const Job&)>;

  // Without `share_starts`, each job has a whole prompt of its own.
  Dispatcher(JobSource source, size_t contexts, const Budget& budget, bool share_starts,
             ThreadPool& thread_pool);

  // The next job, if each worker's share would still cover what it plans to use.
  std::optional<Assignment> TryTake(int worker, const PlanWith& plan_with);
  // Helps other workers until it can return a job, or there is none left.
  std::optional<Assignment> Take(int worker, const PlanWith& plan_with);
  // The job's memory must be free by now. What is `unfinished` of it returns to the queue.
  void Release(size_t number, std::optional<Job> unfinished = std::nullopt);

  [[nodiscard]] const Memory& total() const { return total_; }
  // What each worker with jobs may use. It shrinks as jobs are taken.
  [[nodiscard]] Memory Share();
  // Records what a worker plans to use, and lets it hold `used`, which is within its share. It
  // returns false if another worker has yet to shrink to its own.
  bool Hold(int worker, const Memory& planned, const Memory& used);
  // Says that a worker cannot go on until its share covers `needed`, of which it holds no more.
  void Demand(int worker, const Memory& needed);
  // Whether no other worker has a job.
  [[nodiscard]] bool IsAlone(int worker);
  // Whether this job is the youngest, and stands in the way of such a demand.
  [[nodiscard]] bool MustReturn(size_t number);

  // Counts the events that a worker may be waiting for: memory is freed or demanded, positions are
  // published, or a job is taken.
  [[nodiscard]] uint64_t changes() const { return changes_; }
  void AnnounceChange();
  // Helps other workers until changes() is no longer `seen`, or the run is aborted.
  void HelpUntilChange(uint64_t seen);

  // Makes all workers give up, after one has failed.
  void Abort();
  [[nodiscard]] bool aborted() const { return aborted_; }

 private:
  struct Account {
    size_t jobs = 0;
    Memory planned{};
    Memory held{};
  };

  // These need the lock.
  // A node of the budget has room for a position in every context, so the prompts take as many as
  // they have in the fullest one. `added` may be null.
  [[nodiscard]] int64_t PromptNodesWith(const Job* added) const;
  [[nodiscard]] Memory ShareWith(const Job* added, int more_workers) const;
  [[nodiscard]] bool HasRoomFor(const Job& job, int worker, const Memory& planned) const;
  void SetHeld(Account& account, const Memory& held);

  JobSource source_;
  bool share_starts_;
  ThreadPool& thread_pool_;
  Memory total_;

  std::mutex mutex_;
  std::optional<Job> next_;
  std::deque<Job> returned_;        // These come before `next_`.
  std::vector<KeptStarts> starts_;  // By context.
  std::map<size_t, int> running_;   // The worker of each job, by its number.
  size_t jobs_taken_ = 0;
  std::vector<Account> accounts_;  // By worker.
  Memory demanded_share_;          // What has been demanded lately.

  std::atomic<bool> aborted_{false};
  std::atomic<uint64_t> changes_{0};
};

}  // namespace decodelab
