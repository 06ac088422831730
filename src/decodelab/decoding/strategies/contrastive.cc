#include <algorithm>
#include <cmath>
#include <numeric>

#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

const Option<double> kAlpha{
    "penalty_alpha", 0.6, "The weight of similarity to the context against probability.", {0, 1}};
const Option<int64_t> kCandidates{
    "candidates", 4, "How many of the likeliest tokens are tried at each step.", {1, 1024}};

double Dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

// The largest cosine between the last vector and an earlier one.
double Degeneration(const std::vector<std::span<const float>>& hidden) {
  const double own = Dot(hidden.back(), hidden.back());
  double largest = -1;
  for (const std::span<const float> earlier : std::span(hidden).first(hidden.size() - 1)) {
    largest =
        std::max(largest, Dot(hidden.back(), earlier) / std::sqrt(own * Dot(earlier, earlier)));
  }
  return largest;
}

// What the visit of one candidate shows.
struct Outlook {
  double degeneration = 0;
  std::vector<Candidate> next;
};

// Takes the candidate with the best (1 - alpha) p - alpha degeneration. The visit that gives a
// candidate's hidden vector also gives its own candidates, so a step is one pass.
Task<Prefixes> Contrastive(Search& search) {
  const double alpha = search.settings().Get(kAlpha);
  const size_t k = search.settings().Get(kCandidates);
  const auto look = [&](size_t, const Distribution& d) {
    return Outlook{Degeneration(d.Hidden()), d.Top(k)};
  };
  Prefixes result{search.root()};
  Prefix& prefix = result[0];
  if (prefix.finished()) co_return result;
  const std::vector<Outlook> at_root = co_await search.Map(result, look);
  std::vector<Candidate> candidates = at_root[0].next;
  while (!prefix.finished()) {
    Prefixes tried;
    for (const Candidate& candidate : candidates) tried.push_back(search.Extend(prefix, candidate));
    const std::vector<Outlook> outlooks = co_await search.Map(tried, look);
    const auto merit = [&](size_t i) {
      const double score =
          (1 - alpha) * std::exp(candidates[i].logprob) - alpha * outlooks[i].degeneration;
      return std::pair(score, -candidates[i].token);
    };
    size_t best = 0;
    for (size_t i = 1; i < tried.size(); ++i) {
      if (merit(i) > merit(best)) best = i;
    }
    prefix = tried[best];
    candidates = outlooks[best].next;
  }
  co_return result;
}

}  // namespace

Strategy ContrastiveStrategy() {
  return {.name = "contrastive",
          .summary = "A likely token whose hidden vector is unlike those before it.",
          .citation = "Su et al. 2022, arXiv 2202.06417",
          .run = Contrastive,
          .guarantee = Guarantee::kDeterministic,
          .size = Size::kOne,
          .settings = {kAlpha, kCandidates},
          .width = [](const Settings& settings) { return settings.Get(kCandidates); },
          .needs_hidden = true};
}

}  // namespace decodelab
