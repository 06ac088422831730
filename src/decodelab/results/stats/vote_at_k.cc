// The chance that the commonest answer of k independent draws is right. Independent draws vote in
// every subset of k, if there are few subsets. Otherwise the set is replayed as independent draws
// many times, and each replay is cut into blocks of k that each vote.
#include <algorithm>

#include "decodelab/results/stats/at_k.h"
#include "decodelab/results/stats/ballots.h"

namespace decodelab {
namespace {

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
                             uint64_t seed, std::span<const long double> weights) {
  std::vector<double> votes(ks.size());
  if (std::ranges::count(correct, 1) == 0) return votes;

  BallotBox box(answers, correct, weights);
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
  const size_t replays = replayer.replays();
  for (size_t replay = 0; replay < replays; ++replay) {
    const std::span<const Ballot> draws = replayer.Next();
    for (const size_t i : replayed) votes[i] += MeanOverBlocks(box, draws, ks[i]);
  }
  for (const size_t i : replayed) votes[i] /= static_cast<double>(replays);
  return votes;
}

}  // namespace decodelab
