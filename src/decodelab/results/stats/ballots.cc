#include "decodelab/results/stats/ballots.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace decodelab {

BallotBox::BallotBox(std::span<const std::optional<std::string>> answers,
                     std::span<const double> correct, std::span<const long double> weights,
                     std::span<const double> costs)
    : ballots_(answers.size()), right_(1) {
  std::vector<size_t> order(answers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) {
    return std::tuple(std::optional<std::string_view>(answers[i]), weights.empty() ? 0 : weights[i],
                      costs.empty() ? 0 : costs[i]);
  });
  for (Ballot ballot = 0; ballot < order.size(); ++ballot) {
    const size_t i = order[ballot];
    const bool is_new = answers[i] && (ballot == 0 || answers[i] != answers[order[ballot - 1]]);
    if (is_new) right_.push_back(correct[i] > 0 ? 1 : 0);
    ballots_[i] = ballot;
    answers_.push_back(right_.size() - 1);
    if (!weights.empty()) weights_.push_back(weights[i]);
    if (!costs.empty()) costs_.push_back(costs[i]);
  }
  counts_.resize(right_.size());
  totals_.resize(right_.size());
}

void BallotBox::Clear(std::span<const Ballot> cast) {
  for (const Ballot ballot : cast) counts_[answers_[ballot]] = 0;
}

double BallotBox::Count(std::span<const Ballot> cast) {
  if (!weights_.empty()) return CountWeights(cast);
  uint32_t most = 0;
  uint32_t leaders = 0;
  uint32_t right_leaders = 0;
  for (const Ballot ballot : cast) {
    const uint32_t answer = answers_[ballot];
    if (answer == kNoAnswer) continue;
    const uint32_t count = ++counts_[answer];
    if (count > most) {
      most = count;
      leaders = 0;
      right_leaders = 0;
    }
    if (count == most) {
      ++leaders;
      right_leaders += right_[answer];
    }
  }
  Clear(cast);
  return leaders > 0 ? static_cast<double>(right_leaders) / leaders : 0;
}

double BallotBox::CountWeights(std::span<const Ballot> cast) {
  constexpr long double kRounding = 1e-12;  // So that 0.1 + 0.2 ties with 0.3.
  long double most = 0;
  for (const Ballot ballot : cast) {
    const uint32_t answer = answers_[ballot];
    if (answer == kNoAnswer) continue;
    totals_[answer] += weights_[ballot];
    most = std::max(most, totals_[answer]);
  }
  uint32_t leaders = 0;
  uint32_t right_leaders = 0;
  for (const Ballot ballot : cast) {
    const uint32_t answer = answers_[ballot];
    if (answer == kNoAnswer || ++counts_[answer] > 1) continue;
    if (totals_[answer] >= most * (1 - kRounding)) {
      ++leaders;
      right_leaders += right_[answer];
    }
    totals_[answer] = 0;
  }
  Clear(cast);
  return leaders > 0 ? static_cast<double>(right_leaders) / leaders : 0;
}

std::span<const Ballot> BallotBox::UntilLead(std::span<const Ballot> draws, size_t lead) {
  uint32_t leader = kNoAnswer;  // Its count stays 0.
  uint32_t runner_up_votes = 0;
  size_t drawn = 0;
  for (; drawn < draws.size() && counts_[leader] - runner_up_votes < lead; ++drawn) {
    const uint32_t answer = answers_[draws[drawn]];
    if (answer == kNoAnswer) continue;
    ++counts_[answer];
    if (counts_[answer] > counts_[leader]) leader = answer;  // They were level before this vote.
    if (answer != leader) runner_up_votes = std::max(runner_up_votes, counts_[answer]);
  }
  Clear(draws.first(drawn));
  return draws.first(drawn);
}

Replayer::Replayer(const WeightedSet& set, const std::vector<Ballot>& ballots, uint64_t seed)
    : shuffles_(set.sampling == Sampling::kIndependent),
      ballots_(ballots),
      draws_(ballots),
      random_(seed) {
  std::ranges::sort(draws_);
  draws_.resize(set.draws);
  std::partial_sum(set.probabilities.begin(), set.probabilities.end(),
                   std::back_inserter(cumulative_));
}

size_t Replayer::replays() const {
  constexpr size_t kFewestReplays = 32;
  constexpr size_t kDrawsInAllReplays = 1 << 20;
  return std::clamp(kDrawsInAllReplays / draws_.size(), kFewestReplays, kMostReplays);
}

std::span<const Ballot> Replayer::Next() {
  if (shuffles_) {
    Shuffle();
  } else {
    DrawWithReplacement();
  }
  return draws_;
}

void Replayer::Shuffle() {
  for (size_t i = 1; i < draws_.size(); ++i) {
    std::swap(draws_[i], draws_[IndexBelow(i + 1, random_.Next() >> 32)]);
  }
}

// The rule of coupled_ancestral: a draw repeats each sequence used so far with its probability, and
// otherwise is the next one of the set.
void Replayer::DrawWithReplacement() {
  size_t used = 0;
  for (Ballot& draw : draws_) {
    const std::span<const double> seen = std::span(cumulative_).first(used);
    size_t pick = std::ranges::upper_bound(seen, random_.Uniform()) - seen.begin();
    // Once every sequence has been used, their sum may round to just below 1.
    pick = std::min(pick, ballots_.size() - 1);
    if (pick == used) ++used;
    draw = ballots_[pick];
  }
}

}  // namespace decodelab
