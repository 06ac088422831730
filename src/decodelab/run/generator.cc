#include "decodelab/run/generator.h"

#include <fmt/ranges.h>

#include <mutex>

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

// Whether max_new_tokens is a chat's default.
bool HasChatLimit(const Settings& cell, const Settings& given) {
  return cell.Get(option::kChat) && !given.Has(option::kMaxNewTokens.name);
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

Settings Generator::CellOf(const Settings& settings, const Keys& keys) const {
  Settings cell = NormalizeCell(WithPrecisions(settings, loaded_->precisions), keys);
  if (HasChatLimit(cell, settings)) cell.Set(option::kMaxNewTokens, kChatLimit);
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
  return cell;
}

GenerationConfig Generator::Configure(Settings& cell, std::span<const Prompt> prompts) const {
  GenerationConfig config =
      ConfigureCell(cell, prompts, loaded_->model.info(), registry_, EncoderOf(*loaded_->source));
  config.UseOthers({});
  return config;
}

GeneratedSet Generator::Generate(std::string_view prompt, const Settings& settings,
                                 const StopPredicate& stop) const {
  const LoadedModel& model = loaded_->model;
  const Keys keys(registry_);
  Settings cell = CellOf(settings, keys);
  const Prompt built = Build(prompt, cell, keys);
  GenerationConfig config = Configure(cell, {&built, 1});
  config.stop_predicate = stop;
  if (HasChatLimit(cell, settings)) config.context = model.info().context;
  if (stop && IsConstrained(registry_.constraints(), cell)) {
    Refuse("a mask cannot know where a StopPredicate ends a text; with a constraint, use `stop`");
  }

  const std::vector<Token> tokens = FitPrompt(*loaded_->source, built, config.least_room(),
                                              cell.Get(option::kTruncate) == "left");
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

void Generator::GenerateAll(std::span<const Prompt> prompts, const Settings& settings,
                            const std::function<void(size_t, SetResult)>& on_set) const {
  const Keys keys(registry_);
  for (const auto& [name, value] : settings.values()) {
    if (keys.Find(name).shapes_prompt) Refuse("the prompts are finished, so {} cannot apply", name);
  }
  Settings cell = CellOf(settings, keys);
  const GenerationConfig config = Configure(cell, prompts);

  SetsByPrompt by_prompt;
  MemoryNeeds needs{.held_name = "the prompts", .held_remedy = "give fewer of them at a time"};
  double effort = 0;
  std::once_flag first_trouble;
  std::string trouble;
  for (size_t i = 0; i < prompts.size(); ++i) {
    const std::vector<Token> tokens = FitPrompt(*loaded_->source, prompts[i], config.least_room(),
                                                cell.Get(option::kTruncate) == "left");
    std::vector<SetRequest>& sets = by_prompt[tokens];
    const auto done = [&, i](SetResult set) {
      if (const std::string found = DescribeTargetTrouble(set); !found.empty()) {
        std::call_once(first_trouble, [&] { trouble = found; });
      }
      on_set(i, std::move(set));
    };
    sets.push_back({.config = &config,
                    .prompt_length = tokens.size(),
                    .noise = SetNoise(cell.Get(option::kSeed), tokens, sets.size(), 0),
                    .done = done,
                    .constraint = StartConstraints(prompts[i].text, cell),
                    .prompt = prompts[i].Info()});
    effort += MostEffort(config, tokens.size());
    needs.Include(config, tokens.size());
    needs.held_bytes += static_cast<int64_t>(sizeof(SetRequest) + tokens.size() * sizeof(Token));
  }
  loaded_->model.RunAll(std::move(by_prompt), needs, "decoding", effort);
  if (!trouble.empty()) Warn(trouble);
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
