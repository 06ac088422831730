// The transforms that subtract from the logits of tokens that would repeat something.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include "decodelab/decoding/transforms/transforms.h"

namespace decodelab {
namespace {

const Option<double> kPresencePenalty{
    .name = "presence_penalty",
    .fallback = 0,
    .help = "Subtracted from the logit of each token that has been generated.",
    .range = {-1e6, 1e6}};
const Option<double> kFrequencyPenalty{
    .name = "frequency_penalty",
    .fallback = 0,
    .help = "Subtracted from a token's logit once for each time that it has been generated.",
    .range = {-1e6, 1e6}};
const Option<double> kDryMultiplier{
    .name = "dry_multiplier",
    .fallback = 0,
    .help = "Subtracted from the logit of a token that would extend a repeated phrase.",
    .range = {0, 1e6}};
const Option<double> kDryBase{
    .name = "dry_base",
    .fallback = 1.75,
    .help = "Multiplies dry_multiplier for each token by which the repeat is longer.",
    .range = {1, 1e6}};
const Option<int64_t> kDryAllowedLength{
    .name = "dry_allowed_length",
    .fallback = 2,
    .help = "The shortest repeat, in tokens, that dry_multiplier keeps from growing.",
    .range = {.min = 1}};
const Option<Strings> kDrySequenceBreakers{
    .name = "dry_sequence_breakers",
    .fallback = {"\n", ":", "\"", "*"},
    .help = "Strings that a repeat does not reach across, for dry_multiplier.",
    .free_text = true};

std::map<Token, int> CountGenerated(const History& history) {
  std::map<Token, int> counts;
  for (const Token token : history.tokens.subspan(history.prompt_length)) ++counts[token];
  return counts;
}

void ApplyPresencePenalty(std::span<float> logits, double penalty, const History& history) {
  for (const auto& [token, count] : CountGenerated(history)) {
    logits[token] -= static_cast<float>(penalty);
  }
}

void ApplyFrequencyPenalty(std::span<float> logits, double penalty, const History& history) {
  for (const auto& [token, count] : CountGenerated(history)) {
    logits[token] -= static_cast<float>(penalty * count);
  }
}

std::string_view PieceOf(Token token, const History& history) {
  if (std::cmp_greater_equal(token, history.pieces.size())) return {};
  return history.pieces[token];
}

// How many tokens come after the last one in which a breaker ends.
size_t TokensSinceBreaker(const History& history, const Strings& breakers) {
  std::string text;
  std::vector<size_t> starts;
  for (const Token token : history.tokens) {
    starts.push_back(text.size());
    text += PieceOf(token, history);
  }
  size_t end = 0;
  for (const std::string& breaker : breakers) {
    const size_t found = text.rfind(breaker);
    if (found != std::string::npos) end = std::max(end, found + breaker.size());
  }
  return starts.end() - std::ranges::lower_bound(starts, end);
}

// For each distance d, how many of the last tokens are the same as those d places before them. This
// is the Z-algorithm, run from the end.
std::vector<size_t> RepeatLengths(std::span<const Token> tokens) {
  const auto from_end = [&](size_t i) { return tokens[tokens.size() - 1 - i]; };
  std::vector<size_t> lengths(tokens.size());
  size_t left = 0;  // The repeat that reaches furthest so far is [left, right).
  size_t right = 0;
  for (size_t d = 1; d < tokens.size(); ++d) {
    size_t length = d < right ? std::min(right - d, lengths[d - left]) : 0;
    while (d + length < tokens.size() && from_end(length) == from_end(d + length)) ++length;
    lengths[d] = length;
    if (d + length > right) {
      left = d;
      right = d + length;
    }
  }
  return lengths;
}

// "Don't repeat yourself", as llama.cpp has it, over the prompt and the continuation.
void ApplyDry(std::span<float> logits, double multiplier, const History& history) {
  const Settings parameters = history.parameters != nullptr ? *history.parameters : Settings();
  const Strings breakers = parameters.Get(kDrySequenceBreakers);
  const size_t allowed = parameters.Get(kDryAllowedLength);
  const size_t limit = TokensSinceBreaker(history, breakers);
  const std::vector<size_t> lengths = RepeatLengths(history.tokens);

  std::map<Token, size_t> longest;  // Of the repeats that each token would extend.
  for (size_t d = 1; d < lengths.size(); ++d) {
    const size_t length = std::min(lengths[d], limit);
    if (length < allowed) continue;
    size_t& known = longest[history.tokens[lengths.size() - d]];
    known = std::max(known, length);
  }
  for (const auto& [token, length] : longest) {
    const std::string_view piece = PieceOf(token, history);
    const auto is_held = [&](const std::string& breaker) {
      return piece.find(breaker) != std::string_view::npos;
    };
    if (std::ranges::any_of(breakers, is_held)) continue;
    // It is capped so that the logit stays finite, even after a low temperature.
    constexpr double kLargestPenalty = 1e15;
    const double penalty = multiplier * std::pow(parameters.Get(kDryBase), length - allowed);
    logits[token] -= static_cast<float>(std::min(penalty, kLargestPenalty));
  }
}

}  // namespace

Transform PresencePenalty() {
  return {kPresencePenalty, ApplyPresencePenalty, Transform::kPerToken};
}

Transform FrequencyPenalty() {
  return {kFrequencyPenalty, ApplyFrequencyPenalty, Transform::kPerToken};
}

Transform DryPenalty() {
  Transform transform(kDryMultiplier, ApplyDry, Transform::kPerToken);
  transform.parameters = {kDryBase, kDryAllowedLength, kDrySequenceBreakers};
  return transform;
}

}  // namespace decodelab
