// What the engine is asked to do.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "decodelab/base/set_result.h"
#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/decoding/engine/generation_config.h"

namespace decodelab {

// Keeps the finished sequences of one set, so that they outlast a run that is stopped. Each is held
// as a set of one sample. It is called on any thread.
class SequenceKeeper {
 public:
  virtual ~SequenceKeeper() = default;

  virtual void Keep(size_t index, const SetResult& sequence) = 0;
  [[nodiscard]] virtual std::optional<SetResult> Find(size_t index) const = 0;
};

struct SetRequest {
  const GenerationConfig* config = nullptr;
  // How many of the job's tokens are this set's prompt: at least one. A set that scores the prompt
  // itself has fewer than all, and follows the others as its reference.
  size_t prompt_length = 0;
  Noise noise{};
  std::vector<Token> reference{};
  std::function<void(SetResult)> done{};  // Called on a worker's thread.
  SetConstraint constraint{};
  std::shared_ptr<SequenceKeeper> keeper{};
  // Called in place of `done` if the set outgrows the whole budget. Without it, the run stops.
  std::function<void(const std::string& message)> too_large{};
  // What these two refer to must outlast the run.
  PromptInfo prompt{};
  std::span<const std::vector<Token>> choices{};
};

// A job's prompt in another context than its own.
struct OtherPrompt {
  std::vector<Token> tokens{};  // Empty if none of its sets reads that context.
  size_t shared_later = 0;      // As Job::shared_later, among the prompts of that context.
};

// Sets that share one tree. Those that should advance together are neighbours.
struct Job {
  std::vector<Token> tokens;
  std::vector<SetRequest> sets{};
  // The longest start of its prompt that a later job has. That of the next job need not be given.
  size_t shared_later = 0;
  // Completes the requests, on the worker that takes the job. Slow work belongs here, since no
  // other worker waits for it.
  std::function<void(std::span<SetRequest>)> prepare{};
  std::vector<OtherPrompt> others{};  // As Engine::others.

  [[nodiscard]] size_t contexts() const { return 1 + others.size(); }
  [[nodiscard]] std::span<const Token> PromptIn(size_t context) const {
    return context == 0 ? tokens : others[context - 1].tokens;
  }
  [[nodiscard]] size_t SharedLaterIn(size_t context) const {
    return context == 0 ? shared_later : others[context - 1].shared_later;
  }
  [[nodiscard]] size_t LongestPrompt() const {
    size_t longest = tokens.size();
    for (const OtherPrompt& other : others) longest = std::max(longest, other.tokens.size());
    return longest;
  }
};

// Gives jobs until there are none. It is called by one thread at a time.
//
// Each distinct prefix of the prompts goes through the model once if the jobs give `shared_later`,
// or come in the order of their tokens.
using JobSource = std::function<std::optional<Job>()>;

// How many tokens two prompts have in common at their start.
inline size_t CommonStart(std::span<const Token> a, std::span<const Token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// The most tokens that a set makes, roughly. Progress is counted in them.
inline double MostEffort(const GenerationConfig& config, size_t prompt_length) {
  const size_t limit = config.LimitAfter(prompt_length);
  const size_t nodes = config.Nodes(config.ExpectedSequences(limit), limit);
  return static_cast<double>(1 + std::max(nodes, config.most_visits()));
}

struct WorkDone {
  int64_t model_rows = 0;
  int64_t generated_tokens = 0;
  int64_t steps = 0;
  int64_t visited_rows = 0;  // Those whose logits were computed.
  double effort = 0;         // The tokens of the sets so far, and the rows of their prompts.
  int64_t ended_sequences = 0;
  // Of the sets that have started: the effort that they are expected to end with, and their
  // MostEffort.
  double expected_effort = 0;
  double most_effort = 0;

  WorkDone& operator+=(const WorkDone& more) {
    model_rows += more.model_rows;
    generated_tokens += more.generated_tokens;
    steps += more.steps;
    visited_rows += more.visited_rows;
    effort += more.effort;
    ended_sequences += more.ended_sequences;
    expected_effort += more.expected_effort;
    most_effort += more.most_effort;
    return *this;
  }
};

}  // namespace decodelab
