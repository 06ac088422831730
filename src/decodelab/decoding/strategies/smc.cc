#include <algorithm>
#include <cmath>

#include "decodelab/base/log_space.h"
#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

const Option<double> kEssThreshold{
    .name = "ess_threshold",
    .fallback = 0.5,
    .help = "Resamples when the effective sample size falls below this share of the particles.",
    .range = {0, 1}};

double LogWeight(const Prefix& particle) { return particle.log_weight.value_or(0); }

// Stratified resampling, if the effective sample size is too small. Each copy gets the mean weight,
// so that the mean stays an unbiased estimate of the normalizer.
void ResampleIfUneven(Prefixes& particles, double threshold, const Noise& noise) {
  const auto count = static_cast<double>(particles.size());
  const double top = LogWeight(std::ranges::max(particles, {}, LogWeight));
  std::vector<double> cumulative;
  double sum = 0;
  double sum_of_squares = 0;
  for (const Prefix& particle : particles) {
    const double weight = std::exp(LogWeight(particle) - top);
    sum += weight;
    sum_of_squares += weight * weight;
    cumulative.push_back(sum);
  }
  if (sum * sum / sum_of_squares >= threshold * count) return;

  Prefixes copies;
  for (size_t i = 0; i < particles.size(); ++i) {
    const double point = sum * ((static_cast<double>(i) + noise.Uniform(i)) / count);
    copies.push_back(particles[std::ranges::lower_bound(cumulative, point) - cumulative.begin()]);
    copies.back().log_weight = top + std::log(sum / count);
  }
  particles = std::move(copies);
}

// Particles step as ancestral samples do, and each step multiplies a weight by the mass that it
// kept. Noise is keyed by a particle's index. If it were keyed by its prefix, two copies would
// always draw the same token.
Task<Prefixes> Smc(Search& search) {
  const Noise noise = search.noise("ancestral");
  Prefix root = search.root();
  root.log_weight = root.log_target();
  Prefixes particles(search.samples(), root);
  for (size_t step = 0; !std::ranges::all_of(particles, &Prefix::finished); ++step) {
    ResampleIfUneven(particles, search.settings().Get(kEssThreshold),
                     search.noise("resampling").Fork(step));
    std::vector<size_t> places;
    Prefixes live;
    for (size_t i = 0; i < particles.size(); ++i) {
      if (particles[i].finished()) continue;
      places.push_back(i);
      live.push_back(particles[i]);
    }
    const auto advance = [&](size_t i, const Distribution& next) {
      Prefix child = search.Extend(live[i], next.Draw(noise.Fork(places[i]).Fork(step)));
      child.log_weight = child.failed() ? kLogZero : LogWeight(live[i]) + next.LogKept();
      return child;
    };
    const Prefixes children = co_await search.Map(live, advance);
    for (size_t i = 0; i < places.size(); ++i) particles[places[i]] = children[i];
  }
  co_return particles;
}

}  // namespace

Strategy SmcStrategy() {
  return {.name = "smc",
          .summary = "Sequential Monte Carlo: weighted particles that approach the target.",
          .citation = "Lew et al. 2023, arXiv 2306.03081",
          .run = Smc,
          .guarantee = Guarantee::kWeighted,
          .settings = {kEssThreshold},
          .aim = Aim::kApproximate};
}

}  // namespace decodelab
