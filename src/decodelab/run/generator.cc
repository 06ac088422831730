#include "decodelab/run/generator.h"

#include <fmt/ranges.h>

#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/prompt_builder.h"
#include "decodelab/results/findings/target_messages.h"
#include "decodelab/run/fingerprint.h"
#include "decodelab/run/plan.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

Settings WithPrecisions(Settings settings, const Precisions& loaded) {
  for (const auto& [key, value] :
       {std::pair(&option::kPrecision, loaded.products), {&option::kKvPrecision, loaded.cache}}) {
    const Value* given = settings.Find(key->name);
    if (given != nullptr && *given != Value(value)) {
      Refuse("this model was loaded with {0}={1}; for {0}={2}, give that to a new LanguageModel",
             key->name, value, ShowValue(*given));
    }
    settings.Set(*key, value);
  }
  return settings;
}

}  // namespace

ResidentModel::ResidentModel(const std::string& name, const std::string& tokenizer,
                             const Resources& asked, Precisions precisions)
    : resources(ResolveResources(asked)),
      precisions(std::move(precisions)),
      source(OpenModel(name, tokenizer, resources, this->precisions)),
      tokenizer_name(TokenizerName(name, tokenizer)),
      model(*source, resources) {}

Generator::Generator(std::shared_ptr<const ResidentModel> loaded, Registry registry)
    : loaded_(std::move(loaded)),
      registry_(std::move(registry)),
      constraints_(registry_.constraints(), loaded_->source->tokenizer().pieces(),
                   loaded_->model.info().vocabulary) {}

SetConstraint Generator::StartConstraints(std::string_view prompt, const Settings& cell) const {
  const Strings names = ConstraintFields(registry_.constraints(), cell);
  SetConstraint started =
      constraints_.Start(cell, Prompt{"1", std::string(prompt)}.FieldValues(names));
  if (!started.start) return started;
  for (const std::string& warning : started.start->Check(cell)) Warn(warning);
  return started;
}

Prompt Generator::Build(std::string_view text, const Settings& settings, const Keys& keys) const {
  return BuildPrompt(std::string(text), CheckedFormat(settings, keys),
                     ChatSourceOf(*loaded_->source, loaded_->tokenizer_name),
                     loaded_->resources.memory_bytes);
}

Prompt Generator::BuildFromFormat(std::string_view text, const Settings& format) const {
  if (format.values().empty()) return {"1", std::string(text)};
  const Keys keys(registry_);
  for (const auto& [name, value] : format.values()) {
    if (keys.Find(name).shapes_prompt) continue;
    Refuse("{} does not shape a prompt; a format takes only {}", name,
           fmt::join(WithPromptKeys({}, keys), ", "));
  }
  return Build(text, format, keys);
}

std::vector<Token> Generator::Tokenize(std::string_view text, const Settings& format) const {
  return EncodePrompt(loaded_->source->tokenizer(), BuildFromFormat(text, format));
}

std::string Generator::Detokenize(std::span<const Token> tokens) const {
  return loaded_->source->tokenizer().Decode(tokens, TextKind::kContinuation);
}

GeneratedSet Generator::Generate(std::string_view prompt, const Settings& settings,
                                 const StopPredicate& stop) const {
  const auto& [resources, precisions, source, tokenizer_name, model] = *loaded_;
  const Keys keys(registry_);
  Settings cell = NormalizeCell(WithPrecisions(settings, precisions), keys);
  const bool has_chat_limit = cell.Get(option::kChat) && !settings.Has(option::kMaxNewTokens.name);
  if (has_chat_limit) cell.Set(option::kMaxNewTokens, kChatLimit);
  const Strategy& strategy = registry_.FindStrategy(cell.Get(option::kStrategy));
  for (const auto& [name, value] : settings.values()) {
    if (NeedsAnswers(strategy, cell) && AnswerKeysIn(cell).Has(name)) continue;
    if (HasThinkingBudget(cell) && name == option::kThinkingEnd.name) continue;
    const bool names_other =
        (name == option::kMix.name || name == option::kCompareWith.name) && cell.Has(name);
    if (keys.Find(name).scope != Key::kCell || names_other || name == option::kModel.name ||
        name == option::kTokenizer.name || name == option::kPrompts.name ||
        name == option::kRepeats.name) {
      Refuse("{} is a key of experiments; Generate makes one set with the model at hand", name);
    }
  }
  if (strategy.follows_text()) {
    Refuse("the strategy {} needs {}; use Score", strategy.name,
           strategy.needs_choices ? "a record's choices" : "a reference");
  }
  const Prompt built = Build(prompt, cell, keys);
  GenerationConfig config =
      ConfigureCell(cell, {&built, 1}, model.info(), registry_, EncoderOf(*source));
  config.UseOthers({});
  config.stop_predicate = stop;
  if (has_chat_limit) config.context = model.info().context;
  if (stop && IsConstrained(registry_.constraints(), cell)) {
    Refuse("a mask cannot know where a StopPredicate ends a text; with a constraint, use `stop`");
  }

  const std::vector<Token> tokens =
      FitPrompt(*source, built, config.least_room(), cell.Get(option::kTruncate) == "left");
  SetResult result;
  const SetRequest request{.config = &config,
                           .prompt_length = tokens.size(),
                           .noise = SetNoise(cell.Get(option::kSeed), tokens, 0, 0),
                           .done = [&](SetResult set) { result = std::move(set); },
                           .constraint = StartConstraints(prompt, cell),
                           .prompt = built.Info()};
  MemoryNeeds needs;
  needs.Include(config, tokens.size());
  model.RunOne(Job{tokens, {request}}, model.BudgetFor(needs));
  if (const std::string trouble = DescribeTargetTrouble(result); !trouble.empty()) Warn(trouble);
  if (RecordsPromptLogprobs(cell)) {
    const std::vector<ScoreRequest> whole{{{tokens[0]}, {tokens.begin() + 1, tokens.end()}}};
    const Sample scored = ScoreAll(model, whole)[0];
    for (Sample& sample : result.samples) {
      sample.token_records[kPromptLogprobs] = scored.token_model_logprobs;
    }
  }
  return {cell, std::move(result)};
}

std::vector<Sample> Generator::Score(std::string_view prompt, const Strings& continuations,
                                     const Settings& format) const {
  const ModelSource& source = *loaded_->source;
  const Prompt built = BuildFromFormat(prompt, format);
  std::vector<ScoreRequest> requests;
  for (const std::string& continuation : continuations) {
    std::vector<Token> tokens = EncodeFor(source, continuation, TextKind::kContinuation);
    requests.push_back({FitPrompt(source, built, tokens.size(), false), tokens});
  }
  return ScoreAll(loaded_->model, requests);
}

}  // namespace decodelab
