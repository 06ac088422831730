#include "decodelab/decoding/transforms/mix.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "decodelab/api/options.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"

namespace decodelab {
namespace {

// A negative weight would give an infinite score to a token that its model rules out, or NaN if
// another model rules it out too. So such a token counts as that model's least likely one.
float FloorForNegativeWeight(const Softmax& row) {
  constexpr float kRuledOut = -1e4;  // Some models write a large number for -infinity.
  const std::span<const float> logits = row.logits();
  if (CountAbove(logits, row.top() + kRuledOut) == logits.size()) return kRemoved;
  double least = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (row.Logprob(token) > kRuledOut) least = std::min(least, row.Logprob(token));
  }
  return static_cast<float>(least);
}

float TopAllowed(const Softmax& row, const TokenMask* allowed) {
  if (allowed == nullptr) return row.top();
  const std::span<const float> logits = row.logits();
  float top = kRemoved;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] > top && allowed->Has(token)) top = logits[token];
  }
  return top;
}

void RemoveUnlikely(const Softmax& own, const TokenMask* allowed, double share_of_top,
                    std::span<float> scores) {
  const auto least = static_cast<float>(TopAllowed(own, allowed) + std::log(share_of_top));
  const std::span<const float> logits = own.logits();
  for (size_t i = 0; i < scores.size(); ++i) {
    if (logits[i] < least) scores[i] = kRemoved;
  }
}

}  // namespace

MixWeights WeightsOfMix(const Settings& cell) {
  const std::string text = cell.Get(option::kMix);
  return text.empty() ? MixWeights() : ParseOwnJson(text).get<MixWeights>();
}

double OwnWeight(const MixWeights& weights) {
  double own = 1;
  for (const auto& [name, weight] : weights) own -= weight;
  return std::abs(own) < 1e-12 ? 0 : own;  // As for 0.1, 0.2 and 0.7, which add up with rounding.
}

Mixture::Mixture(const Settings& cell, const ContextsByName& contexts)
    : is_arithmetic_(cell.Get(option::kMixType) == "arithmetic"),
      floor_(cell.Get(option::kMixFloor)) {
  const MixWeights weights = WeightsOfMix(cell);
  if (weights.empty() && floor_ == 0) return;
  if (OwnWeight(weights) != 0) terms_.push_back({0, OwnWeight(weights)});
  for (const auto& [name, weight] : weights) terms_.push_back({contexts.at(name), weight});

  id_ = Chain(is_arithmetic_ ? 2 : 1, std::bit_cast<uint64_t>(floor_));
  for (const auto& [context, weight] : terms_) {
    id_ = Chain(Chain(id_, context), std::bit_cast<uint64_t>(weight));
  }
}

void Mixture::Apply(ContextRows& rows, std::span<float> scores, const TokenMask* allowed) const {
  size_t size = scores.size();
  for (const Term& term : terms_) size = std::min(size, rows.vocabulary(term.context));
  std::ranges::fill(scores.subspan(size), kRemoved);
  scores = scores.first(size);

  std::ranges::fill(scores, is_arithmetic_ ? kRemoved : 0);
  for (const Term& term : terms_) {
    const Softmax& row = rows.Of(term.context, size);
    const auto weight = static_cast<float>(term.weight);
    if (is_arithmetic_) {
      AddProbabilities(row.normalized(), weight, scores);
    } else {
      const float floor = weight < 0 ? FloorForNegativeWeight(row) : kRemoved;
      AddLogprobs(row.normalized(), weight, floor, scores);
    }
  }

  if (floor_ > 0) RemoveUnlikely(rows.Of(0, size), allowed, floor_, scores);
  if (CountAbove(scores, kRemoved) == 0) scores[rows.Of(0, size).Top(1)[0].token] = 0;
}

}  // namespace decodelab
