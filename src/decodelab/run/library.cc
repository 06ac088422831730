// The public functions of decodelab.h that load a model or run an experiment.
#include <fmt/ranges.h>

#include "decodelab/decodelab.h"
#include "decodelab/engine/engine.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/prompts/fitting.h"
#include "decodelab/prompts/prompt_builder.h"
#include "decodelab/run/fingerprint.h"
#include "decodelab/run/run.h"
#include "decodelab/scoring/scoring.h"
#include "decodelab/system/log.h"
#include "decodelab/tables/target_messages.h"

namespace decodelab {

struct LanguageModel::State {
  Registry registry;
  Resources resources;
  std::unique_ptr<ModelSource> source;
  std::string tokenizer_name;
  std::shared_ptr<const Model> model = source->Load();
  ModelConstraints constraints{registry.constraints(), source->tokenizer().pieces(),
                               model->info().vocabulary};

  [[nodiscard]] SetConstraint StartConstraints(std::string_view prompt,
                                               const Settings& cell) const {
    const Strings names = ConstraintFields(registry.constraints(), cell);
    SetConstraint started =
        constraints.Start(cell, Prompt{"1", std::string(prompt)}.FieldValues(names));
    if (!started.start) return started;
    for (const std::string& warning : started.start->Check(cell)) Warn(warning);
    return started;
  }

  [[nodiscard]] Prompt Build(std::string_view text, const Settings& settings,
                             const Keys& keys) const {
    return BuildPrompt(std::string(text), CheckedFormat(settings, keys),
                       ChatSourceOf(*source, tokenizer_name), resources.memory_bytes);
  }

  // For the methods that take no other settings than those that shape a prompt.
  [[nodiscard]] Prompt BuildFromFormat(std::string_view text, const Settings& format) const {
    if (format.values().empty()) return {"1", std::string(text)};
    const Keys keys(registry);
    for (const auto& [name, value] : format.values()) {
      if (keys.Find(name).shapes_prompt) continue;
      Refuse("{} does not shape a prompt; a format takes only {}", name,
             fmt::join(WithPromptKeys({}, keys), ", "));
    }
    return Build(text, format, keys);
  }
};

LanguageModel::LanguageModel(const std::string& name, const Resources& resources, Registry registry,
                             const std::string& tokenizer) {
  const Resources resolved = ResolveResources(resources);
  state_ = std::make_shared<const State>(std::move(registry), resolved,
                                         OpenModel(name, tokenizer, resolved),
                                         TokenizerName(name, tokenizer));
}

std::vector<Token> LanguageModel::Tokenize(std::string_view text) const {
  return TokenizeWithFormat(text, {});
}

std::vector<Token> LanguageModel::TokenizeWithFormat(std::string_view text,
                                                     const Settings& format) const {
  return EncodePrompt(state_->source->tokenizer(), state_->BuildFromFormat(text, format));
}

std::string LanguageModel::Detokenize(std::span<const Token> tokens) const {
  return state_->source->tokenizer().Decode(tokens, TextKind::kContinuation);
}

std::vector<Sample> LanguageModel::Generate(std::string_view prompt, const Settings& settings,
                                            const StopPredicate& stop) const {
  const auto& [registry, resources, source, tokenizer_name, model, constraints] = *state_;
  const Keys keys(registry);
  const Settings cell = NormalizeCell(settings, keys);
  const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
  for (const auto& [name, value] : settings.values()) {
    if (NeedsAnswers(strategy, cell) && AnswerKeysIn(cell).Has(name)) continue;
    if (keys.Find(name).scope != Key::kCell || name == option::kModel.name ||
        name == option::kTokenizer.name || name == option::kPrompts.name ||
        name == option::kRepeats.name) {
      Refuse("{} is a key of experiments; Generate makes one set with the model at hand", name);
    }
  }
  if (strategy.needs_reference) {
    Refuse("the strategy {} needs a reference; use Score", strategy.name);
  }
  GenerationConfig config(strategy, registry.transforms(), cell, model->info());
  config.stop_predicate = stop;
  if (stop && IsConstrained(registry.constraints(), cell)) {
    Refuse("a mask cannot know where a StopPredicate ends a text; with a constraint, use `stop`");
  }

  const std::vector<Token> tokens =
      FitPrompt(*source, state_->Build(prompt, cell, keys), config.max_new_tokens,
                cell.Get(option::kTruncate) == "left");
  SetResult result;
  const SetRequest request{.config = &config,
                           .prompt_length = tokens.size(),
                           .noise = SetNoise(cell.Get(option::kSeed), tokens, 0, 0),
                           .done = [&](SetResult set) { result = std::move(set); },
                           .constraint = state_->StartConstraints(prompt, cell)};
  std::optional job = Job{tokens, {request}};
  MemoryNeeds needs;
  needs.Include(config, tokens.size());
  const Budget budget = DivideMemory(model->info(), resources, needs);
  const Engine engine{*model, source->tokenizer().pieces(), budget, resources.threads,
                      resources.kv_cache};
  engine.Run([&] { return std::exchange(job, std::nullopt); });
  if (const std::string trouble = DescribeTargetTrouble(result); !trouble.empty()) Warn(trouble);
  std::vector<Sample> samples = std::move(result.samples);
  if (RecordsPromptLogprobs(cell)) {
    const std::vector<ScoreRequest> whole{{{tokens[0]}, {tokens.begin() + 1, tokens.end()}}};
    const Sample scored = ScoreAll(*source, *model, resources, whole)[0];
    for (Sample& sample : samples) {
      sample.token_records[kPromptLogprobs] = scored.token_model_logprobs;
    }
  }
  return samples;
}

std::vector<Sample> LanguageModel::Score(std::string_view prompt,
                                         const Strings& continuations) const {
  return ScoreWithFormat(prompt, continuations, {});
}

std::vector<Sample> LanguageModel::ScoreWithFormat(std::string_view prompt,
                                                   const Strings& continuations,
                                                   const Settings& format) const {
  const ModelSource& source = *state_->source;
  const Prompt built = state_->BuildFromFormat(prompt, format);
  std::vector<ScoreRequest> requests;
  for (const std::string& continuation : continuations) {
    std::vector<Token> tokens = EncodeFor(source, continuation, TextKind::kContinuation);
    requests.push_back({FitPrompt(source, built, tokens.size(), false), tokens});
  }
  return ScoreAll(source, *state_->model, state_->resources, requests);
}

fs::path RunExperiment(const fs::path& file, const RunOptions& options, const Registry& registry) {
  const Keys keys(registry);
  const RunRequest request{file, options.overrides, options.out,
                           {},   options.resources, options.report};
  const Prepared prepared(request, keys);
  Run(prepared, request, keys);
  return prepared.folder.path();
}

}  // namespace decodelab
