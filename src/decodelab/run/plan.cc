#include "decodelab/run/plan.h"

#include <algorithm>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/run/inputs.h"
#include "decodelab/run/memory.h"
#include "decodelab/stats/estimators.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

void WarnOfTrailingSpaces(const Experiment& experiment) {
  Strings ids;
  for (const auto& [label, prompts] : experiment.prompt_sets) {
    for (const Prompt& prompt : prompts) {
      if (!prompt.tokens && prompt.text.ends_with(' ')) ids.push_back(prompt.id);
    }
  }
  if (ids.empty()) return;
  Warn(
      fmt::format("prompt '{}'{} ends in a space. It is kept, but GPT-2 joins a space to the word "
                  "after it, so this changes the tokens",
                  ids[0], ids.size() > 1 ? fmt::format(" (and {} more)", ids.size() - 1) : ""));
}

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

}  // namespace

Plan::Plan(Experiment read, const Registry& registry, const Resources& asked)
    : experiment(std::move(read)), resources(ResolveResources(asked)), registry_(registry) {
  WarnOfTrailingSpaces(experiment);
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
    set_index.inputs[input].scored |=
        std::ranges::count(cell.Get(option::kRecord), "prompt_logprobs") > 0;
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
  budgets = PlanMemory(*this);
}

size_t Plan::ModelFor(const Settings& cell) {
  const std::pair name(cell.Get(option::kModel), cell.Get(option::kTokenizer));
  const size_t index = std::ranges::find(model_names_, name) - model_names_.begin();
  if (index == models.size()) {
    models.push_back(OpenModel(name.first, name.second, resources));
    model_names_.push_back(name);
    set_index.models.push_back({name.first, models[index]->revision(), "",
                                models[index]->tokenizer().hash(),
                                models[index]->tokenizer().pieces()});
  }
  return index;
}

// Truncation depends on the cell's own length, so that other cells cannot change its samples.
size_t Plan::InputFor(const Settings& cell, const Cell& view, size_t model) {
  const bool truncate = cell.Get(option::kTruncate) == "left";
  const size_t new_tokens = cell.Get(option::kMaxNewTokens);
  const ModelSource& source = *models[model];
  const std::vector<Prompt>& prompts = experiment.prompt_sets.at(cell.Get(option::kPrompts));
  Settings mark;
  const auto mark_with = [&](const char* name) {
    if (const Value* value = view.columns.Find(name)) mark.Set(name, *value);
  };
  std::ranges::for_each(std::array{"model", "tokenizer", "prompts"}, mark_with);

  // Cells share the whole prompts wherever those fit.
  const auto fits = [&](size_t index) {
    return std::ranges::all_of(set_index.inputs[index].prompts, [&](const InputPrompt& each) {
      return each.tokens.size() + new_tokens <= source.info().context;
    });
  };
  if (const auto it = input_names_.find(mark.values());
      it != input_names_.end() && fits(it->second)) {
    return it->second;
  }
  const Settings whole = mark;
  std::ranges::for_each(std::array{"truncate", "max_new_tokens"}, mark_with);
  if (const auto it = input_names_.find(mark.values()); it != input_names_.end()) return it->second;

  Input input{model, {}, false, std::vector<InputPrompt>(prompts.size())};
  bool cut = false;
  for (size_t p = 0; p < prompts.size(); ++p) {
    InputPrompt& each =
        input.prompts[p] = {prompts[p], FitPrompt(source, prompts[p], new_tokens, truncate)};
    if (prompts[p].tokens && prompts[p].text.empty()) {
      each.prompt.text = RepairUtf8(
          At("prompt " + prompts[p].id, [&] { return source.tokenizer().Decode(each.tokens); }));
    }
    if (truncate && each.tokens.size() + new_tokens == source.info().context) cut = true;
  }
  std::map<Hash128, size_t> seen;
  for (InputPrompt& each : input.prompts) {
    each.occurrence = seen[Hasher().Field(each.tokens).Short()]++;
  }

  input.mark = cut ? mark : whole;
  input_names_[input.mark.values()] = set_index.inputs.size();
  set_index.inputs.push_back(std::move(input));
  cells_of_.emplace_back();
  return set_index.inputs.size() - 1;
}

void Plan::Fingerprint() {
  for (size_t m = 0; m < models.size(); ++m) {
    set_index.models[m].weights_hash = models[m]->HashWeights();
  }
  std::string executable;  // Stands for the code of outside strategies and transforms.
  for (size_t c = 0; c < configs.size(); ++c) {
    const Strategy& strategy = configs[c].strategy;
    const ModelEntry& model =
        set_index.models[set_index.inputs[set_index.design.cells[c].input].model];
    // Only settings off their defaults are here, so new ones in later releases change no key.
    Settings effective = configs[c].settings;
    Strings record = effective.Get(option::kRecord);
    std::erase(record, "prompt_logprobs");
    std::ranges::sort(record);
    for (const char* name : {"model", "tokenizer", "prompts", "truncate", "repeats", "record"}) {
      effective.Erase(name);
    }
    if (!record.empty()) effective.Set(option::kRecord, record);

    Hasher hasher;
    hasher.Field(model.weights_hash).Field(model.tokenizer_hash).Number(strategy.revision);
    for (const auto& [name, value] : effective.values()) hasher.Field(name).Field(ShowValue(value));
    const bool outside =
        !registry_.IsBuiltin(strategy.name) ||
        std::ranges::any_of(registry_.transforms(), [&](const Transform& t) {
          return effective.Has(t.setting.name) && !registry_.IsBuiltin(t.setting.name);
        });
    if (outside && executable.empty()) executable = Hasher().File("/proc/self/exe").Hex();
    set_index.design.cells[c].fingerprint = hasher.Field(outside ? executable : "").Hex();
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
