#include "decodelab/decoding/strategies/mcmc.h"

#include <algorithm>
#include <cmath>

#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

const Option<int64_t> kMcmcSteps{.name = "mcmc_steps",
                                 .fallback = 10,
                                 .help = "How many proposals each chain is offered.",
                                 .range = {0, 1e6}};

// Chains are independent, so they run a block at a time, which bounds their memory.
constexpr size_t kChainsAtOnce = 128;

// Draws each trajectory step by step to its end.
Task<std::vector<Trajectory>> Complete(Search& search, std::vector<Trajectory> chains,
                                       std::vector<Noise> noises) {
  while (true) {
    std::vector<size_t> places;
    Prefixes live;
    for (size_t i = 0; i < chains.size(); ++i) {
      if (chains[i].back().finished()) continue;
      places.push_back(i);
      live.push_back(chains[i].back());
    }
    if (live.empty()) co_return chains;
    const auto advance = [&](size_t i, const Distribution& next) {
      const Candidate drawn = next.Draw(noises[places[i]].Fork(live[i].length()));
      chains[places[i]].push_back(search.Extend(live[i], drawn));
    };
    co_await search.VisitFirst(live, advance);
  }
}

std::vector<Noise> NoiseOfChains(const Noise& noise, size_t first, size_t count) {
  std::vector<Noise> noises;
  for (size_t i = first; i < first + count; ++i) noises.push_back(noise.Fork(i));
  return noises;
}

// Each chain starts from an ancestral sample.
Task<Prefixes> Mcmc(Search& search) {
  const size_t steps = search.root().finished() ? 0 : search.settings().Get(kMcmcSteps);
  Prefixes last_states;
  for (size_t first = 0; first < search.samples(); first += kChainsAtOnce) {
    const size_t count = std::min(kChainsAtOnce, search.samples() - first);
    std::vector<Trajectory> chains(count, Trajectory(1, search.root()));
    chains = co_await Complete(search, std::move(chains),
                               NoiseOfChains(search.noise("ancestral"), first, count));
    for (size_t step = 0; step < steps; ++step) {
      const Noise noise = search.noise("proposal").Fork(step);
      chains = co_await MetropolisStep(search, std::move(chains),
                                       NoiseOfChains(noise, first, count), LogAcceptance);
    }
    for (const Trajectory& chain : chains) last_states.push_back(chain.back());
  }
  co_return last_states;
}

}  // namespace

// It is the ratio of the importance weights, times the ratio of the chances of choosing this cut in
// each sequence. Without that second factor, a chain would leave the target wherever lengths
// differ. A chain that has failed is outside the target, so it accepts any proposal.
double LogAcceptance(const Trajectory& current, const Trajectory& proposed) {
  if (current.back().failed()) return 0;
  const auto log_weight_per_cut = [](const Trajectory& chain) {
    const auto cuts = static_cast<double>(chain.size() - 1);
    return chain.back().log_target() - chain.back().logprob() - std::log(cuts);
  };
  return log_weight_per_cut(proposed) - log_weight_per_cut(current);
}

Task<std::vector<Trajectory>> MetropolisStep(
    Search& search, std::vector<Trajectory> chains, std::vector<Noise> noises,
    std::function<double(const Trajectory&, const Trajectory&)> log_acceptance) {
  std::vector<Trajectory> proposals;
  for (size_t i = 0; i < chains.size(); ++i) {
    const size_t cut = noises[i].Bits(0)[0] % (chains[i].size() - 1);  // Tokens that are kept.
    proposals.emplace_back(chains[i].begin(), chains[i].begin() + cut + 1);
  }
  proposals = co_await Complete(search, std::move(proposals), noises);
  for (size_t i = 0; i < chains.size(); ++i) {
    if (std::log(noises[i].Uniform(1)) < log_acceptance(chains[i], proposals[i])) {
      chains[i] = std::move(proposals[i]);
    }
  }
  co_return chains;
}

Strategy McmcStrategy() {
  const auto width = [](const Settings& settings) {
    return 2 * std::min<size_t>(kChainsAtOnce, settings.Get(option::kSamples));
  };
  return {.name = "mcmc",
          .summary = "Metropolis-Hastings chains that approach the target by redrawing endings.",
          .citation = "after Karan and Du 2025, arXiv 2510.14901",
          .run = Mcmc,
          .guarantee = Guarantee::kIndependent,
          .settings = {kMcmcSteps},
          .width = width,
          .aim = Aim::kApproximate,
          .visits_first = true};
}

}  // namespace decodelab
