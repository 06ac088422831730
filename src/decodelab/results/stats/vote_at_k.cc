// The chance that the commonest answer of k independent draws is right.
#include <algorithm>
#include <map>
#include <numeric>

#include "decodelab/results/stats/at_k.h"
#include "decodelab/results/stats/split_mix.h"

namespace decodelab {
namespace {

// A set is replayed this often, or less often if it is so large that this would take long.
constexpr size_t kMostReplays = 256;
constexpr size_t kFewestReplays = 32;
constexpr size_t kDrawsInAllReplays = 1 << 20;

// A draw, as the number of its answer.
using Ballot = uint32_t;
constexpr Ballot kNoAnswer = 0;

class BallotBox {
 public:
  // Answers are numbered in alphabetical order, so that the order of the samples plays no part.
  BallotBox(std::span<const std::optional<std::string>> answers, std::span<const double> correct) {
    std::map<std::optional<std::string_view>, Ballot> numbers{{std::nullopt, kNoAnswer}};
    for (const std::optional<std::string>& answer : answers) numbers.try_emplace(answer);
    Ballot next = kNoAnswer;
    for (auto& [answer, number] : numbers) number = next++;
    right_.resize(numbers.size());
    counts_.resize(numbers.size());
    for (size_t i = 0; i < answers.size(); ++i) {
      ballots_.push_back(numbers.at(answers[i]));
      right_[ballots_.back()] = correct[i] > 0 ? 1 : 0;
    }
  }

  // [sample]
  [[nodiscard]] const std::vector<Ballot>& ballots() const { return ballots_; }

  // The share of right answers among those that have the most votes; 0 if none was cast.
  double Count(std::span<const Ballot> cast) {
    uint32_t most = 0;
    uint32_t leaders = 0;
    uint32_t right_leaders = 0;
    for (const Ballot ballot : cast) {
      if (ballot == kNoAnswer) continue;
      const uint32_t count = ++counts_[ballot];
      if (count > most) {
        most = count;
        leaders = 0;
        right_leaders = 0;
      }
      if (count == most) {
        ++leaders;
        right_leaders += right_[ballot];
      }
    }
    for (const Ballot ballot : cast) counts_[ballot] = 0;
    return leaders > 0 ? static_cast<double>(right_leaders) / leaders : 0;
  }

 private:
  std::vector<Ballot> ballots_;
  std::vector<uint32_t> right_;   // [answer]: 1 or 0.
  std::vector<uint32_t> counts_;  // [answer]: zeros between calls.
};

// Turns a set into independent draws, differently each time.
class Replayer {
 public:
  Replayer(const WeightedSet& set, const std::vector<Ballot>& ballots, uint64_t seed)
      : shuffles_(set.sampling == Sampling::kIndependent),
        ballots_(ballots),
        draws_(ballots),
        random_(seed) {
    std::ranges::sort(draws_);
    draws_.resize(set.draws);
    std::partial_sum(set.probabilities.begin(), set.probabilities.end(),
                     std::back_inserter(cumulative_));
  }

  std::span<const Ballot> Next() {
    if (shuffles_) {
      Shuffle();
    } else {
      DrawWithReplacement();
    }
    return draws_;
  }

 private:
  void Shuffle() {
    for (size_t i = 1; i < draws_.size(); ++i) {
      std::swap(draws_[i], draws_[IndexBelow(i + 1, random_.Next() >> 32)]);
    }
  }

  // The rule of coupled_ancestral: a draw repeats each sequence used so far with its probability,
  // and otherwise is the next one of the set.
  void DrawWithReplacement() {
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

  bool shuffles_;
  const std::vector<Ballot>& ballots_;
  std::vector<double> cumulative_;  // Of the probabilities, in the order drawn.
  std::vector<Ballot> draws_;
  SplitMix64 random_;
};

bool HasFewSubsets(size_t n, size_t k) {
  size_t subsets = 1;
  for (size_t i = 0; i < std::min(k, n - k) && subsets <= kMostReplays; ++i) {
    subsets = subsets * (n - i) / (i + 1);
  }
  return subsets <= kMostReplays;
}

double MeanOverAllSubsets(BallotBox& box, size_t k) {
  std::vector<Ballot> ballots = box.ballots();
  std::ranges::sort(ballots);
  std::vector<char> chosen(ballots.size());
  std::fill_n(chosen.begin(), k, 1);
  std::vector<Ballot> cast;
  double sum = 0;
  double subsets = 0;
  do {
    cast.clear();
    for (size_t i = 0; i < ballots.size(); ++i) {
      if (chosen[i] != 0) cast.push_back(ballots[i]);
    }
    sum += box.Count(cast);
    ++subsets;
  } while (std::ranges::prev_permutation(chosen).found);
  return sum / subsets;
}

// Cuts the draws into as many votes of k as they allow.
double MeanOverBlocks(BallotBox& box, std::span<const Ballot> draws, size_t k) {
  const size_t blocks = draws.size() / k;
  double sum = 0;
  for (size_t block = 0; block < blocks; ++block) sum += box.Count(draws.subspan(block * k, k));
  return sum / static_cast<double>(blocks);
}

}  // namespace

std::vector<double> VotesAtK(const WeightedSet& set,
                             std::span<const std::optional<std::string>> answers,
                             std::span<const double> correct, std::span<const size_t> ks,
                             uint64_t seed) {
  std::vector<double> votes(ks.size());
  if (std::ranges::count(correct, 1) == 0) return votes;

  BallotBox box(answers, correct);
  std::vector<size_t> replayed;  // Indices into `ks`.
  for (size_t i = 0; i < ks.size(); ++i) {
    if (set.sampling == Sampling::kIndependent && HasFewSubsets(set.draws, ks[i])) {
      votes[i] = MeanOverAllSubsets(box, ks[i]);
    } else {
      replayed.push_back(i);
    }
  }
  if (replayed.empty()) return votes;

  Replayer replayer(set, box.ballots(), seed);
  const size_t replays = std::clamp(kDrawsInAllReplays / set.draws, kFewestReplays, kMostReplays);
  for (size_t replay = 0; replay < replays; ++replay) {
    const std::span<const Ballot> draws = replayer.Next();
    for (const size_t i : replayed) votes[i] += MeanOverBlocks(box, draws, ks[i]);
  }
  for (const size_t i : replayed) votes[i] /= static_cast<double>(replays);
  return votes;
}

}  // namespace decodelab
