// Distinct openings, forks and better votes, against what enumeration gives.
#include "results/measure/toy_task.h"

namespace decodelab {
namespace {

TEST(Openings, TheirWeightsMakeTheAccuracyUnbiased) {
  for (const char* until : {"1", "2", "c"}) {
    SCOPED_TRACE(until);
    const ToyTask task(ToyModel::Random(4, 3),
                       CellSettings("stochastic_beam", 3, 3).Set(option::kDistinctUntil, until));
    Moments accuracy;
    Moments plain_mean;
    Moments by_whole_sequences;
    task.Run(48000, [&](const SavedSet& set, const MeasuredSet&, const Metrics& metrics) {
      EXPECT_FALSE(metrics.contains("pass_at_1") || metrics.contains("vote_at_1"));
      accuracy.Add(metrics.at("accuracy"));
      plain_mean.Add(WeightedSet(set.result.samples.size()).Mean(set.marks.correct));
      by_whole_sequences.Add(WeightedSet(set.result.samples, Sampling::kWithoutReplacement, 3)
                                 .Mean(set.marks.correct));
    });
    const double truth = task.TrueAnswers().at("b");
    EXPECT_LT(BiasOf(accuracy, truth), 5);
    if (until != std::string("1")) continue;
    EXPECT_GT(BiasOf(plain_mean, truth), 5);
    EXPECT_GT(BiasOf(by_whole_sequences, truth), 5);
  }
}

TEST(Openings, ASetThatHasThemAllWeighsEachByItsProbability) {
  const ToyTask task(Fixed({0.5, 0.3, 0.15, 0.05}),
                     CellSettings("stochastic_beam", 9, 3).Set(option::kDistinctUntil, "1"));
  task.Run(3, [](const SavedSet& set, const MeasuredSet& result, const Metrics&) {
    ASSERT_EQ(set.result.samples.size(), 4);
    for (size_t i = 0; i < 4; ++i) {
      EXPECT_NEAR(result.weighted.weights[i],
                  std::exp(set.result.samples[i].token_sampler_logprobs[0]), 1e-6);
    }
  });
}

// The chance that a sequence with this start has the answer "b", which is its last letter.
double ChanceOfRightAfter(std::span<const Token> start,
                          const std::map<std::vector<Token>, double>& sequences) {
  double all = 0;
  double right = 0;
  for (const auto& [tokens, logprob] : sequences) {
    if (std::ranges::mismatch(start, tokens).in1 != start.end()) continue;
    std::vector<Token> letters = tokens;
    std::erase(letters, 3);
    all += std::exp(logprob);
    if (!letters.empty() && letters.back() == 1) right += std::exp(logprob);
  }
  return right / all;
}

TEST(Forks, EstimateTheTrueChanceAfterEachPrefixOfTheTrace) {
  for (const char* places : {"1", "entropy"}) {
    SCOPED_TRACE(places);
    const Settings cell =
        CellSettings("fork", 4, 3).Set(option::kForkAt, places).Set(option::kForks, 2);
    const ToyTask task(ToyModel::Random(4, 3), cell);
    std::map<std::vector<Token>, Moments> estimates;
    Moments accuracy;
    task.Run(8000, [&](const SavedSet& set, const MeasuredSet&, const Metrics& metrics) {
      accuracy.Add(metrics.at("accuracy"));
      const std::vector<Token>& trace = set.result.samples.at(0).tokens;
      for (const Fork& fork : set.marks.forks) {
        double right = 0;
        for (const Fork::Outcome& outcome : fork.outcomes) right += outcome.correct * outcome.share;
        estimates[{trace.begin(), trace.begin() + static_cast<ptrdiff_t>(fork.position)}].Add(
            right);
      }
    });

    const auto sequences = Enumerate(task.bench(), cell);
    EXPECT_LT(BiasOf(accuracy, ChanceOfRightAfter({}, sequences)), 5);
    size_t tested = 0;
    double bias_if_misplaced = 0;
    for (const auto& [start, moments] : estimates) {
      if (moments.n() < 200) continue;
      ++tested;
      EXPECT_LT(BiasOf(moments, ChanceOfRightAfter(start, sequences)), 5);
      if (start.empty()) continue;
      const double one_earlier =
          ChanceOfRightAfter(std::span(start).first(start.size() - 1), sequences);
      bias_if_misplaced = std::max(bias_if_misplaced, BiasOf(moments, one_earlier));
    }
    EXPECT_GE(tested, 4);
    EXPECT_GT(bias_if_misplaced, 5);
  }
}

TEST(Forks, AnAnswerIsDecidedOnceMostEndingsAlwaysGiveIt) {
  SavedSet set{.prompt_id = "1"};
  const auto add = [&](std::optional<size_t> position, std::string_view answers) {
    for (const char answer : answers) {
      Sample& sample = set.result.samples.emplace_back();
      sample.tokens.resize(10);
      sample.fork_position = position;
      set.marks.answers.emplace_back(std::string(1, answer));
    }
  };
  add(std::nullopt, "a");
  add(0, "aaab");
  add(2, "abab");
  add(6, "aaba");
  add(9, "aaaa");
  CollapseForks(set);
  EXPECT_EQ(set.result.samples.size(), 1);
  EXPECT_DOUBLE_EQ(DecidedAt(set), 0.6);
  EXPECT_DOUBLE_EQ(AgreementWithTrace(set), 0.75);
}

struct Voter {
  std::string answer;  // "" stands for none.
  double chance;
  double weight;
  double tokens;
};

std::vector<Voter> VotersOf(const ToyBench& bench, const Settings& cell) {
  std::vector<Voter> voters;
  for (const auto& [tokens, logprob] : Enumerate(bench, cell)) {
    std::vector<Token> letters = tokens;
    std::erase(letters, 3);
    voters.push_back({letters.empty() ? "" : bench.pieces()[letters.back()], std::exp(logprob),
                      std::exp(logprob), static_cast<double>(tokens.size())});
  }
  return voters;
}

double ShareOfWinnersThatAreRight(std::map<std::string, double> totals) {
  totals.erase("");
  if (!totals.contains("b")) return 0;
  double winners = 0;
  for (const auto& [answer, total] : totals) {
    if (total > totals["b"]) return 0;
    if (total == totals["b"]) ++winners;
  }
  return 1 / winners;
}

// NOLINTNEXTLINE(misc-no-recursion)
double TrueWeightedVote(std::span<const Voter> voters, size_t draws,
                        const std::map<std::string, double>& totals = {}) {
  if (draws == 0) return ShareOfWinnersThatAreRight(totals);
  double chance = 0;
  for (const Voter& voter : voters) {
    std::map<std::string, double> with_it = totals;
    with_it[voter.answer] += voter.weight;
    chance += voter.chance * TrueWeightedVote(voters, draws - 1, with_it);
  }
  return chance;
}

// NOLINTNEXTLINE(misc-no-recursion)
AdaptiveVote TrueVoteUntilLead(std::span<const Voter> voters, double lead, size_t draws_left,
                               const std::map<std::string, double>& votes = {}) {
  std::vector<double> counts{0, 0};
  for (const auto& [answer, count] : votes) counts.push_back(answer.empty() ? 0 : count);
  std::ranges::sort(counts, std::greater());
  if (draws_left == 0 || counts[0] - counts[1] >= lead) {
    return {ShareOfWinnersThatAreRight(votes), 0, 0};
  }
  AdaptiveVote mean{0, 1, 0};
  for (const Voter& voter : voters) {
    std::map<std::string, double> with_it = votes;
    ++with_it[voter.answer];
    const AdaptiveVote rest = TrueVoteUntilLead(voters, lead, draws_left - 1, with_it);
    mean.accuracy += voter.chance * rest.accuracy;
    mean.samples += voter.chance * rest.samples;
    mean.tokens += voter.chance * (voter.tokens + rest.tokens);
  }
  return mean;
}

TEST(Votes, ThatAreWeightedOrStopEarlyAreUnbiased) {
  for (const char* strategy : {"ancestral", "stochastic_beam"}) {
    SCOPED_TRACE(strategy);
    const Settings cell = CellSettings(strategy, 4, 2);
    ToyTask task(ToyModel::Random(4, 3), cell);
    task.options.task.at = {3};
    task.options.task.vote_weight = "model_logprob";
    task.options.task.until_lead = 2;
    const std::map<std::string, Moments> estimates = task.Repeat(4000);

    const std::vector<Voter> voters = VotersOf(task.bench(), cell);
    const double weighted = TrueWeightedVote(voters, 3);
    EXPECT_LT(BiasOf(estimates.at("weighted_vote_at_3"), weighted), 5);
    EXPECT_GT(BiasOf(estimates.at("vote_at_3"), weighted), 5);
    const AdaptiveVote adaptive = TrueVoteUntilLead(voters, 2, 4);
    EXPECT_LT(BiasOf(estimates.at("adaptive_accuracy"), adaptive.accuracy), 5);
    EXPECT_LT(BiasOf(estimates.at("adaptive_samples"), adaptive.samples), 5);
    EXPECT_LT(BiasOf(estimates.at("adaptive_tokens"), adaptive.tokens), 5);
    EXPECT_GT(BiasOf(estimates.at("adaptive_tokens"), TrueVoteUntilLead(voters, 3, 4).tokens), 5);
  }
}

}  // namespace
}  // namespace decodelab
