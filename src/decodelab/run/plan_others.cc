// The part of planning that gives each of `others` a context on the tree.
#include <algorithm>
#include <bit>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/run/plan.h"

namespace decodelab {
namespace {

using TokenLists = std::vector<std::vector<Token>>;

TokenLists FitOtherPrompts(const PromptsForModel& other, size_t new_tokens, bool truncate,
                           PromptWarnings& warnings) {
  TokenLists lists;
  for (const Prompt& prompt : *other.prompts) {
    lists.push_back(FitPrompt(*other.model, prompt, new_tokens, truncate));
    warnings.CheckFit(prompt, *other.model, lists.back().size(), new_tokens);
  }
  return lists;
}

bool IsFreeOrHas(const Input& input, size_t context, const TokenLists& lists) {
  if (input.prompts[0].TokensIn(context).empty()) return true;
  return std::ranges::equal(input.prompts, lists, std::ranges::equal,
                            [&](const InputPrompt& each) { return each.TokensIn(context); });
}

}  // namespace

// Others that have the same model and the same tokens share a context, which may be the cell's own.
size_t Plan::AddContext(const OtherInput& other, PromptWarnings& warnings) {
  Input& input = set_index.inputs[other.input];
  TokenLists lists =
      FitOtherPrompts({other.model, other.prompts}, other.new_tokens, other.truncate, warnings);
  std::vector<const ModelSource*>& contexts = contexts_[input.model];
  size_t context = 0;
  while (context < contexts.size() &&
         (contexts[context] != other.model || !IsFreeOrHas(input, context, lists))) {
    ++context;
  }
  if (context == contexts.size()) contexts.push_back(other.model);
  for (size_t p = 0; context > 0 && p < lists.size(); ++p) {
    TokenLists& other_tokens = input.prompts[p].other_tokens;
    other_tokens.resize(std::max(other_tokens.size(), context));
    other_tokens[context - 1] = std::move(lists[p]);
  }
  return context;
}

const ModelEntry& Plan::OtherEntry(const std::string& name, const ModelSource& model) {
  for (size_t i = 0; i < other_sources_.size(); ++i) {
    if (other_sources_[i] == &model && set_index.others[i].other == name) {
      return set_index.others[i];
    }
  }
  other_sources_.push_back(&model);
  set_index.others.push_back(pool.EntryOf(model));
  set_index.others.back().other = name;
  return set_index.others.back();
}

void Plan::PlanOthers(size_t c, const std::map<std::string, PromptsForModel>& others,
                      PromptWarnings& warnings) {
  Cell& cell = set_index.design.cells[c];
  GenerationConfig& config = configs[c];
  ContextsByName contexts;
  for (const auto& [name, other] : others) {
    const OtherInput input{cell.input, other.model, other.prompts, config.least_room(),
                           config.settings.Get(option::kTruncate) == "left"};
    const auto [known, is_new] = known_contexts_.try_emplace(input);
    if (is_new) known->second = At("others." + name, [&] { return AddContext(input, warnings); });
    const size_t context = known->second;
    contexts[name] = context;
    cell.contexts.push_back(context);
    if (config.context && context > 0) {
      config.other_context_lengths[context] = other.model->info().context;
    }
    OtherEntry(name, *other.model);
  }
  if (config.needs_others() && others.empty()) {
    Refuse("a plug-in of '{}' has needs_others, but there are no `others`; add them",
           Printable(cell.label));
  }
  config.UseOthers(std::move(contexts));
  cell.rows_per_prefix = config.rows_per_prefix;
  cell.is_mixed = !config.mix.empty();
  cell.compares = config.compared.has_value();
  const bool reweights = cell.aims_at_target() && (config.constrained || config.power != 1);
  cell.draws_as_compared = cell.compares && !config.strategy.own_distribution && !reweights;
}

// In a sweep, some cells may meet their own context as a control. If all do, it is a mistake.
void Plan::WarnOfIdleOthers() const {
  std::map<std::string, bool> has_effect;
  for (const GenerationConfig& config : configs) {
    const MixWeights weights = WeightsOfMix(config.settings);
    const auto is_another = [&](const auto& each) { return config.others.at(each.first) != 0; };
    const bool is_mixed = std::ranges::any_of(weights, is_another);
    for (const auto& [name, context] : config.others) {
      has_effect[name] |= context != 0 || is_mixed || config.needs_others();
    }
  }
  for (const auto& [name, has] : has_effect) {
    if (has) continue;
    Warn(fmt::format(
        "others.{} has the cell's own model, precision and prompts, so the two cannot differ. An "
        "other inherits all that it does not set, and an empty `template` leaves a prompt as it is",
        name));
  }
}

// Their prompts reach a set's key as tokens. Their names count only if a plug-in can read them.
std::string Plan::FingerprintOfOthers(size_t c) {
  const GenerationConfig& config = configs[c];
  const MixWeights weights = WeightsOfMix(config.settings);
  const size_t model = set_index.inputs[set_index.design.cells[c].input].model;
  Hasher hasher;
  for (const auto& [name, context] : config.others) {
    const ModelEntry& entry = OtherEntry(name, *contexts_[model][context]);
    hasher.Field(entry.weights_hash).Field(entry.precisions.KeyText());
    hasher.Number(weights.contains(name) ? std::bit_cast<uint64_t>(weights.at(name)) : 0);
    hasher.Field(name == config.settings.Get(option::kCompareWith) ? "compared" : "");
    hasher.Field(config.needs_others() ? name : "");
  }
  return hasher.Hex();
}

}  // namespace decodelab
