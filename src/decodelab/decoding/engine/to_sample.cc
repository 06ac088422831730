#include "decodelab/decoding/engine/to_sample.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/decoding/engine/prefix.h"

namespace decodelab {

namespace {

// They are only for reading, so four decimals keep the files small.
TopLogprobs Rounded(const Divergence::Top& top) {
  TopLogprobs rounded;
  rounded.reserve(top.size());
  for (const auto& [token, logprob] : top) {
    if (token != kNoToken) rounded.emplace_back(token, std::round(1e4 * logprob) / 1e4);
  }
  return rounded;
}

std::vector<TopLogprobs> TopsOf(std::span<const Link* const> links,
                                Divergence::Top Divergence::* side) {
  std::vector<TopLogprobs> tops;
  tops.reserve(links.size());
  for (const Link* link : links) tops.push_back(Rounded(*link->record->divergence.*side));
  return tops;
}

}  // namespace

Sample ToSample(const Prefix& prefix, std::string text, const GenerationConfig& config) {
  std::vector<const Link*> links;
  for (const Link* link = prefix.state().last.get(); link != nullptr; link = link->previous.get()) {
    links.push_back(link);
  }
  std::ranges::reverse(links);

  Sample sample;
  sample.text = std::move(text);
  sample.finish = prefix.state().finish.value_or(Finish::kLength);
  sample.sampler_logprob = prefix.logprob();
  if (prefix.choice_index) sample.finish = Finish::kStop;  // A choice is whole, at any length.
  sample.gumbel = prefix.gumbel;
  sample.fork_position = prefix.fork_position;
  sample.opening_length = prefix.opening_length;
  sample.choice_index = prefix.choice_index;
  if (prefix.state().is_budgeted) {
    const ThinkingBudget& budget = config.thinking_budget.value();
    if (links.size() > budget.tokens) {
      sample.forced_tokens = std::min(links.size() - budget.tokens, budget.force.size());
    }
  }
  if (config.record_kept) {
    sample.log_target = prefix.log_target();
    if (config.strategy.aim == Aim::kStepByStep) {
      sample.log_weight = prefix.log_target() - prefix.logprob();
    } else {
      sample.log_weight = prefix.log_weight;
      sample.sampler_logprob = prefix.state().log_target / config.power;
    }
  }
  sample.tokens.reserve(links.size());
  sample.token_model_logprobs.reserve(links.size());
  sample.token_sampler_logprobs.reserve(links.size());
  if (config.record_top) sample.token_top_logprobs.emplace().reserve(links.size());
  for (const Link* link : links) {
    Assert(!config.records_positions() || link->record,
           "a strategy extends only prefixes that it visited");
    sample.tokens.push_back(link->candidate.token);
    sample.token_model_logprobs.push_back(link->candidate.model_logprob);
    sample.token_sampler_logprobs.push_back(link->candidate.logprob);
    sample.model_logprob += link->candidate.model_logprob;
    if (sample.token_top_logprobs) sample.token_top_logprobs->push_back(link->record->Top());
  }
  const auto record = [&](const std::string& name, auto value) {
    std::vector<double>& values = sample.token_records[name];
    values.clear();  // The model's output replaces a built-in record of the same name.
    values.reserve(links.size());
    for (const Link* link : links) values.push_back(value(*link));
  };
  if (config.record_entropy) record("entropy", [](const Link& l) { return l.record->entropy; });
  if (config.record_rank) record("rank", [](const Link& l) { return l.candidate.rank; });
  if (config.record_kept) record("log_kept", [](const Link& l) { return l.log_kept; });
  if (config.compared) {
    record("kl", [](const Link& l) { return l.record->divergence->kl; });
    record("tv", [](const Link& l) { return l.record->divergence->total_variation; });
    record("other_logprobs", [](const Link& l) { return l.candidate.other_logprob; });
    sample.token_sampler_top = TopsOf(links, &Divergence::own_top);
    sample.token_other_top = TopsOf(links, &Divergence::other_top);
  }
  for (const auto& extra : config.record_extras) {
    record(extra.first, [&](const Link& l) { return l.record->extras[extra.second]; });
  }
  return sample;
}

}  // namespace decodelab
