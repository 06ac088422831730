#include "decodelab/results/measure/votes.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"

namespace decodelab {
namespace {

// What a vote reads of each sample. Only `correct` is always there.
struct Voters {
  std::vector<std::optional<std::string>> answers;
  std::vector<double> correct;
  std::vector<long double> weights;
  std::vector<double> tokens;

  [[nodiscard]] Voters At(std::span<const size_t> indices) const {
    return {ValuesAt(answers, indices), ValuesAt(correct, indices), ValuesAt(weights, indices),
            ValuesAt(tokens, indices)};
  }
};

// The more peaked a position's distribution is, the less likely its runners-up are. This is the
// mean token confidence of Fu et al. 2025, arXiv 2508.15260.
double ConfidenceOf(const Sample& sample) {
  double sum = 0;
  for (const TopLogprobs& top : sample.token_top_logprobs.value()) {
    for (const auto& [token, logprob] : top) sum -= logprob / static_cast<double>(top.size());
  }
  return sum / static_cast<double>(std::max<size_t>(1, sample.tokens.size()));
}

// A long double holds the ratio of two long texts' probabilities, which a double may not.
std::vector<long double> WeightsOfVotes(const SavedSet& saved, const TaskPlan& plan) {
  const std::string& name = plan.vote_weight;
  std::vector<long double> weights;
  if (name.empty()) return weights;
  if (plan.votes_by_confidence) {
    for (const Sample& sample : saved.result.samples) weights.push_back(ConfidenceOf(sample));
    return weights;
  }
  const std::vector<double> scores = ValuesOfColumn(saved, name);
  double top = -INFINITY;
  for (const double score : scores) top = std::fmax(top, score);
  for (const double score : scores) {
    const long double weight =
        name.ends_with("logprob") ? std::exp(static_cast<long double>(score - top)) : score;
    if (weight < 0) {
      Refuse(
          "vote_weight: {} is {} for a sample of prompt '{}', but a vote cannot count for less "
          "than 0; give the exponential or the sigmoid of such a score",
          name, score, saved.prompt_id);
    }
    weights.push_back(std::isnan(weight) ? 0 : weight);
  }
  return weights;
}

// The seed must not depend on what the set holds, or the replayed votes would be biased.
uint64_t ReplaySeed(const SavedSet& saved, const Settings& settings) {
  const uint64_t prompt = Hasher().Field(saved.prompt_id).Short()[0];
  return Chain(Chain(prompt, saved.repeat), settings.Get(option::kSeed));
}

// Adds `share` of the voters' results. A set with fewer than k draws uses all that it has.
void AddAtEachK(const WeightedSet& weighted, const Voters& voters, std::span<const size_t> ks,
                uint64_t seed, double share, std::span<ResultAtK> results) {
  std::vector<size_t> draws(ks.begin(), ks.end());
  for (size_t& k : draws) k = std::min(k, weighted.draws);
  for (size_t i = 0; i < ks.size(); ++i) {
    results[i].pass += share * PassAtK(weighted, voters.correct, draws[i]);
  }
  if (voters.answers.empty()) return;  // Under `correct_by` there may be none.
  const auto add = [&](double ResultAtK::* vote, std::span<const long double> weights) {
    const std::vector<double> votes =
        VotesAtK(weighted, voters.answers, voters.correct, draws, seed, weights);
    for (size_t i = 0; i < ks.size(); ++i) results[i].*vote += share * votes[i];
  };
  add(&ResultAtK::vote, {});
  if (!voters.weights.empty()) add(&ResultAtK::weighted_vote, voters.weights);
}

}  // namespace

AdaptiveVote MeasureVotes(const SavedSet& saved, const Cell& cell, const WeightedSet& weighted,
                          const TaskPlan& plan, std::span<ResultAtK> results) {
  for (ResultAtK& result : results) result.pass = result.vote = result.weighted_vote = 0;
  AdaptiveVote adaptive{0, 0, 0, 0};
  if (saved.marks.correct.empty()) return adaptive;

  Voters all{saved.marks.answers, saved.marks.correct, WeightsOfVotes(saved, plan), {}};
  for (const Sample& sample : saved.result.samples) {
    all.tokens.push_back(static_cast<double>(StepsOf(sample) * cell.rows_per_prefix));
  }
  const uint64_t seed = ReplaySeed(saved, cell.columns);
  const auto add = [&](const WeightedSet& draws, const Voters& voters, double share) {
    AddAtEachK(draws, voters, std::span(plan.ks).first(results.size()), seed, share, results);
    if (plan.until_lead == 0) return;
    const AdaptiveVote vote =
        VoteUntilLead(draws, voters.answers, voters.correct, voters.tokens, plan.until_lead, seed);
    adaptive.accuracy += share * vote.accuracy;
    adaptive.samples += share * vote.samples;
    adaptive.tokens += share * vote.tokens;
    adaptive.gain += share * vote.gain;
  };
  if (weighted.replays.empty()) add(weighted, all, 1);
  for (const std::vector<size_t>& replay : weighted.replays) {
    add(WeightedSet(replay.size()), all.At(replay),
        1 / static_cast<double>(weighted.replays.size()));
  }

  for (ResultAtK& result : results) {
    result.pass = std::min(1.0, result.pass);
    result.vote = std::min(1.0, result.vote);
    result.weighted_vote = std::min(1.0, result.weighted_vote);
    // For independent draws pass@k estimates the same chance, and better, since it uses all
    // subsets.
    if (weighted.sampling == Sampling::kIndependent) result.hit = result.pass;
  }
  adaptive.accuracy = std::min(1.0, adaptive.accuracy);
  return adaptive;
}

}  // namespace decodelab
