#include "decodelab/results/measure/distances.h"

#include <algorithm>

#include "decodelab/base/hash.h"

namespace decodelab {
namespace {

// All failures count as this one outcome, which has no mass in the target.
constexpr uint64_t kFailure = 0;

uint64_t OutcomeOfTokens(const Sample& sample) {
  uint64_t hash = Chain(1, sample.tokens.size());
  for (const Token token : sample.tokens) hash = Chain(hash, token);
  return hash;
}

uint64_t OutcomeOfText(const Sample& sample) { return Hasher().Field(sample.text).Short()[0]; }

}  // namespace

void DistanceMeter::Add(const SavedSet& set, std::span<const double> weights) {
  const CellTask& cell = plan_.cells[set.cell];
  if (!cell.exact_cell) return;
  const std::pair place(set.cell, set.prompt_hash);
  if (last_ && *last_ != place) EndPrompt(last_->first, last_->second);
  last_ = place;

  Outcomes& draws = draws_[set.cell][set.prompt_hash];
  draws.ran_out_of_rows = draws.ran_out_of_rows || set.result.outcome.out_of_rows;
  draws.tokens.StartSet(set.repeat);
  draws.texts.StartSet(set.repeat);

  const std::vector<Sample>& samples = set.result.samples;
  const bool is_search = cell.sampling == Sampling::kRanked;  // Its first sequence is its draw.
  const size_t count = is_search ? std::min<size_t>(samples.size(), 1) : samples.size();
  double failed = 1;
  for (size_t i = 0; i < count; ++i) {
    if (samples[i].finish == Finish::kFailed) continue;
    const double weight = is_search ? 1 : weights[i];
    draws.tokens.Add(OutcomeOfTokens(samples[i]), weight);
    draws.texts.Add(OutcomeOfText(samples[i]), weight);
    failed -= weight;
  }
  draws.tokens.Add(kFailure, failed);
  draws.texts.Add(kFailure, failed);
}

void DistanceMeter::EndPrompt(size_t cell, uint64_t prompt_hash) {
  if (plan_.cells[cell].exact_cell >= cell) return;
  const std::optional<Distances> distances = Measure(cell, prompt_hash);
  measured_[cell][prompt_hash] = distances;
  draws_[cell].erase(prompt_hash);
}

const DistanceMeter::Outcomes* DistanceMeter::FindWhole(size_t cell, uint64_t prompt_hash) const {
  const auto found = draws_[cell].find(prompt_hash);
  if (found == draws_[cell].end() || found->second.ran_out_of_rows) return nullptr;
  return &found->second;
}

std::optional<Distances> DistanceMeter::Measure(size_t cell, uint64_t prompt_hash) const {
  const std::optional<size_t> exact_cell = plan_.cells[cell].exact_cell;
  if (!exact_cell) return std::nullopt;
  if (measured_[cell].contains(prompt_hash)) return measured_[cell].at(prompt_hash);
  const Outcomes* own = FindWhole(cell, prompt_hash);
  const Outcomes* exact = FindWhole(*exact_cell, prompt_hash);
  if (own == nullptr || exact == nullptr) return std::nullopt;
  const std::optional<TotalVariation> tokens = EstimateTotalVariation(own->tokens, exact->tokens);
  const std::optional<TotalVariation> texts = EstimateTotalVariation(own->texts, exact->texts);
  if (!tokens || !texts) return std::nullopt;
  return Distances{*tokens, *texts};
}

}  // namespace decodelab
