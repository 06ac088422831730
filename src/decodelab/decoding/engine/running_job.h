// A job under way: its tree, and its sets, which are admitted as their worst cases fit.
#pragma once

#include <memory>
#include <vector>

#include "decodelab/decoding/engine/dispatcher.h"
#include "decodelab/decoding/engine/row_forecast.h"
#include "decodelab/decoding/engine/running_set.h"

namespace decodelab {

class RunningJob {
 public:
  RunningJob(Assignment assignment, ModelRunner& runner, PromptCache& prompts,
             Dispatcher& dispatcher, std::span<const std::string> pieces);
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob();

  // Starts as many sets as fit. Some may be done at once.
  void Admit();
  // Makes the nodes that the sets wait for, and room for them.
  void Resolve();
  // Notes that the sets wait for `rows` distinct nodes in this step.
  void CountStep(size_t rows) { load_ = {load_.steps + 1, rows, live_}; }
  // Drops the sets that are done.
  void Retire();

  [[nodiscard]] bool done() const { return sets_.empty() && started_ == job_.sets.size(); }
  [[nodiscard]] const std::vector<std::unique_ptr<RunningSet>>& sets() const { return sets_; }
  [[nodiscard]] Tree& tree() { return *tree_; }
  // The tokens of its prompt after the start that it has in common with the job before it.
  [[nodiscard]] size_t new_prompt_tokens() const { return new_prompt_tokens_; }
  // The prompt's nodes that no other job shares, and whose outputs no set of this job reads.
  [[nodiscard]] std::span<const std::shared_ptr<PromptNode>> UnreadPromptNodes() const;
  // Whether it has been in a step. Until then it may be waiting for another worker.
  [[nodiscard]] bool begun() const { return load_.steps > 0; }
  [[nodiscard]] size_t live() const { return live_; }
  [[nodiscard]] const JobLoad& load() const { return load_; }

 private:
  // Grows the allocation towards `wanted`, as far as memory is free. Returns whether it got there.
  bool TryToAllocate(const Memory& wanted);
  void Start(SetRequest request, size_t max_live);

  Job job_;
  size_t new_prompt_tokens_;
  size_t shared_positions_;  // How much of its prompt it shares with another job.
  size_t first_read_position_;
  Memory allocated_;    // What is not reserved of it caches prefixes that may come again.
  Memory reserved_;     // For the job itself, and the worst case of each running set.
  size_t live_ = 0;     // The most sequences that the running sets may have alive.
  size_t started_ = 0;  // How many of the job's sets have been started.
  JobLoad load_;
  Dispatcher& dispatcher_;
  std::span<const std::string> pieces_;
  std::unique_ptr<Tree> tree_;
  std::vector<std::unique_ptr<RunningSet>> sets_;
};

}  // namespace decodelab
