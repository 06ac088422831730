// The transforms that lower the logits of tokens that would repeat something.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "decodelab/api/options.h"
#include "decodelab/decoding/transforms/history_index.h"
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

// Keskar et al. 2019, arXiv 1909.05858.
void ApplyRepetitionPenalty(std::span<float> logits, double penalty, const History& history) {
  const auto index = HistoryIndex::Of(history);
  const auto factor = static_cast<float>(penalty);
  for (const HistoryIndex::TokenCount& seen : index->counts()) {
    float& logit = logits[seen.token];
    logit = logit < 0 ? logit * factor : logit / factor;
  }
}

void ApplyPresencePenalty(std::span<float> logits, double penalty, const History& history) {
  const auto index = HistoryIndex::Of(history);
  for (const HistoryIndex::TokenCount& seen : index->counts()) {
    if (seen.generated > 0) logits[seen.token] -= static_cast<float>(penalty);
  }
}

void ApplyFrequencyPenalty(std::span<float> logits, double penalty, const History& history) {
  const auto index = HistoryIndex::Of(history);
  for (const HistoryIndex::TokenCount& seen : index->counts()) {
    if (seen.generated > 0) logits[seen.token] -= static_cast<float>(penalty * seen.generated);
  }
}

// Wherever the last n - 1 tokens have occurred before, the token that followed them is removed.
void ApplyNoRepeatNgram(std::span<float> logits, size_t n, const History& history) {
  const auto index = HistoryIndex::Of(history);
  index->Repeats().ForEachRepeat(
      n - 1, [&](size_t /*length*/, Token token) { logits[token] = -INFINITY; });
}

std::string_view PieceOf(Token token, const History& history) {
  if (std::cmp_greater_equal(token, history.pieces.size())) return {};
  return history.pieces[token];
}

bool EndsInToken(const std::string& breaker, size_t place, const History& history) {
  std::string before;  // Only what a breaker that ends in this token can reach.
  for (size_t i = place; i > 0 && before.size() + 1 < breaker.size(); --i) {
    before.insert(0, PieceOf(history.tokens[i - 1], history));
  }
  if (before.size() + 1 > breaker.size()) before.erase(0, before.size() + 1 - breaker.size());
  return before.append(PieceOf(history.tokens[place], history)).find(breaker) != std::string::npos;
}

// How many tokens come after the last one in which a breaker ends, or `most` if that is less.
size_t TokensSinceBreaker(const History& history, const Strings& breakers, size_t most) {
  for (size_t count = 0; count < most; ++count) {
    const size_t place = history.tokens.size() - 1 - count;
    for (const std::string& breaker : breakers) {
      if (EndsInToken(breaker, place, history)) return count;
    }
  }
  return most;
}

// "Don't repeat yourself", as llama.cpp has it, over the prompt and the continuation.
void ApplyDry(std::span<float> logits, double multiplier, const History& history) {
  const Settings parameters = history.parameters != nullptr ? *history.parameters : Settings();
  const Strings breakers = parameters.Get(kDrySequenceBreakers);
  const size_t allowed = parameters.Get(kDryAllowedLength);
  const auto index = HistoryIndex::Of(history);

  std::optional<size_t> limit;
  std::map<Token, size_t> longest;  // Of the repeats that each token would extend.
  index->Repeats().ForEachRepeat(allowed, [&](size_t length, Token token) {
    if (!limit) limit = TokensSinceBreaker(history, breakers, length);
    if (*limit >= allowed) longest.try_emplace(token, std::min(length, *limit));
  });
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

std::vector<Transform> RepeatPenalties() {
  Transform dry(kDryMultiplier, ApplyDry, Transform::kPerToken);
  dry.parameters = {kDryBase, kDryAllowedLength, kDrySequenceBreakers};
  return {{option::kRepetitionPenalty, ApplyRepetitionPenalty, Transform::kPerToken},
          {kPresencePenalty, ApplyPresencePenalty, Transform::kPerToken},
          {kFrequencyPenalty, ApplyFrequencyPenalty, Transform::kPerToken},
          dry,
          {option::kNoRepeatNgramSize, ApplyNoRepeatNgram, Transform::kPerToken}};
}

}  // namespace decodelab
