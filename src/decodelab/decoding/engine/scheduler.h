// Decides what one worker does next: which jobs it has, which of their prefixes are in the next
// step, and what is evicted to make room for them.
#pragma once

#include <list>
#include <vector>

#include "decodelab/decoding/engine/effort_forecast.h"
#include "decodelab/decoding/engine/engine.h"
#include "decodelab/decoding/engine/selection.h"
#include "decodelab/decoding/engine/step.h"

namespace decodelab {

class Scheduler {
 public:
  Scheduler(const Engine& engine, Dispatcher& dispatcher, int worker, Contexts& contexts);

  // An empty step means that the worker must wait for a change at the dispatcher. Any other must be
  // run at once. There is none if no job is left.
  std::optional<Step> Plan();
  // While the step runs: gives slots to what is known to follow these visited nodes, if there is
  // room for it. The slots must be computed at once.
  std::vector<ContextSlot> AllocateSuccessors(std::span<const WaitingNode> visited);
  // Drops the sets and the jobs that are done.
  void RetireSetsAndJobs();
  // How the totals of its sets have changed since the last call.
  WorkDone TakeWork() { return efforts_.TakeChange(jobs_); }

 private:
  // What the step that is being planned has so far.
  struct Draft {
    Selection selection;
    Memory share{};
    int64_t planned_bytes = 0;
    bool is_out_of_bytes = false;
    // What it will have once the new jobs' sequences have parted.
    double expected_rows = 0;
    int64_t expected_nodes = 0;
    size_t prompt_rows = 0;
  };

  // In scheduler.cc.
  void AddJob(RunningJob& job, Draft& draft);
  void StartSets(RunningJob& job, Draft& draft);
  void RetireSets(RunningJob& job);
  void TakeJobs(Draft& draft);
  [[nodiscard]] bool HasEnoughWork(const Draft& draft) const;
  void AddToStep(RunningJob& job, Step& step);

  // In scheduler_memory.cc.
  void ReturnLastJob();
  void ReturnIdleJobs(const Draft& draft);
  void RestartSetsBeyond(int64_t bytes);
  bool MakeRoom(const Draft& draft);
  void Evict(int64_t room);
  bool GiveUpIfTooLarge();
  [[nodiscard]] Memory Used() const;

  const Engine& engine_;
  Dispatcher& dispatcher_;
  int worker_;
  Contexts& contexts_;
  ModelInfo model_ = engine_.JointInfo();
  std::list<RunningJob> jobs_;  // The oldest first.
  Memory planned_;              // By the latest step.
  RowForecast rows_;
  LengthForecast lengths_;
  EffortForecast efforts_;
};

}  // namespace decodelab
