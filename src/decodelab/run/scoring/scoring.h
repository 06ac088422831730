// Scoring given tokens, on the same engine and trees as generation.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "decodelab/run/loaded_model.h"

namespace decodelab {

// Configurations that follow a reference of some length to its end, and record ranks.
class ScoringConfigs {
 public:
  explicit ScoringConfigs(ModelInfo model);
  const GenerationConfig& ForContinuation(size_t length) { return Find(length, false); }
  // Scores a job's own prompt, as the continuation of its first token.
  const GenerationConfig& ForPrompt(size_t length) { return Find(length - 1, true); }

 private:
  const GenerationConfig& Find(size_t length, bool within_prompt);

  ModelInfo model_;
  std::map<std::pair<size_t, bool>, GenerationConfig> configs_;
};

struct ScoreRequest {
  std::vector<Token> prompt;
  std::vector<Token> continuation;
};

// One sample for each request, in order. Equal prompts share a tree, and any others their
// common start.
std::vector<Sample> ScoreAll(const LoadedModel& model, std::span<const ScoreRequest> requests);

// Whether each token of a sample from ScoreAll was the likeliest.
bool IsGreedy(const Sample& scored);

// Windows of the model's context, `stride` apart, that score each token but the first once. A
// window's last position scores the token after it.
std::vector<ScoreRequest> SlidingWindows(std::span<const Token> tokens, size_t context,
                                         size_t stride, size_t first_window, size_t count);

}  // namespace decodelab
