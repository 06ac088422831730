#include "decodelab/run/plan.h"

#include <algorithm>
#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/turn_end.h"
#include "decodelab/results/stats/estimators.h"
#include "decodelab/run/fingerprint.h"

namespace decodelab {
namespace {

void CheckReferences(const Input& input, const ModelSource& model, const Strategy& strategy) {
  for (const InputPrompt& each : input.prompts) {
    if (each.prompt.references.empty()) {
      Refuse("prompt '{}' has no `reference`, which the strategy {} needs", each.prompt.id,
             strategy.name);
    }
    At("the reference of prompt " + each.prompt.id,
       [&] { return EncodeFor(model, each.prompt.references[0], TextKind::kContinuation); });
  }
}

// A scorer may have the name of a setting, unless a sample would then have two fields of that name.
void CheckScorersAreNoColumns(const Design& design, const Registry& registry) {
  for (const SampleScorer& scorer : registry.scorers()) {
    if (std::ranges::count(design.columns, scorer.name) == 0) continue;
    Refuse("{} is both a setting of this run and a scorer; rename the scorer", scorer.name);
  }
}

Strings UsersCodeIn(const Settings& cell, const Registry& registry) {
  const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
  Strings names;
  if (!registry.IsBuiltin(strategy)) names.push_back(strategy.name);
  for (const Transform& transform : registry.transforms()) {
    const std::string& name = transform.setting.name;
    if (cell.Has(name) && !registry.IsBuiltin(transform)) names.push_back(name);
  }
  return names;
}

bool UsersCodeReadsPrompt(const Settings& cell, const Registry& registry) {
  const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
  const auto reads_it = [&](const Transform& transform) {
    return transform.reads_prompt && cell.Has(transform.setting.name) &&
           !registry.IsBuiltin(transform);
  };
  return (strategy.reads_prompt && !registry.IsBuiltin(strategy)) ||
         std::ranges::any_of(registry.transforms(), reads_it);
}

void WarnIfBudgetLeavesNoRoom(const GenerationConfig& config) {
  if (!config.thinking_budget) return;
  const ThinkingBudget& budget = *config.thinking_budget;
  if (budget.tokens + budget.force.size() < config.max_new_tokens) return;
  Warn(fmt::format(
      "a thinking_budget of {} and the {} of `force` leave no room for an answer within "
      "max_new_tokens, which is {}; raise that",
      budget.tokens, Count(budget.force.size(), "token"), config.max_new_tokens));
}

// A model that thinks in tags has a token for the closing one.
void WarnIfModelHasNoThoughts(const Settings& cell, const ModelSource& model) {
  const std::string end = cell.Get(option::kThinkingEnd);
  const bool writes_default =
      cell.Get(option::kForce).empty() && end == option::kThinkingEnd.fallback;
  if (!HasThinkingBudget(cell) || !writes_default || EncoderOf(model)(end).size() == 1) return;
  Warn(fmt::format(
      "thinking_budget will write {}, which is no token of this model. If it does not think in "
      "such tags it will reason on, so start its answer, as in force: \"\\nThe answer is\" with "
      "answer_budget: 8",
      end));
}

// An other with a positive weight makes its own end tokens likely, as a chat model does for its
// base model in proxy tuning. The sequence must then end there.
void StopWhereOthersDo(const std::map<std::string, PromptsForModel>& others, Settings& cell,
                       ModelInfo& model) {
  for (const auto& [name, weight] : WeightsOfMix(cell)) {
    if (weight < 0) continue;
    const PromptsForModel& other = others.at(name);
    for (const Token token : other.model->info().end_tokens) {
      if (std::ranges::count(model.end_tokens, token) == 0) model.end_tokens.push_back(token);
    }
    for (const Prompt& prompt : *other.prompts) StopAtTurnEnd(prompt.turn_end, cell, model);
  }
  std::erase_if(model.end_tokens,
                [&](Token token) { return std::cmp_greater_equal(token, model.vocabulary); });
}

}  // namespace

GenerationConfig ConfigureCell(Settings& cell, std::span<const Prompt> prompts, ModelInfo model,
                               const Registry& registry, const Encoder& encode) {
  for (const Prompt& prompt : prompts) StopAtTurnEnd(prompt.turn_end, cell, model);
  GenerationConfig config(registry.FindStrategy(cell.Get(option::kStrategy)), registry.transforms(),
                          cell, model, IsConstrained(registry.constraints(), cell));
  config.is_chat = std::ranges::count(prompts, Prompt::kChat, &Prompt::form) > 0;
  config.ends_in_time = EndsInTime(registry.constraints(), config.strategy, cell);
  config.thinking_budget = ReadThinkingBudget(cell, encode, config.end_tokens);
  return config;
}

Encoder EncoderOf(const ModelSource& model) {
  return
      [&model](std::string_view text) { return EncodeFor(model, text, TextKind::kContinuation); };
}

Plan::Plan(Experiment read, const Registry& registry, const Resources& asked, ModelUse use)
    : experiment(std::move(read)),
      resources(ResolveResources(asked)),
      pool(resources, use),
      registry_(registry) {
  set_index.design = experiment.design;
  CheckScorersAreNoColumns(experiment.design, registry);
  const Keys keys(registry);
  const CellPrompts built(experiment, registry, pool, resources.memory_bytes);
  std::set<size_t> with_references;
  std::set<std::pair<const std::vector<Prompt>*, size_t>> checked;  // (prompts, model)
  PromptWarnings warnings;
  for (size_t c = 0; c < experiment.cells.size(); ++c) {
    Settings& cell = experiment.cells[c];
    const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
    const size_t model = ModelFor(*built.own(c).model);
    const std::vector<Prompt>& prompts = *built.own(c).prompts;
    ModelInfo info = models[model]->info();
    StopWhereOthersDo(built.others(c), cell, info);
    GenerationConfig& config = configs.emplace_back(
        ConfigureCell(cell, prompts, info, registry, EncoderOf(*models[model])));
    WarnIfBudgetLeavesNoRoom(config);
    WarnIfModelHasNoThoughts(cell, *models[model]);
    if (experiment.design.cells[c].has_chat_limit) config.context = models[model]->info().context;

    const Cell& described = experiment.design.cells[c];
    const size_t input = strategy.needs_choices
                             ? InputForChoices(config, described, model, prompts, keys)
                             : InputFor(config, described, model, prompts, keys);
    if (!strategy.needs_choices && checked.emplace(&prompts, model).second) {
      for (const Prompt& prompt : prompts) warnings.Check(prompt, *models[model]);
    }
    for (const auto& [name, other] : built.others(c)) {
      if (!checked.emplace(other.prompts, model).second) continue;
      for (const Prompt& prompt : *other.prompts) warnings.Check(prompt, *other.model);
    }
    if (cells_of_[input].empty()) {
      const size_t new_tokens = config.least_room();
      for (const InputPrompt& each : set_index.inputs[input].prompts) {
        warnings.CheckFit(each.prompt, *models[model], each.tokens.size(), new_tokens);
      }
    }
    cells_of_[input].push_back(c);
    if (RecordsPromptLogprobs(cell)) set_index.inputs[input].scored = true;
    if (strategy.needs_reference && with_references.insert(input).second) {
      CheckReferences(set_index.inputs[input], *models[model], strategy);
    }
    Cell& planned = set_index.design.cells[c];
    planned.input = input;
    planned.repeats = cell.Get(option::kRepeats);
    if (HasTarget(strategy, cell, IsConstrained(registry.constraints(), cell))) {
      planned.target = {strategy.aim, strategy.own_distribution,
                        ConstraintFields(registry.constraints(), cell)};
    }
    planned.estimators = EstimatorsFor(strategy, cell, planned.target.has_value());
    planned.vocabulary = static_cast<int64_t>(config.vocabulary);
    if (described.has_chat_limit) planned.context = config.context;
    planned.is_chat = config.is_chat;
    planned.stops = config.stop_strings;
    planned.uses_reference = strategy.needs_reference;
    planned.uses_choices = strategy.needs_choices;
    planned.reads_prompt = UsersCodeReadsPrompt(cell, registry);
    planned.stops_early = strategy.stops_early && strategy.stops_early(cell);
    planned.guarantee = strategy.GuaranteeFor(cell);
    planned.subsets = strategy.subsets;
    planned.users_code = UsersCodeIn(cell, registry);
    if (NeedsAnswers(strategy, cell)) planned.answer_keys = AnswerKeysIn(cell);
    PlanOthers(c, built.others(c), warnings);
  }
  PlanTargets();
  warnings.Report();
  WarnOfChatModels();
  WarnOfIdleOthers();
  PlanMemory();
}

void Plan::WarnOfChatModels() const {
  if (experiment.mentions_chat) return;
  std::set<size_t> models_with_texts;
  for (const Input& input : set_index.inputs) {
    for (const InputPrompt& each : input.prompts) {
      if (each.prompt.form == Prompt::kChat) return;
      if (!each.prompt.tokens) models_with_texts.insert(input.model);
    }
  }
  for (const size_t model : models_with_texts) {
    WarnIfChatIsUnused(pool.ChatSourceFor(*models[model]));
  }
}

size_t Plan::ModelFor(const ModelSource& source) {
  const size_t index = std::ranges::find(models, &source) - models.begin();
  if (index == models.size()) {
    models.push_back(&source);
    contexts_.push_back({&source});
    constraints.emplace_back(registry_.constraints(), source.tokenizer().pieces(),
                             source.info().vocabulary);
    set_index.models.push_back(pool.EntryOf(source));
  }
  return index;
}

Settings Plan::ColumnsOfInput(const Cell& cell, std::vector<std::string_view> names,
                              const Keys& keys) {
  const Strings of_model = ModelColumns();
  names.insert(names.end(), of_model.begin(), of_model.end());
  names.push_back(option::kPrompts.name);
  Settings values;
  for (const auto& [name, value] : cell.columns.values()) {
    if (std::ranges::count(names, name) > 0 || keys.Find(name).shapes_prompt) {
      values.Set(name, value);
    }
  }
  return values;
}

// Cells share an input of whole prompts wherever those fit. Otherwise a cell's prompts are
// truncated for its own max_new_tokens, so that other cells cannot change its samples.
size_t Plan::InputFor(const GenerationConfig& config, const Cell& cell, size_t model,
                      const std::vector<Prompt>& prompts, const Keys& keys) {
  using namespace option;  // NOLINT(google-build-using-namespace)
  const size_t new_tokens = config.least_room();
  const size_t context = models[model]->info().context;
  const Settings whole = ColumnsOfInput(cell, {}, keys);
  const Settings truncated = ColumnsOfInput(cell, {kTruncate.name, kMaxNewTokens.name}, keys);
  for (const Settings* name : {&whole, &truncated}) {
    const auto found = input_names_.find({name->values(), name == &whole ? 0 : new_tokens});
    if (found != input_names_.end() && longest_prompt_[found->second] + new_tokens <= context) {
      return found->second;
    }
  }

  const bool truncate = config.settings.Get(kTruncate) == "left";
  Input input{model, whole, false, {}};
  input.prompts.reserve(prompts.size());
  size_t longest = 0;
  for (const Prompt& prompt : prompts) {
    input.prompts.push_back({prompt, FitPrompt(*models[model], prompt, new_tokens, truncate)});
    longest = std::max(longest, input.prompts.back().tokens.size());
  }
  const bool is_truncated = truncate && longest + new_tokens == context;
  if (is_truncated) input.settings = truncated;
  input_names_[{input.settings.values(), is_truncated ? new_tokens : 0}] = set_index.inputs.size();
  return AddInput(std::move(input));
}

size_t Plan::AddInput(Input input) {
  const Tokenizer& tokenizer = models[input.model]->tokenizer();
  std::map<Hash128, size_t> occurrences;
  size_t longest = 0;
  for (InputPrompt& each : input.prompts) {
    each.occurrence = occurrences[Hasher().Field(each.tokens).Short()]++;
    longest = std::max(longest, each.tokens.size());
    if (each.prompt.tokens && each.prompt.text.empty()) {
      const auto decode = [&] { return tokenizer.Decode(each.tokens, TextKind::kChat); };
      each.prompt.text = RepairUtf8(At("prompt " + each.prompt.id, decode));
    }
  }
  set_index.inputs.push_back(std::move(input));
  longest_prompt_.push_back(longest);
  cells_of_.emplace_back();
  return set_index.inputs.size() - 1;
}

void Plan::Fingerprint() {
  set_index.name = experiment.name;
  set_index.experiment = HashExperiment(experiment.saved_yaml);
  set_index.prompts_hash = set_index.HashPrompts();
  for (size_t m = 0; m < models.size(); ++m) pool.Hash(*models[m], set_index.models[m]);
  for (size_t i = 0; i < other_sources_.size(); ++i) {
    pool.Hash(*other_sources_[i], set_index.others[i]);
  }
  const Keys keys(registry_);
  for (size_t c = 0; c < experiment.cells.size(); ++c) {
    Cell& cell = set_index.design.cells[c];
    const size_t model = set_index.inputs[cell.input].model;
    const std::vector<Token>& end_tokens = configs[c].end_tokens;
    cell.fingerprint =
        CellFingerprint(experiment.cells[c], set_index.models[model], end_tokens.size(), keys,
                        constraints[model].HasTokensWithoutBytes());
    // The model's hash covers its own end tokens, but not one that a chat template adds.
    if (end_tokens.size() > models[model]->info().end_tokens.size()) {
      cell.fingerprint = Hasher().Field(cell.fingerprint).Field(end_tokens).Hex();
    }
    if (!cell.contexts.empty()) {
      cell.fingerprint = Hasher().Field(cell.fingerprint).Field(FingerprintOfOthers(c)).Hex();
    }
  }
}

void Plan::ForEachSet(size_t input, size_t prompt, size_t first_repeat, size_t last_repeat,
                      const std::function<void(const SetId&)>& visit) const {
  if (first_repeat == 0 && set_index.inputs[input].scored) visit({input, prompt});
  for (size_t repeat = first_repeat; repeat < last_repeat; ++repeat) {
    for (const size_t cell : cells_of_[input]) {
      if (repeat < set_index.design.cells[cell].repeats) visit({input, prompt, cell, repeat});
    }
  }
}

size_t Plan::MostRepeats(size_t input) const {
  size_t most = 0;
  for (const size_t cell : cells_of_[input]) {
    most = std::max(most, set_index.design.cells[cell].repeats);
  }
  return most;
}

size_t Plan::PromptCount() const {
  size_t count = 0;
  for (const auto& [label, prompts] : experiment.prompt_sets) count += prompts.size();
  return count;
}

}  // namespace decodelab
