// A job under way: its tree, the sets that are running, and those still to start.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "decodelab/decoding/engine/contexts.h"
#include "decodelab/decoding/engine/dispatcher.h"
#include "decodelab/decoding/engine/row_forecast.h"
#include "decodelab/decoding/engine/running_set.h"

namespace decodelab {

// What a job takes before any of its sets starts: the requests that wait, and its pointers to the
// prompt's nodes. Those nodes are counted apart, since they may be shared.
int64_t JobBytes(const Job& job);

class RunningJob {
 public:
  RunningJob(Assignment assignment, Contexts& contexts, std::span<const std::string> pieces);

  // Null if every set has been started.
  [[nodiscard]] const SetRequest* next_request() const {
    return unstarted_.empty() ? nullptr : &unstarted_.front();
  }
  // Starts that one, which may be done at once.
  const RunningSet& StartSet(size_t expected_length);
  // Drops the youngest set, which will start again from nothing.
  void RestartLastSet();
  // Drops a set that can never fit, and tells its owner.
  void GiveUp(const RunningSet& set, const std::string& message);
  void DropFinishedSets();
  // The job that is left if the running sets are dropped, which they are.
  Job TakeUnfinished();

  [[nodiscard]] size_t number() const { return number_; }
  [[nodiscard]] bool done() const { return sets_.empty() && unstarted_.empty(); }
  [[nodiscard]] const std::vector<std::unique_ptr<RunningSet>>& sets() const { return sets_; }
  [[nodiscard]] Tree& tree() { return tree_; }
  [[nodiscard]] const Tree& tree() const { return tree_; }
  [[nodiscard]] int64_t bytes() const { return bytes_; }  // As JobBytes.
  // Whether any of its sets has a prefix in the next step.
  [[nodiscard]] bool HasGrants() const;

  [[nodiscard]] size_t longest_prompt() const { return prompts_.LongestPrompt(); }
  // The tokens of a prompt after the start that it has in common with earlier jobs. Of all its
  // contexts, it is the most.
  [[nodiscard]] size_t new_prompt_tokens() const { return new_prompt_tokens_; }
  // Gives slots to its prompts, as PromptCache::Allocate does, and returns whether all have them.
  bool AllocatePrompts(std::vector<ContextSlot>& slots);
  // Whether its prompts are in the cache, or in the step that is running.
  [[nodiscard]] bool has_prompts() const { return allocated_prompts_ == prompts_.contexts(); }

  JobLoad load;  // Of its latest step that had all of its prefixes.

 private:
  size_t number_;
  int64_t bytes_;
  size_t new_prompt_tokens_ = 0;
  Contexts& contexts_;
  // By context: the nodes of its prompt that no other job shares, and whose outputs no set reads.
  std::vector<std::span<const std::shared_ptr<PromptNode>>> unread_;
  size_t allocated_prompts_ = 0;
  Job prompts_;  // It has no sets.
  std::span<const std::string> pieces_;
  std::deque<SetRequest> unstarted_;
  Tree tree_;
  std::vector<std::unique_ptr<RunningSet>> sets_;  // The oldest first.
};

}  // namespace decodelab
