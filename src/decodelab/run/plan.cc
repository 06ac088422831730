#include "decodelab/run/plan.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/run/fingerprint.h"
#include "decodelab/run/inputs.h"
#include "decodelab/run/memory.h"
#include "decodelab/run/prompt_warnings.h"
#include "decodelab/stats/estimators.h"
#include "decodelab/store/pieces_file.h"

namespace decodelab {
namespace {

void CheckReferences(const Input& input, const ModelSource& model, const Strategy& strategy) {
  for (const InputPrompt& each : input.prompts) {
    if (each.prompt.references.empty()) {
      Refuse("prompt '{}' has no `reference`, which the strategy {} needs", each.prompt.id,
             strategy.name);
    }
    At("the reference of prompt " + each.prompt.id,
       [&] { return EncodeFor(model, each.prompt.references[0]); });
  }
}

// Those of `names` that are columns of the cell.
Settings ColumnValues(const Cell& cell, std::initializer_list<std::string_view> names) {
  Settings values;
  for (const std::string_view name : names) {
    if (const Value* value = cell.columns.Find(name)) values.Set(name, *value);
  }
  return values;
}

std::vector<InputPrompt> TokenizePrompts(const std::vector<Prompt>& prompts,
                                         const ModelSource& model, size_t new_tokens,
                                         bool truncate) {
  std::vector<InputPrompt> tokenized;
  tokenized.reserve(prompts.size());
  std::map<Hash128, size_t> occurrences;
  for (const Prompt& prompt : prompts) {
    InputPrompt each{prompt, FitPrompt(model, prompt, new_tokens, truncate)};
    each.occurrence = occurrences[Hasher().Field(each.tokens).Short()]++;
    if (prompt.tokens && prompt.text.empty()) {
      const auto decode = [&] { return model.tokenizer().Decode(each.tokens); };
      each.prompt.text = RepairUtf8(At("prompt " + prompt.id, decode));
    }
    tokenized.push_back(std::move(each));
  }
  return tokenized;
}

}  // namespace

Plan::Plan(Experiment read, const Registry& registry, const Resources& asked)
    : experiment(std::move(read)), resources(ResolveResources(asked)), registry_(registry) {
  set_index.design = experiment.design;
  std::set<size_t> with_references;
  for (size_t c = 0; c < experiment.cells.size(); ++c) {
    const Settings& cell = experiment.cells[c];
    const Strategy& strategy = registry.FindStrategy(cell.Get(option::kStrategy));
    const size_t model = ModelFor(cell);
    const ModelInfo& info = models[model]->info();
    configs.emplace_back(strategy, registry.transforms(), cell, info);

    const size_t input = InputFor(cell, experiment.design.cells[c], model);
    cells_of_[input].push_back(c);
    if (RecordsPromptLogprobs(cell)) set_index.inputs[input].scored = true;
    if (strategy.needs_reference && with_references.insert(input).second) {
      CheckReferences(set_index.inputs[input], *models[model], strategy);
    }
    Cell& planned = set_index.design.cells[c];
    planned.input = input;
    planned.repeats = cell.Get(option::kRepeats);
    planned.estimators = EstimatorsFor(strategy, cell);
    planned.vocabulary = static_cast<int64_t>(info.vocabulary);
    planned.uses_reference = strategy.needs_reference;
    planned.stops_early = strategy.stops_early && strategy.stops_early(cell);
  }
  WarnOfOddPrompts();
  budgets = PlanMemory(*this);
}

void Plan::WarnOfOddPrompts() const {
  PromptWarnings warnings;
  std::set<std::pair<std::string, size_t>> checked;  // (list of prompts, model)
  for (size_t i = 0; i < set_index.inputs.size(); ++i) {
    const std::string list = experiment.cells[cells_of_[i][0]].Get(option::kPrompts);
    const size_t model = set_index.inputs[i].model;
    if (!checked.emplace(list, model).second) continue;
    for (const Prompt& prompt : experiment.prompt_sets.at(list)) {
      warnings.Check(prompt, *models[model]);
    }
  }
  warnings.Report();
}

size_t Plan::ModelFor(const Settings& cell) {
  const std::pair name(cell.Get(option::kModel), cell.Get(option::kTokenizer));
  const size_t index = std::ranges::find(model_names_, name) - model_names_.begin();
  if (index == models.size()) {
    models.push_back(OpenModel(name.first, name.second, resources));
    model_names_.push_back(name);
    set_index.models.push_back(
        {name.first, models[index]->revision(), "", models[index]->tokenizer().hash()});
  }
  return index;
}

// Cells share an input of whole prompts wherever those fit. Otherwise a cell's prompts are
// truncated for its own max_new_tokens, so that other cells cannot change its samples.
size_t Plan::InputFor(const Settings& settings, const Cell& cell, size_t model) {
  using namespace option;  // NOLINT(google-build-using-namespace)
  const size_t new_tokens = settings.Get(kMaxNewTokens);
  const size_t context = models[model]->info().context;
  const Settings whole = ColumnValues(cell, {kModel.name, kTokenizer.name, kPrompts.name});
  const Settings truncated = ColumnValues(
      cell, {kModel.name, kTokenizer.name, kPrompts.name, kTruncate.name, kMaxNewTokens.name});
  for (const Settings* name : {&whole, &truncated}) {
    const auto found = input_names_.find(name->values());
    if (found != input_names_.end() && longest_prompt_[found->second] + new_tokens <= context) {
      return found->second;
    }
  }

  const bool truncate = settings.Get(kTruncate) == "left";
  const std::vector<Prompt>& prompts = experiment.prompt_sets.at(settings.Get(kPrompts));
  Input input{model, whole, false, TokenizePrompts(prompts, *models[model], new_tokens, truncate)};
  size_t longest = 0;
  for (const InputPrompt& each : input.prompts) longest = std::max(longest, each.tokens.size());
  if (truncate && longest + new_tokens == context) input.settings = truncated;

  const size_t number = set_index.inputs.size();
  input_names_[input.settings.values()] = number;
  set_index.inputs.push_back(std::move(input));
  longest_prompt_.push_back(longest);
  cells_of_.emplace_back();
  return number;
}

void Plan::Fingerprint() {
  set_index.name = experiment.name;
  set_index.experiment = HashExperiment(experiment.saved_yaml);
  set_index.prompts_hash = set_index.HashPrompts();
  for (size_t m = 0; m < models.size(); ++m) {
    ModelEntry& entry = set_index.models[m];
    entry.weights_hash = models[m]->HashWeights();
    entry.pieces_hash = Hasher().Bytes(PiecesText(models[m]->tokenizer().pieces())).Hex();
  }
  const Keys keys(registry_);
  for (size_t c = 0; c < experiment.cells.size(); ++c) {
    Cell& cell = set_index.design.cells[c];
    const ModelEntry& model = set_index.models[set_index.inputs[cell.input].model];
    cell.fingerprint = CellFingerprint(experiment.cells[c], model, keys);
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
