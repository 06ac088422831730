#include "decodelab/decoding/engine/generation_config.h"

#include <algorithm>
#include <set>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/decoding/constraints/model_constraints.h"

namespace decodelab {
namespace {

size_t Width(const Strategy& strategy, const Settings& settings) {
  if (strategy.width) return std::max<size_t>(1, strategy.width(settings));
  if (strategy.size == Size::kOne) return 1;
  return settings.Get(strategy.size == Size::kBeam ? option::kBeamWidth : option::kSamples);
}

// Whether samples have a field token_NAME of our own.
bool IsTakenRecord(const std::string& name, const Settings& settings) {
  Strings taken{"model_logprobs", "sampler_logprobs", "sampler_top", "other_top"};
  if (!settings.Get(option::kCompareWith).empty()) {
    taken.insert(taken.end(), {"kl", "tv", "other_logprobs"});
  }
  return std::ranges::count(taken, name) > 0;
}

}  // namespace

GenerationConfig::GenerationConfig(const Strategy& strategy, std::span<const Transform> transforms,
                                   Settings settings, const ModelInfo& model, bool constrained)
    : strategy(strategy),
      settings(std::move(settings)),
      chain(transforms, this->settings),
      masks_first(this->settings.Get(option::kMaskFirst) &&
                  MaskOrderMatters(strategy, chain, this->settings, constrained)),
      width(Width(strategy, this->settings)),
      set_size(strategy.size == Size::kOne ? 1 : this->settings.Get(option::kSamples)),
      max_new_tokens(strategy.needs_choices ? 0 : this->settings.Get(option::kMaxNewTokens)),
      min_new_tokens(this->settings.Get(option::kMinNewTokens)),
      constrained(constrained),
      vocabulary(model.vocabulary),
      branching(model.vocabulary),
      power(this->settings.Get(option::kPower)),
      model_end_tokens(model.end_tokens),
      stop_strings(this->settings.Get(option::kStop)),
      record_kept(HasTarget(strategy, this->settings, constrained) && !masks_first) {
  if (strategy.needs_hidden && model.hidden_size == 0) {
    Refuse(
        "the strategy {} needs hidden states, which this model does not give; add the methods "
        "forward_hidden and project_hidden to it, or use a checkpoint",
        strategy.name);
  }
  const size_t top_k = this->settings.Get(option::kTopK);
  if (top_k > 0) branching = std::min(branching, top_k);
  if (this->settings.Get(option::kStopAtEos)) end_tokens = model.end_tokens;
  if (strategy.needs_answers && strategy.needs_answers(this->settings)) {
    if (answer_reader.emplace(this->settings).type() == AnswerType::kMath) {
      Refuse(
          "{} reads answers while it decodes, and mathematics is compared only afterwards; set "
          "answer_type to number or text",
          strategy.name);
    }
  }

  Strings known{"entropy", "rank", "top_logprobs", "prompt_logprobs"};
  for (const std::string& name : this->settings.Get(option::kRecord)) {
    record_entropy |= name == "entropy";
    record_rank |= name == "rank";
    record_top |= name == "top_logprobs";
    if (std::ranges::count(known, name) > 0) continue;
    const auto extra = std::ranges::find(model.extras, name);
    if (extra == model.extras.end()) {
      known.insert(known.end(), model.extras.begin(), model.extras.end());
      Refuse("cannot record '{}'; {}", name, Suggest(name, known));
    }
    if (IsTakenRecord(name, this->settings)) {
      Refuse("cannot record '{0}': token_{0} is taken; rename the model's output", name);
    }
    record_extras.emplace_back(name, extra - model.extras.begin());
  }
}

void GenerationConfig::UseOthers(ContextsByName named) {
  others = std::move(named);
  mix = Mixture(settings, others);
  if (const std::string name = settings.Get(option::kCompareWith); !name.empty()) {
    compared = others.at(name);
  }
  const MixWeights weights = WeightsOfMix(settings);
  std::set<size_t> read{0};
  for (const auto& [name, context] : others) {
    read.insert(context);
    if (needs_others() || weights.contains(name)) ++rows_per_prefix;
  }
  contexts.assign(read.begin(), read.end());
}

void GenerationConfig::MakeRoomFor(std::span<const std::vector<Token>> choices) {
  set_size = width = std::max(width, choices.size());
  for (const std::vector<Token>& choice : choices) {
    max_new_tokens = std::max(max_new_tokens, choice.size());
  }
  end_tokens.clear();
  stop_strings.clear();
}

size_t GenerationConfig::LeastLengthAfter(size_t prompt_length) const {
  const size_t limit = LimitAfter(prompt_length);
  size_t certain = end_tokens.empty() ? limit : min_new_tokens;
  if (constrained || stop_predicate || !stop_strings.empty()) certain = 0;
  return std::min(limit, std::max(certain, kShortLength));
}

size_t GenerationConfig::Nodes(size_t live, size_t length) const {
  if (within_prompt) return 0;
  // The last token goes through the model only if its hidden vector may be read.
  size_t levels = length;
  if (levels > 0 && !strategy.needs_hidden) --levels;
  if (branching == 1) return levels;
  // The first levels of the tree have fewer nodes than there are sequences.
  size_t nodes = 0;
  for (size_t level_size = branching; levels > 0 && level_size < live; level_size *= branching) {
    nodes += level_size;
    --levels;
  }
  return nodes + levels * live;
}

Noise SetNoise(int64_t seed, std::span<const Token> prompt, size_t occurrence, size_t repeat) {
  const auto [key, stream] = Hasher().Number(seed).Field(prompt).Number(occurrence).Short();
  return Noise(key, stream).Fork(repeat);
}

}  // namespace decodelab
