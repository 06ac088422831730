#include "decodelab/run/check/exact_target.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "decodelab/results/stats/inference.h"

namespace decodelab {
namespace {

constexpr double kLogRounding = 1e-5;  // Of a sequence's log-probability.
// A mean is this many standard errors from its expectation with a chance of 2e-9.
constexpr double kMostStandardErrors = 6;
// With fewer values above zero than this, a mean is too far from normal for that test.
constexpr size_t kFewestSetsWithSequence = 500;

void ExpectMean(const Moments& moments, double expected, std::string_view what) {
  const double error = moments.sd() / std::sqrt(static_cast<double>(moments.n()));
  Expect(std::abs(moments.mean() - expected) <= kMostStandardErrors * error + 1e-4 * expected,
         "over {} repeats, {} is {:.4g} ± {:.2g}, but should be {:.4g}", moments.n(), what,
         moments.mean(), error, expected);
}

double SumOfWeights(const SetResult& set, const std::vector<Token>* only) {
  double sum = 0;
  for (const Sample& sample : set.samples) {
    Expect(sample.log_weight.has_value(), "'{}' has no log_weight", sample.text);
    Expect(!std::isnan(sample.log_weight.value_or(0)), "'{}' has a log_weight of NaN", sample.text);
    if (only == nullptr || sample.tokens == *only) sum += std::exp(sample.log_weight.value_or(0));
  }
  return sum;
}

}  // namespace

ExactTarget::ExactTarget(const ToyBench& bench, const Settings& cell) {
  const ModelInfo& model = bench.model().info();
  const size_t length = cell.Get(option::kMaxNewTokens);
  using Item = std::pair<std::vector<Token>, ConstraintState::Pointer>;
  const ConstraintState::Pointer start = bench.StartConstraints(cell).start;
  for (std::vector<Item> pending{{{}, start}}; !pending.empty();) {
    const auto [tokens, state] = pending.back();
    pending.pop_back();
    for (Token token = 0; std::cmp_less(token, model.vocabulary); ++token) {
      std::vector<Token> longer = tokens;
      longer.push_back(token);
      const bool ends = std::ranges::count(model.end_tokens, token) > 0;
      const ConstraintState::Pointer next = state && !ends ? state->After(token) : state;
      if (start && !next) continue;
      if (!ends && longer.size() < length) {
        pending.emplace_back(longer, next);
      } else if (!start || next->accepts()) {
        const std::vector<double> logprobs = bench.Rescore(longer, cell);
        const double logprob = std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
        log_masses_[longer] = cell.Get(option::kPower) * logprob;
        normalizer_ += std::exp(log_masses_[longer]);
      }
    }
  }
}

void ExactTarget::CheckRecords(const Strategy& strategy, const SetResult& set) const {
  for (const Sample& sample : set.samples) {
    const auto exact = log_masses_.find(sample.tokens);
    if (sample.finish == Finish::kFailed) {
      Expect(strategy.aim != Aim::kExact, "'{}' failed, so it is not from the target", sample.text);
      continue;
    }
    Expect(exact != log_masses_.end(), "'{}' is not allowed", sample.text);
    const double recorded = sample.log_target.value_or(NAN);
    Expect(std::abs(recorded - exact->second) < kLogRounding * (1 - exact->second),
           "'{}' has the log_target {}, but should have {}", sample.text, recorded, exact->second);
  }
  const double lower = std::exp(set.outcome.log_lower_bound.value_or(-INFINITY));
  const double upper = std::exp(set.outcome.log_upper_bound.value_or(0));
  Expect(lower <= normalizer_ * (1 + 1e-4) && upper >= normalizer_ * (1 - 1e-4),
         "the normalizer is {}, outside its bounds of {} and {}", normalizer_, lower, upper);
}

void ExactTarget::CheckWeights(std::span<const SetResult> sets) const {
  const auto check = [&](const std::vector<Token>* only, double mass, std::string_view what) {
    Moments moments;
    size_t with_weight = 0;
    for (const SetResult& set : sets) {
      const double sum = SumOfWeights(set, only);
      moments.Add(sum / static_cast<double>(set.samples.size()));
      if (sum > 0) ++with_weight;
    }
    const bool is_common = mass * static_cast<double>(sets.size()) >= kFewestSetsWithSequence;
    Expect(with_weight > 0 || !is_common, "over {} repeats, {} is always 0, but should be {:.4g}",
           sets.size(), what, mass);
    if (with_weight >= kFewestSetsWithSequence) ExpectMean(moments, mass, what);
  };
  check(nullptr, normalizer_, "the mean weight");
  for (const auto& [tokens, log_mass] : log_masses_) {
    check(&tokens, std::exp(log_mass), "the weight of one sequence");
  }
}

void ExactTarget::CheckArrivals(std::span<const SetResult> sets) const {
  Moments times;
  for (const SetResult& set : sets) times.Add(std::exp(-set.samples.at(0).gumbel.value_or(NAN)));
  ExpectMean(times, 1 / normalizer_, "the mean time of the first arrival");
}

}  // namespace decodelab
