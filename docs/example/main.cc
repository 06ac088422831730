// decodelab with one more strategy, transform, metric, scorer and selector.
#include <algorithm>

#include "decodelab/decodelab.h"

namespace dl = decodelab;

const dl::Option<int64_t> kDraws{"draws", 2, "Tokens drawn at each step.", {1, 1000}};
const dl::Option<double> kEosBonus{"eos_bonus", 0, "Added to the logit of end-of-text."};

// At each step, draws a few distinct tokens and keeps the likeliest.
dl::Task<dl::Prefixes> BestOf(dl::Search& search) {
  const size_t draws = search.settings().Get(kDraws);
  const dl::Noise noise = search.noise("best_of");
  const auto step = [&](size_t i, const dl::Prefix& prefix, const dl::Distribution& next) {
    const auto drawn = next.GumbelTop(noise.Fork(i).Fork(prefix.length()), draws);
    return std::ranges::max(drawn, {}, [](auto& d) { return d.candidate.logprob; }).candidate;
  };
  co_return co_await search.Unroll(search.samples(), step);
}

void EosBonus(std::span<float> logits, double bonus, const dl::History& history) {
  for (const dl::Token token : history.end_tokens) logits[token] += static_cast<float>(bonus);
}

std::optional<double> Commas(const dl::SampleSet& set) {
  double commas = 0;
  for (const dl::Sample& sample : set.samples) commas += std::ranges::count(sample.text, ',');
  return commas / set.samples.size();
}

std::optional<double> Brevity(const dl::Sample& sample, const dl::PromptInfo&,
                              const dl::Settings&) {
  return -static_cast<double>(sample.text.size());
}

std::optional<size_t> Heaviest(const dl::SampleSet& set) {
  return std::ranges::max_element(set.weights) - set.weights.begin();
}

int main(int argc, char** argv) {
  dl::Registry registry = dl::BuiltinRegistry();
  registry.Add(dl::Strategy{.name = "best_of",
                            .summary = "The likeliest of a few drawn tokens.",
                            .run = BestOf,
                            .settings = {kDraws},
                            .unrolls = true});
  registry.Add(dl::Transform(kEosBonus, EosBonus));
  registry.Add(dl::Metric{"commas", "Commas in a sequence.", Commas});
  registry.AddScorer({"brevity", "Minus the bytes of the text.", Brevity});
  registry.AddSelector({"heaviest", "The sample with the most weight.", Heaviest});
  return dl::main(argc, argv, registry);
}
