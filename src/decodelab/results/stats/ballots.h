// A set's samples as votes, and its replays as independent draws.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/results/stats/split_mix.h"
#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {

constexpr size_t kMostReplays = 256;

// A sample, as its place in the order of answers, weights and costs. The order in which the samples
// came then plays no part in a replay.
using Ballot = uint32_t;

class BallotBox {
 public:
  // Each list has an entry for each sample, but the last two may be empty.
  BallotBox(std::span<const std::optional<std::string>> answers, std::span<const double> correct,
            std::span<const long double> weights, std::span<const double> costs = {});

  [[nodiscard]] const std::vector<Ballot>& ballots() const { return ballots_; }  // [sample]
  [[nodiscard]] double CostOf(Ballot ballot) const { return costs_[ballot]; }

  // The share of right answers among those that have the most votes, or the most weight if there
  // are weights. It is 0 if no ballot has an answer.
  double Count(std::span<const Ballot> cast);
  // The fewest of the first ballots that put one answer `lead` votes ahead, or else all of them.
  std::span<const Ballot> UntilLead(std::span<const Ballot> draws, size_t lead);

 private:
  static constexpr uint32_t kNoAnswer = 0;

  double CountWeights(std::span<const Ballot> cast);
  void Clear(std::span<const Ballot> cast);

  std::vector<Ballot> ballots_;
  std::vector<uint32_t> answers_;  // [ballot]: the number of its answer.
  std::vector<long double> weights_;
  std::vector<double> costs_;
  // These are by answer. The last two hold zeros between calls.
  std::vector<uint32_t> right_;
  std::vector<uint32_t> counts_;
  std::vector<long double> totals_;
};

// Turns a set into independent draws, differently each time.
class Replayer {
 public:
  Replayer(const WeightedSet& set, const std::vector<Ballot>& ballots, uint64_t seed);

  // How many are worth making: fewer for a set that is so large that they would take long.
  [[nodiscard]] size_t replays() const;
  std::span<const Ballot> Next();

 private:
  void Shuffle();
  void DrawWithReplacement();

  bool shuffles_;
  const std::vector<Ballot>& ballots_;
  std::vector<double> cumulative_;  // Of the probabilities, in the order drawn.
  std::vector<Ballot> draws_;
  SplitMix64 random_;
};

}  // namespace decodelab
