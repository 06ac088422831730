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
  // Those of the prompt that no other job has, and whose outputs none of its sets reads.
  [[nodiscard]] std::span<const std::shared_ptr<PromptNode>> UnreadPromptNodes() const;
  // Whether it has been in a step. Until then it may be waiting for another worker.
  [[nodiscard]] bool begun() const { return load_.steps > 0; }
  [[nodiscard]] size_t live() const { return live_; }
  [[nodiscard]] const JobLoad& load() const { return load_; }

 private:
  // Borrows what is lacking of `wanted`, as far as it is free, and returns whether all is held.
  bool TryToHold(const Room& wanted);
  void Start(SetRequest request, size_t max_live);

  Job job_;
  size_t new_prompt_tokens_;
  size_t shared_positions_;  // Of its prompt, with any other job.
  size_t first_read_position_;
  Room held_;           // Of the budget. Nodes not reserved cache prefixes that may come again.
  Room reserved_;       // The job's own room, and the worst cases of the running sets.
  size_t live_ = 0;     // The most sequences that the running sets may have alive.
  size_t started_ = 0;  // How many of the job's sets have been started.
  JobLoad load_;
  Dispatcher& dispatcher_;
  std::span<const std::string> pieces_;
  std::unique_ptr<Tree> tree_;
  std::vector<std::unique_ptr<RunningSet>> sets_;
};

}  // namespace decodelab
