#include "decodelab/transforms/transforms.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "decodelab/engine/softmax.h"
#include "decodelab/kernels/logit_math.h"

namespace decodelab {
namespace {

using Logits = std::span<float>;

void KeepOnly(Logits logits, std::span<const Ranked> kept) {
  std::ranges::fill(logits, kRemoved);
  for (const Ranked& entry : kept) logits[entry.token] = static_cast<float>(entry.score);
}

void KeepFrom(Logits logits, float floor, float top) { RemoveBelow(logits, std::min(floor, top)); }

// Keeps tokens in order of the distance of their logit from `centre` until their mass reaches
// `mass`. A histogram finds where that happens, so only the tokens near the boundary are sorted.
void KeepNearest(Logits logits, const Softmax& softmax, double centre, double mass) {
  constexpr size_t kBins = 1024;
  constexpr double kBinsPerNat = 32;
  const auto distance = [&](size_t i) { return std::abs(logits[i] - centre); };
  const auto bin = [&](size_t i) {
    return static_cast<int>(std::min(distance(i) * kBinsPerNat, kBins - 1.0));
  };
  thread_local std::vector<float> storage;
  storage.resize(logits.size());
  const std::span<float> weights(storage);
  Exponentials(logits, softmax.top(), weights);
  std::array<double, kBins> histogram{};
  for (size_t i = 0; i < logits.size(); ++i) {
    if (weights[i] > 0) histogram[bin(i)] += weights[i];
  }

  // The allowance lets a mass that is reached exactly count as reached, despite rounding.
  double missing = mass * softmax.total() * (1 - 3e-7);
  int boundary = 0;
  while (boundary + 1 < std::ssize(histogram) && histogram[boundary] < missing) {
    missing -= histogram[boundary++];
  }
  std::vector<Ranked> near;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (bin(i) > boundary) {
      logits[i] = kRemoved;
    } else if (bin(i) == boundary && logits[i] != kRemoved) {
      near.push_back({-distance(i), static_cast<Token>(i)});
    }
  }
  std::sort(near.begin(), near.end());
  for (const Ranked& entry : near) {
    if (missing <= 0) logits[entry.token] = kRemoved;
    missing -= weights[entry.token];
  }
}

// Keskar et al. 2019, arXiv 1909.05858.
void RepetitionPenalty(Logits logits, double penalty, const History& history) {
  std::vector<Token> seen(history.tokens.begin(), history.tokens.end());
  std::ranges::sort(seen);
  seen.erase(std::ranges::unique(seen).begin(), seen.end());
  const auto factor = static_cast<float>(penalty);
  for (const Token token : seen) {
    logits[token] = logits[token] < 0 ? logits[token] * factor : logits[token] / factor;
  }
}

void NoRepeatNgram(Logits logits, size_t n, const History& history) {
  const std::span<const Token> tokens = history.tokens;
  for (size_t start = 0; start + n <= tokens.size(); ++start) {
    if (std::ranges::equal(tokens.subspan(start, n - 1), tokens.last(n - 1))) {
      logits[tokens[start + n - 1]] = kRemoved;
    }
  }
}

void MinNewTokens(Logits logits, size_t count, const History& history) {
  if (history.tokens.size() - history.prompt_length >= count) return;
  for (const Token token : history.end_tokens) {
    if (std::cmp_less(token, logits.size()) && token >= 0) logits[token] = kRemoved;
  }
}

void Temperature(Logits logits, double temperature, const History& /*history*/) {
  if (temperature < 1e-20) {  // The quotients could overflow, and one token has all the mass.
    KeepOnly(logits, Likeliest(logits, 1));
  } else {
    Divide(logits, static_cast<float>(temperature));
  }
}

// Baghaei Potraghloo et al. 2025, arXiv 2509.02510, in the form that transformers gives it.
void TopH(Logits logits, double share, const History& /*history*/) {
  const std::vector<Ranked> top = Likeliest(logits, 100);
  double total = 0;
  for (const Ranked& entry : top) total += std::exp(entry.score - top[0].score);
  std::vector<double> cumulative;
  double entropy = 0;
  for (const Ranked& entry : top) {
    const double logprob = entry.score - top[0].score - std::log(total);
    cumulative.push_back(entropy -= std::exp(logprob) * logprob);
  }
  const auto within = std::ranges::upper_bound(cumulative, share * entropy) - cumulative.begin();
  KeepOnly(logits, std::span(top).first(std::max<size_t>(within, 1)));
}

// Fan et al. 2018, arXiv 1805.04833.
void TopK(Logits logits, size_t k, const History& /*history*/) {
  if (k < logits.size()) KeepOnly(logits, Likeliest(logits, k));
}

// Holtzman et al. 2020, arXiv 1904.09751.
void TopP(Logits logits, double mass, const History& /*history*/) {
  const Softmax softmax(logits);
  KeepNearest(logits, softmax, softmax.top(), mass);
}

// Nguyen et al. 2024, arXiv 2407.01082.
void MinP(Logits logits, double share, const History& /*history*/) {
  const double top = Likeliest(logits, 1)[0].score;
  RemoveBelow(logits, static_cast<float>(top + std::log(share)));
}

// Meister et al. 2022, arXiv 2202.00666.
void TypicalP(Logits logits, double mass, const History& /*history*/) {
  const Softmax softmax(logits);
  KeepNearest(logits, softmax, softmax.top() + std::log(softmax.total()) - softmax.Entropy(), mass);
}

// This and the next: Hewitt et al. 2022, arXiv 2210.15191.
void EpsilonCutoff(Logits logits, double epsilon, const History& /*history*/) {
  const Softmax softmax(logits);
  KeepFrom(logits, softmax.LogitAt(epsilon), softmax.top());
}

void EtaCutoff(Logits logits, double epsilon, const History& /*history*/) {
  const Softmax softmax(logits);
  const double eta = std::min(epsilon, std::sqrt(epsilon) * std::exp(-softmax.Entropy()));
  KeepFrom(logits, softmax.LogitAt(eta), softmax.top());
}

// Tang et al. 2024, arXiv 2411.07641.
void TopNSigma(Logits logits, double n, const History& /*history*/) {
  const double top = Likeliest(logits, 1)[0].score;
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const float logit : logits) {
    if (logit == kRemoved) continue;
    ++count;
    sum += logit - top;
    squares += (logit - top) * (logit - top);
  }
  const double variance = std::max(0.0, squares / count - (sum / count) * (sum / count));
  RemoveBelow(logits, static_cast<float>(top - n * std::sqrt(variance)));
}

}  // namespace

std::vector<Transform> BuiltinTransforms() {
  return {{option::kRepetitionPenalty, RepetitionPenalty},
          {option::kNoRepeatNgramSize, NoRepeatNgram},
          {option::kMinNewTokens, MinNewTokens},
          {option::kTemperature, Temperature},
          {option::kTopH, TopH},
          {option::kTopK, TopK},
          {option::kTopP, TopP},
          {option::kMinP, MinP},
          {option::kTypicalP, TypicalP},
          {option::kEpsilonCutoff, EpsilonCutoff},
          {option::kEtaCutoff, EtaCutoff},
          {option::kTopNSigma, TopNSigma}};
}

}  // namespace decodelab
