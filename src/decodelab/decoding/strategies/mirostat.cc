#include <cmath>
#include <numbers>

#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

const Option<double> kTau{"mirostat_tau",
                          5,
                          "The surprise to aim for, in bits.",
                          {.min = 0, .max = 1e3, .open_min = true}};
const Option<double> kEta{"mirostat_eta", 0.1, "How fast the cut-off adapts.", {0, 1e3}};

// Version 2: drop the tokens more surprising than mu, draw, and move mu against the error. The
// surprise observed is that under the truncated distribution, which is also the one recorded.
Task<Prefixes> Mirostat(Search& search) {
  const double tau = search.settings().Get(kTau);
  const double eta = search.settings().Get(kEta);
  const Noise noise = search.noise("ancestral");
  std::vector<double> mu(search.samples(), 2 * tau);
  const auto step = [&](size_t i, const Prefix& prefix, const Distribution& next) {
    const double floor = -mu[i] * std::numbers::ln2;
    const auto truncated = next.Reshape([&](std::span<float> logprobs) {
      for (float& logprob : logprobs) logprob = logprob < floor ? -INFINITY : logprob;
    });
    const Candidate drawn = truncated->Draw(noise.Fork(i).Fork(prefix.length()));
    mu[i] -= eta * (-drawn.logprob / std::numbers::ln2 - tau);
    return drawn;
  };
  co_return co_await search.Unroll(mu.size(), step);
}

}  // namespace

Strategy MirostatStrategy() {
  return {.name = "mirostat",
          .summary = "Truncates adaptively, to hold the surprise near a target (version 2).",
          .citation = "Basu et al. 2021, arXiv 2007.14966",
          .run = Mirostat,
          .guarantee = Guarantee::kIndependent,
          .settings = {kTau, kEta},
          .unrolls = true,
          .own_distribution = true,
          .subsets = Subsets::kFirst,
          .returns_unrolled = true};
}

}  // namespace decodelab
