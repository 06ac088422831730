// A cell's settings, read once into the form that decoding uses.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/registry.h"
#include "decodelab/decoding/answers/answer_reader.h"
#include "decodelab/decoding/engine/thinking_budget.h"
#include "decodelab/decoding/transforms/mix.h"
#include "decodelab/decoding/transforms/transform_chain.h"
#include "decodelab/model/model.h"

namespace decodelab {

// Search::Unroll has at most this many sequences alive.
constexpr size_t kMostUnrolled = 256;
// Whatever their limit, sequences are expected to reach this length, and a run must have room for
// it.
constexpr size_t kShortLength = 16;
// Sequences that are longer take enough time to be finished a few at a time, and saved one by one.
constexpr size_t kLongLength = 32;

struct GenerationConfig {
  // Refuses what `model` cannot give. The strategy and the transforms must outlive the config. If
  // it reads any of an experiment's `others`, UseOthers must follow.
  GenerationConfig(const Strategy& strategy, std::span<const Transform> transforms,
                   Settings settings, const ModelInfo& model, bool constrained = false);

  // Whether its strategy or a transform reads the rows of all the others.
  [[nodiscard]] bool needs_others() const { return strategy.needs_others || chain.needs_others(); }
  // `named` has the others of `mix` and `compare_with`, or all of them under needs_others.
  void UseOthers(ContextsByName named);

  // For a strategy that needs choices: call it with those of every prompt. Nothing cuts a choice.
  void MakeRoomFor(std::span<const std::vector<Token>> choices);

  // The most tokens in a sequence after a prompt of this length. Another context may allow fewer.
  [[nodiscard]] size_t LimitAfter(size_t prompt_length) const {
    return context ? std::min(max_new_tokens, *context - prompt_length) : max_new_tokens;
  }
  // The new tokens for which every prompt must leave room in the context.
  [[nodiscard]] size_t least_room() const {
    return context ? option::kMaxNewTokens.fallback : max_new_tokens;
  }
  // The length that its sequences are certain to reach, or kShortLength, but at most the limit.
  [[nodiscard]] size_t LeastLengthAfter(size_t prompt_length) const;
  // The most generated nodes that a set can hold with `live` sequences of up to `length` tokens.
  [[nodiscard]] size_t Nodes(size_t live, size_t length) const;
  // How many sequences it needs in the cache at once, and how many it asks for.
  [[nodiscard]] size_t fewest_live() const {
    return strategy.unrolls || strategy.visits_first ? 1 : width;
  }
  [[nodiscard]] size_t most_live() const {
    return strategy.unrolls ? std::min(width, kMostUnrolled) : width;
  }
  // How many sequences of this length a set is expected to make.
  [[nodiscard]] size_t ExpectedSequences(size_t length) const {
    return strategy.expected_sequences ? strategy.expected_sequences(settings, length) : width;
  }
  [[nodiscard]] size_t most_visits() const {
    return strategy.most_visits ? strategy.most_visits(settings) : 0;
  }
  // Whether `record` asks for anything that a PositionRecord holds.
  [[nodiscard]] bool records_positions() const {
    return record_entropy || record_top || !record_extras.empty() || compared;
  }

  const Strategy& strategy;
  Settings settings;
  TransformChain chain;
  // Whether the mask comes before a truncation. The samples then say nothing about the target.
  bool masks_first;
  size_t width;     // The sequences alive at once, if the set is made whole.
  size_t set_size;  // The sequences that a set has in the end, or that each of its forks has.
  size_t max_new_tokens;
  size_t min_new_tokens;
  bool constrained;
  bool ends_in_time = false;      // As EndsInTime says.
  std::optional<size_t> context;  // The model's, if max_new_tokens gives way to it.
  std::map<size_t, size_t> other_context_lengths;  // The same for its other contexts, by number.
  size_t vocabulary;
  size_t branching;  // The most children that a prefix can have.
  // Whether its sets only score their job's prompt, and so make no nodes of their own.
  bool within_prompt = false;
  double power;

  std::vector<Token> end_tokens;  // Empty without stop_at_eos.
  // The end tokens that transforms see, even without stop_at_eos. A chat adds the end of a turn.
  std::vector<Token> model_end_tokens;
  Strings stop_strings;
  StopPredicate stop_predicate;
  std::optional<ThinkingBudget> thinking_budget;
  std::optional<AnswerReader> answer_reader;  // Only if the strategy needs answers.
  bool is_chat = false;                       // Whether its samples are replies in a chat.

  ContextsByName others;
  std::vector<size_t> contexts{0};  // All that it reads, in order.
  Mixture mix;
  std::optional<size_t> compared;  // The context of compare_with.
  // The model rows that its choice of a token rests on. A comparison only watches.
  size_t rows_per_prefix = 1;

  bool record_entropy = false;
  bool record_rank = false;
  bool record_top = false;
  bool record_kept;  // Whether samples record "log_kept", as they do if they have a log_target.
  // Each name with its index in ModelRunner::Extras.
  std::vector<std::pair<std::string, size_t>> record_extras;
};

// The noise for one repeat of a prompt. It depends on nothing else, so cells share it.
Noise SetNoise(int64_t seed, std::span<const Token> prompt, size_t occurrence, size_t repeat);

}  // namespace decodelab
