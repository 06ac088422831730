#include "decodelab/run/scoring/scoring.h"

#include <algorithm>

#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {

ScoringConfigs::ScoringConfigs(ModelInfo model) : model_(std::move(model)) {}

const GenerationConfig& ScoringConfigs::Find(size_t length, bool within_prompt) {
  static const Strategy kFollow = ReferenceStrategy();
  const std::pair key(length, within_prompt);
  if (const auto it = configs_.find(key); it != configs_.end()) return it->second;
  Settings settings;
  settings.Set(option::kMaxNewTokens, static_cast<int64_t>(length))
      .Set(option::kStopAtEos, false)
      .Set(option::kRecord, {"rank"});
  GenerationConfig config(kFollow, {}, settings, model_);
  config.within_prompt = within_prompt;
  return configs_.emplace(key, std::move(config)).first->second;
}

std::vector<Sample> ScoreAll(const LoadedModel& model, std::span<const ScoreRequest> requests) {
  ScoringConfigs configs(model.info());
  std::vector<Sample> scored(requests.size());
  SetsByPrompt by_prompt;
  MemoryNeeds needs{.held_name = "the texts being scored",
                    .held_remedy = "score fewer of them at a time"};
  double effort = 0;
  for (size_t i = 0; i < requests.size(); ++i) {
    const auto& [prompt, continuation] = requests[i];
    const GenerationConfig& config = configs.ForContinuation(continuation.size());
    std::vector<SetRequest>& sets = by_prompt[prompt];
    // The caller holds the tokens of every request, and `by_prompt` a copy of each distinct prompt.
    size_t held_tokens = prompt.size() + 2 * continuation.size();
    if (sets.empty()) held_tokens += prompt.size();
    effort += MostEffort(config, prompt.size());
    needs.Include(config, prompt.size());
    needs.held_bytes += ResultBytes(config, continuation.size());
    needs.held_bytes += static_cast<int64_t>(sizeof(SetRequest) + held_tokens * sizeof(Token));
    const auto keep = [&scored, i](SetResult set) { scored[i] = std::move(set.samples[0]); };
    sets.push_back({&config, prompt.size(), {}, continuation, keep});
  }
  model.RunAll(std::move(by_prompt), needs, "scoring", effort);
  return scored;
}

bool IsGreedy(const Sample& scored) {
  const std::vector<double>& ranks = scored.token_records.at("rank");
  return std::ranges::count(ranks, 1) == std::ssize(ranks);
}

std::vector<ScoreRequest> SlidingWindows(std::span<const Token> tokens, size_t context,
                                         size_t stride, size_t first_window, size_t count) {
  std::vector<ScoreRequest> windows;
  for (size_t w = first_window; w < first_window + count; ++w) {
    const size_t begin = w * stride;
    // The first token that the window before did not score.
    const size_t target = w == 0 ? 1 : begin - stride + context + 1;
    if (target >= tokens.size()) break;
    const auto prompt = tokens.subspan(begin, target - begin);
    const auto scored =
        tokens.subspan(target, std::min(tokens.size(), begin + context + 1) - target);
    windows.push_back({{prompt.begin(), prompt.end()}, {scored.begin(), scored.end()}});
  }
  return windows;
}

}  // namespace decodelab
