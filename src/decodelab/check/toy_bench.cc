#include "decodelab/check/toy_bench.h"

#include <algorithm>
#include <boost/math/distributions/chi_squared.hpp>
#include <cmath>
#include <deque>

#include "decodelab/experiment/cell.h"

namespace decodelab {

ToyBench::Outcome ToyBench::Run(const std::vector<Settings>& cells, size_t repeats, How how) const {
  const Registry& registry = keys_.registry();
  std::deque<GenerationConfig> configs;
  for (const Settings& given : cells) {
    const Settings cell = NormalizeCell(given, keys_);
    const GenerationConfig& config =
        configs.emplace_back(registry.FindStrategy(cell.Get(option::kStrategy)),
                             registry.transforms(), cell, model_.info());
    how.nodes = std::max(how.nodes, prompt.size() + config.Nodes(config.fewest_lanes()));
  }
  Outcome outcome{{cells.size(), std::vector<SetResult>(repeats)}, {}};
  std::optional job = Job{prompt};
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t c = 0; c < cells.size(); ++c) {
      SetResult* into = &outcome.sets[c][repeat];
      job->sets.push_back({&configs[c], prompt.size(),
                           SetNoise(cells[c].Get(option::kSeed), prompt, 0, repeat), reference,
                           [into](SetResult set) { *into = std::move(set); }});
    }
  }
  const Strings pieces = model_.Pieces();
  const Budget budget{how.threads, how.batch_rows, how.batch_rows, how.nodes};
  outcome.work = Engine{model_, pieces, budget, how.threads, how.kv_cache}.Run(
      [&] { return std::exchange(job, std::nullopt); });
  return outcome;
}

std::vector<double> ToyBench::Rescore(std::span<const Token> tokens,
                                      const Settings& settings) const {
  const TransformChain chain(keys_.registry().transforms(), settings);
  std::vector<Token> history = prompt;
  std::vector<double> logprobs;
  for (const Token token : tokens) {
    std::vector<float> logits = model_.Logits(history);
    chain.Apply(logits, {history, prompt.size(), model_.info().end_tokens});
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    logprobs.push_back(logits.at(token) - top - std::log(total));
    history.push_back(token);
  }
  return logprobs;
}

double GoodnessOfFit(std::span<const std::pair<size_t, double>> outcomes) {
  double n = 0;
  for (const auto& [count, probability] : outcomes) n += static_cast<double>(count);
  // Rare outcomes are pooled, and the pool joins the last bin if it is rare itself. The chi-squared
  // tail is only to be trusted far out when every bin is large.
  constexpr double kFewest = 50;
  std::vector<std::pair<double, double>> bins;  // (observed, expected)
  std::pair pool(n, n);
  for (const auto& [count, probability] : outcomes) {
    if (!(probability > 0)) return 0;
    if (probability * n < kFewest) continue;
    bins.emplace_back(count, probability * n);
    pool = {pool.first - bins.back().first, pool.second - bins.back().second};
  }
  if (pool.second < -1e-3 * n) return 0;  // The probabilities add up to more than 1.
  if (pool.second >= kFewest || bins.empty()) bins.emplace_back();
  bins.back() = {bins.back().first + pool.first, bins.back().second + pool.second};
  if (bins.size() < 2) return 1;
  double statistic = 0;
  for (const auto& [observed, expected] : bins) {
    statistic += (observed - expected) * (observed - expected) / expected;
  }
  return cdf(complement(boost::math::chi_squared(static_cast<double>(bins.size() - 1)), statistic));
}

}  // namespace decodelab
