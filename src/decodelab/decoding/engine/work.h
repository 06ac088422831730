// What the engine is asked to do.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "decodelab/base/set_result.h"
#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/decoding/engine/generation_config.h"

namespace decodelab {

struct SetRequest {
  const GenerationConfig* config = nullptr;
  // How many of the job's tokens are this set's prompt: at least one. A set that scores the prompt
  // itself has fewer than all, and follows the others as its reference.
  size_t prompt_length = 0;
  Noise noise{};
  std::vector<Token> reference{};
  std::function<void(SetResult)> done{};  // Called on a worker's thread.
  SetConstraint constraint{};
};

// Sets that share one tree. Those that should advance together are neighbours.
struct Job {
  std::vector<Token> tokens;
  std::vector<SetRequest> sets{};
};

// Gives jobs until there are none. It is called by one thread at a time.
//
// A job shares the start of its prompt with the job before it. So if jobs come in the order of
// their tokens, each distinct prefix of the prompts goes through the model once.
using JobSource = std::function<std::optional<Job>()>;

// How many tokens two prompts have in common at their start.
inline size_t CommonStart(std::span<const Token> a, std::span<const Token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// A rough cost in tokens, for progress.
inline double Effort(const GenerationConfig& config) {
  return static_cast<double>(1 + std::max(config.Nodes(config.width), config.most_visits()));
}

}  // namespace decodelab
