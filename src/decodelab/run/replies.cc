#include "decodelab/run/replies.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/experiment/cell.h"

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

// An experiment drops what a strategy does not use, since a sweep may have other strategies. Here
// it would be a mistake, such as a beam_width for a task that is greedy.
void RefuseWhatHasNoEffect(const Strategy& strategy, const Settings& settings, const Keys& keys) {
  if (strategy.guarantee == Guarantee::kForks || strategy.follows_text()) {
    Refuse("the strategy {} writes no replies to a prompt; run it as an experiment", strategy.name);
  }
  for (const auto& [name, value] : settings.values()) {
    if (name == option::kRecord.name) Refuse("a reply is only its text, so leave out record");
    if (!Uses(strategy, keys.Find(name))) {
      Refuse("the strategy {} does not use {}; name a strategy that does", strategy.name, name);
    }
  }
}

// The draws of a search that gave up are those that were cheap to find.
void RefuseIfOutOfRows(const SetResult& set, const Prompt& prompt) {
  if (!set.outcome.out_of_rows) return;
  Refuse("the search ran out of rows on the prompt '{}'; raise max_rows, or use smc",
         Shortened(prompt.text));
}

// The size of a set that gives `count` replies.
int64_t SetSize(const Strategy& strategy, const Settings& settings, size_t count) {
  if (settings.Has(option::kSamples.name)) {
    Refuse("the task's repeats say how many sequences {} returns, so leave out samples{}",
           strategy.name, strategy.size == Size::kBeam ? "; to widen it, set beam_width" : "");
  }
  if (settings.Has(option::kBeamWidth.name) &&
      std::cmp_less(settings.Get(option::kBeamWidth), count)) {
    Refuse("beam_width must be at least {}, which is the task's repeats", count);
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
  RefuseWhatHasNoEffect(strategy, settings, Keys(generator.registry()));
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
    RefuseIfOutOfRows(set, prompts[i]);
    for (size_t j = 0; j < count && !set.samples.empty(); ++j) {
      replies[i][j] = ReplyOf(set.samples[j % set.samples.size()]);
    }
  });
  return replies;
}

}  // namespace decodelab
