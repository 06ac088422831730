#include "decodelab/run/check/frequencies.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "decodelab/run/check/exact_target.h"

namespace decodelab {
namespace {

constexpr double kFalseAlarm = 1e-7;  // For each of at most twenty tests.

double ProbabilityOf(std::span<const double> logprobs) {
  return std::exp(std::accumulate(logprobs.begin(), logprobs.end(), 0.0));
}

void ExpectSharedStarts(const SetResult& set) {
  const Sample& trace = set.samples.at(0);
  Expect(!trace.fork_position, "the first sample should be the trace");
  for (const Sample& ending : std::span(set.samples).subspan(1)) {
    const size_t shared =
        std::ranges::mismatch(ending.tokens, trace.tokens).in1 - ending.tokens.begin();
    Expect(ending.fork_position.value_or(SIZE_MAX) <= shared,
           "'{}' does not share the tokens before its fork_position with the trace '{}'",
           ending.text, trace.text);
  }
}

}  // namespace

void FrequencyTests::Check(std::span<const SetResult> sets, std::span<const Picks> picks,
                           const Logprobs& logprobs) {
  if (guarantee_ == Guarantee::kForks) {
    CheckForks(sets, logprobs);
    return;
  }
  const bool is_distinct =
      guarantee_ == Guarantee::kWithoutReplacement || guarantee_ == Guarantee::kDistinctOpenings;
  for (const Picks& each : picks) {
    // There may be fewer sequences, or openings, than such a set asks for.
    if (is_distinct && each.back() >= std::max<size_t>(1, sets[0].samples.size())) continue;
    Test(sets, [&](const SetResult&) { return each; }, fmt::format("{}", each), logprobs);
  }
}

// The trace decides how many endings a set has, so the last are counted from the end.
void FrequencyTests::CheckForks(std::span<const SetResult> sets, const Logprobs& logprobs) {
  std::ranges::for_each(sets, ExpectSharedStarts);
  const auto with_trace = [](int64_t first, size_t count) {
    return [=](const SetResult& set) {
      Picks picks{0};
      const size_t start = first < 0 ? set.samples.size() + first : first;
      for (size_t i = 0; set.samples.size() > count && i < count; ++i) picks.push_back(start + i);
      return picks;
    };
  };
  Test(sets, with_trace(0, 0), "the trace", logprobs);
  Test(sets, with_trace(1, 1), "the trace and its first ending", logprobs);
  Test(sets, with_trace(-1, 1), "the trace and its last ending", logprobs);
  Test(sets, with_trace(-2, 2), "the trace and its last two endings", logprobs);
}

void FrequencyTests::Test(std::span<const SetResult> sets, const Choose& choose,
                          const std::string& name, const Logprobs& logprobs) {
  std::map<std::vector<std::vector<Token>>, std::pair<size_t, double>> seen;
  for (const SetResult& set : sets) {
    const Picks picks = choose(set);
    Expect(set.samples.size() > picks.back(), "a set has only {} sequences", set.samples.size());
    std::vector<std::vector<Token>> outcome;
    outcome.reserve(picks.size());
    for (const size_t i : picks) outcome.push_back(set.samples[i].tokens);
    auto& [count, probability] = seen[outcome];
    if (count == 0) probability = JointProbability(set, picks, logprobs);
    ++count;
  }
  std::vector<std::pair<size_t, double>> outcomes;
  outcomes.reserve(seen.size());
  for (const auto& [outcome, tally] : seen) outcomes.push_back(tally);
  const double p = GoodnessOfFit(outcomes);
  // One sample has at most 40 outcomes, so with true probabilities some are common. Several samples
  // together may rightly have only rare ones.
  if (std::isnan(p) && choose(sets[0]).size() > 1) {
    untested_.insert(name);
    return;
  }
  Expect(!std::isnan(p), "the probabilities of the samples at {} add up to far less than 1", name);
  Expect(p >= kFalseAlarm,
         "over {} repeats, the samples at {} do not have their exact probabilities (p = {:.2g})",
         sets.size(), name, p);
}

// The exact probability that a set has these sequences at `picks`.
double FrequencyTests::JointProbability(const SetResult& set, const Picks& picks,
                                        const Logprobs& logprobs) const {
  std::set<std::vector<Token>> drawn;
  double joint = 1;
  double mass_left = 1;
  for (const size_t i : picks) {
    const Sample& sample = set.samples[i];
    const std::vector<double> of_tokens = logprobs(sample);
    const size_t given = guarantee_ == Guarantee::kForks ? sample.fork_position.value_or(0) : 0;
    joint *= ProbabilityOf(std::span(of_tokens).subspan(given)) / mass_left;
    if (guarantee_ == Guarantee::kWithoutReplacement) {
      if (!drawn.insert(sample.tokens).second) return 0;
      mass_left -= ProbabilityOf(of_tokens);
    } else if (guarantee_ == Guarantee::kDistinctOpenings) {
      const size_t length = sample.opening_length.value_or(SIZE_MAX);
      Expect(length <= sample.tokens.size(), "'{}' has no opening_length within it", sample.text);
      const std::span<const Token> opening = std::span(sample.tokens).first(length);
      if (!drawn.emplace(opening.begin(), opening.end()).second) return 0;
      mass_left -= ProbabilityOf(std::span(of_tokens).first(length));
    }
  }
  return joint;
}

std::string FrequencyTests::DescribeUntested() const {
  if (untested_.empty()) return "";
  return fmt::format("the samples at {} have too many outcomes to be fully tested together",
                     fmt::join(untested_, " and "));
}

}  // namespace decodelab
