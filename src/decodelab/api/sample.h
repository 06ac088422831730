// One generated sequence. Log-probabilities are in nats. Filled in by
// decoding/engine/running_set.cc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace decodelab {

using Token = int32_t;
using TopLogprobs = std::vector<std::pair<Token, double>>;

// The only candidate where a constraint allows no token. To extend a prefix by it is to fail.
constexpr Token kNoToken = -1;

// A failed sequence has a text that a constraint does not allow, and cannot go on.
enum class Finish : uint8_t { kLength, kEos, kStop, kFailed };

struct Sample {
  std::string text;           // Valid UTF-8, without a final end-of-text token.
  std::vector<Token> tokens;  // With it.
  Finish finish = Finish::kLength;
  double model_logprob = 0;    // Under the untouched model.
  double sampler_logprob = 0;  // After the transforms and renormalisation.
  std::vector<double> token_model_logprobs;
  std::vector<double> token_sampler_logprobs;
  // Its key in a search such as stochastic_beam. For astar, -log of its time of arrival.
  std::optional<double> gumbel;
  // By the names in `record`. Where there is a target, "log_kept" is here too.
  std::map<std::string, std::vector<double>> token_records;
  std::optional<std::vector<TopLogprobs>> token_top_logprobs;
  // Where there is a target: the sequence's mass in it, and its weight if it has one. Both are
  // -infinity if it failed. A cell that masks before it truncates has neither, nor "log_kept".
  std::optional<double> log_target{};
  std::optional<double> log_weight{};

  // Under compare_with: the likeliest tokens at each position, for the cell and for the other.
  // `token_records` then has "kl", "tv" and "other_logprobs".
  std::optional<std::vector<TopLogprobs>> token_sampler_top{};
  std::optional<std::vector<TopLogprobs>> token_other_top{};

  // If its thinking_budget ran out: how many tokens, from that position on, were forced.
  std::optional<size_t> forced_tokens{};
  // For an ending of `fork`: how many of its first tokens it takes from the trace.
  std::optional<size_t> fork_position{};
  // Under distinct_until: how many of its first tokens were drawn without replacement.
  std::optional<size_t> opening_length{};
  std::optional<size_t> choice_index{};  // For `choices`: its place in the record's list.

  bool operator==(const Sample&) const = default;
};

// Ends a sequence by returning true. It sees the generated tokens and their bytes, must depend on
// nothing else, and may be called from any thread.
using StopPredicate = std::function<bool(std::span<const Token> tokens, std::string_view bytes)>;

}  // namespace decodelab
