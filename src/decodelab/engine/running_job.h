// A job under way: its tree, and its sets, which are admitted as their worst cases fit.
#pragma once

#include <memory>
#include <vector>

#include "decodelab/engine/dispatcher.h"
#include "decodelab/engine/running_set.h"

namespace decodelab {

class RunningJob {
 public:
  RunningJob(Assignment assignment, ModelRunner& runner, Dispatcher& dispatcher,
             std::span<const std::string> pieces);
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob();

  // Starts as many sets as fit. Some may be done at once.
  void Admit();
  // Makes the nodes that the sets wait for, and room for them.
  void Resolve();
  // Drops the sets that are done.
  void Retire();

  [[nodiscard]] bool done() const { return sets_.empty() && started_ == job_.sets.size(); }
  [[nodiscard]] const std::vector<std::unique_ptr<RunningSet>>& sets() const { return sets_; }
  [[nodiscard]] Tree& tree() { return *tree_; }
  [[nodiscard]] size_t prompt_length() const { return job_.tokens.size(); }

 private:
  // Tries to hold at least `nodes`.
  void Grow(size_t nodes);

  Job job_;
  size_t held_;      // Of the budget. What is not reserved caches prefixes that may come again.
  size_t reserved_;  // The prompt, and the worst cases of the running sets.
  size_t lanes_ = 0;
  size_t started_ = 0;
  Dispatcher& dispatcher_;
  std::span<const std::string> pieces_;
  std::unique_ptr<Tree> tree_;
  NodeRef prompt_;
  std::vector<std::unique_ptr<RunningSet>> sets_;
};

}  // namespace decodelab
