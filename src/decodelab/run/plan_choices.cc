// The part of planning that is about multiple choice.
#include <algorithm>

#include "decodelab/experiment/prompts/choices.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/run/plan.h"

namespace decodelab {
namespace {

// The prompt need leave room only for its own longest choice.
InputPrompt WithChoices(const Prompt& prompt, const Settings& cell, const ModelSource& model) {
  auto [context, choices] = TokenizeChoices(prompt, cell, model.tokenizer());
  size_t longest = 0;
  for (const std::vector<Token>& choice : choices) {
    At(fmt::format("a choice of prompt '{}'", prompt.id),
       [&] { return CheckTokens(model, choice); });
    longest = std::max(longest, choice.size());
  }
  const bool truncate = cell.Get(option::kTruncate) == "left";
  std::vector<Token> tokens = FitPrompt(model, context, longest, truncate);
  return {.prompt = std::move(context), .tokens = std::move(tokens), .choices = std::move(choices)};
}

}  // namespace

size_t Plan::InputForChoices(GenerationConfig& config, const Cell& cell, size_t model,
                             const std::vector<Prompt>& prompts, const Keys& keys) {
  Settings name = ColumnsOfInput(
      cell, {option::kChoicesField.name, option::kChoicesDelimiter.name, option::kTruncate.name},
      keys);
  name.Set(option::kStrategy, config.strategy.name);
  const auto [entry, is_new] =
      input_names_.try_emplace({name.values(), 0}, set_index.inputs.size());
  if (is_new) {
    Input input{model, name, false, {}};
    for (const Prompt& prompt : prompts) {
      input.prompts.push_back(WithChoices(prompt, config.settings, *models[model]));
    }
    AddInput(std::move(input));
  }

  for (const InputPrompt& each : set_index.inputs[entry->second].prompts) {
    config.MakeRoomFor(each.choices);
  }
  config.context = models[model]->info().context;
  return entry->second;
}

}  // namespace decodelab
