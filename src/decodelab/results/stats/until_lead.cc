// A vote that stops once one answer is far enough ahead.
#include "decodelab/results/stats/at_k.h"
#include "decodelab/results/stats/ballots.h"

namespace decodelab {

AdaptiveVote VoteUntilLead(const WeightedSet& set,
                           std::span<const std::optional<std::string>> answers,
                           std::span<const double> correct, std::span<const double> tokens,
                           size_t lead, uint64_t seed) {
  BallotBox box(answers, correct, {}, tokens);
  Replayer replayer(set, box.ballots(), seed);
  AdaptiveVote sum{0, 0, 0, 0};
  for (size_t replay = 0; replay < replayer.replays(); ++replay) {
    const std::span<const Ballot> cast = box.UntilLead(replayer.Next(), lead);
    sum.accuracy += box.Count(cast);
    sum.samples += static_cast<double>(cast.size());
    for (const Ballot ballot : cast) sum.tokens += box.CostOf(ballot);
  }
  const auto replays = static_cast<double>(replayer.replays());
  const double accuracy = sum.accuracy / replays;
  const double of_whole_set = VotesAtK(set, answers, correct, {&set.draws, 1}, seed)[0];
  return {accuracy, sum.samples / replays, sum.tokens / replays, accuracy - of_whole_set};
}

}  // namespace decodelab
