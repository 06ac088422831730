#include "decodelab/run/replies.h"

#include <algorithm>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

std::vector<Token> ReplyOf(const Sample& sample) {
  return sample.finish == Finish::kFailed ? std::vector<Token>() : sample.tokens;
}

// One particle, with a chance in proportion to its weight.
const Sample& DrawByWeight(std::span<const Sample> particles, const Noise& noise) {
  const auto key = [&](const Sample& particle) {
    return particle.log_weight.value_or(0) + noise.Gumbel(&particle - particles.data());
  };
  return *std::ranges::max_element(particles, {}, key);
}

// The size of a set that gives `count` replies.
int64_t SetSize(const Strategy& strategy, const Settings& settings, size_t count) {
  if (settings.Has(option::kSamples.name)) {
    Refuse("the task's repeats say how many sequences {} returns, so leave out samples{}",
           strategy.name, strategy.size == Size::kBeam ? "; to widen it, set beam_width" : "");
  }
  // Without this, a search for one reply would have a beam of one, and be greedy.
  const bool needs_width = strategy.guarantee == Guarantee::kDeterministic &&
                           strategy.size == Size::kBeam && !settings.Has(option::kBeamWidth.name);
  return std::max(static_cast<int64_t>(count), needs_width ? settings.Get(option::kBeamWidth) : 1);
}

}  // namespace

std::vector<std::vector<std::vector<Token>>> Replies(const Generator& generator,
                                                     std::span<const Prompt> prompts, size_t count,
                                                     Settings settings) {
  const Strategy& strategy = generator.registry().FindStrategy(settings.Get(option::kStrategy));
  if (strategy.guarantee == Guarantee::kForks) {
    Refuse("the endings of {} are no replies to a prompt; run it as an experiment", strategy.name);
  }
  std::vector replies(prompts.size(), std::vector<std::vector<Token>>(count));

  const bool is_single_draw =
      strategy.size == Size::kOne && strategy.guarantee != Guarantee::kDeterministic;
  if (strategy.guarantee == Guarantee::kWeighted || is_single_draw) {
    std::vector<Prompt> repeated;
    for (const Prompt& prompt : prompts) repeated.insert(repeated.end(), count, prompt);
    const Noise noise(settings.Get(option::kSeed), 0);
    generator.GenerateAll(repeated, settings, [&](size_t i, const SetResult& set) {
      if (set.samples.empty()) return;
      replies[i / count][i % count] = ReplyOf(DrawByWeight(set.samples, noise.Fork(i)));
    });
    return replies;
  }

  const int64_t size = SetSize(strategy, settings, count);
  if (strategy.size != Size::kOne) settings.Set(option::kSamples, size);
  generator.GenerateAll(prompts, settings, [&](size_t i, const SetResult& set) {
    for (size_t j = 0; j < count && !set.samples.empty(); ++j) {
      replies[i][j] = ReplyOf(set.samples[j % set.samples.size()]);
    }
  });
  return replies;
}

}  // namespace decodelab
