// An experiment made ready to run. Everything that can be refused is refused in making it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/decoding/engine/budget.h"
#include "decodelab/decoding/engine/generation_config.h"
#include "decodelab/experiment/experiment.h"
#include "decodelab/model/open/source.h"
#include "decodelab/results/store/set_index.h"
#include "decodelab/run/cell_prompts.h"
#include "decodelab/run/model_pool.h"
#include "decodelab/run/prompt_warnings.h"

namespace decodelab {

// Every count-th prompt, from `index`. Splitting by prompt keeps each tree in one process.
struct Shard {
  size_t index = 0;
  size_t count = 1;
};

// How `cell` is decoded after these prompts. Where a chat's turn ends in a text, that is added to
// the cell's `stop`. The registry must outlive the result.
GenerationConfig ConfigureCell(Settings& cell, std::span<const Prompt> prompts, ModelInfo model,
                               const Registry& registry, const Encoder& encode);
// For ConfigureCell. `model` must outlive it.
Encoder EncoderOf(const ModelSource& model);

class Plan {
 public:
  // Loads no weights, except to try those of transformers. The registry must outlive the plan.
  Plan(Experiment read, const Registry& registry, const Resources& asked,
       ModelUse use = ModelUse::kRun);

  // Fills in `needs` and `budgets`, or refuses a plan that cannot fit in memory. A caller that
  // keeps the sets as they end, and does not save them, calls it again with their size. In
  // plan_memory.cc.
  void PlanMemory(int64_t kept_result_bytes = 0);
  // Hashes the weights and fills in the index's hashes, which the store's keys need.
  void Fingerprint();

  // The sets of one prompt for some repeats, with the cells of each repeat together.
  void ForEachSet(size_t input, size_t prompt, size_t first_repeat, size_t last_repeat,
                  const std::function<void(const SetId&)>& visit) const;
  [[nodiscard]] size_t MostRepeats(size_t input) const;
  [[nodiscard]] const std::vector<size_t>& CellsOf(size_t input) const { return cells_of_[input]; }
  [[nodiscard]] size_t LongestPrompt(size_t input) const { return longest_prompt_[input]; }
  [[nodiscard]] size_t PromptCount() const;
  // By context: the model itself, and then those of the others that its cells read.
  [[nodiscard]] const std::vector<const ModelSource*>& ContextsOf(size_t model) const {
    return contexts_[model];
  }
  // All of those as one, for all that is about memory and batches. In plan_memory.cc.
  [[nodiscard]] ModelInfo JointInfo(size_t model) const;

  Experiment experiment;
  Resources resources;
  SetIndex set_index;
  ModelPool pool;
  std::vector<const ModelSource*> models;    // Those of the cells.
  std::deque<ModelConstraints> constraints;  // By model.
  std::vector<MemoryNeeds> needs;            // By model.
  std::vector<Budget> budgets;               // By model.
  std::deque<GenerationConfig> configs;      // By cell.

 private:
  // The prompts of one of `others` beside those of an input, and how they are fitted to its model.
  struct OtherInput {
    size_t input;
    const ModelSource* model;
    const std::vector<Prompt>* prompts;
    size_t new_tokens;
    bool truncate;

    auto operator<=>(const OtherInput&) const = default;
  };

  // Gives each prompt the fields that constraints read, and starts every constraint once, so that
  // one that cannot be met is refused before any decoding. In plan_targets.cc.
  void PlanTargets();
  size_t ModelFor(const ModelSource& source);
  void WarnOfChatModels() const;
  size_t InputFor(const GenerationConfig& config, const Cell& cell, size_t model,
                  const std::vector<Prompt>& prompts, const Keys& keys);

  // As InputFor, for a cell that scores choices. It sizes `config` by them. In plan_choices.cc.
  size_t InputForChoices(GenerationConfig& config, const Cell& cell, size_t model,
                         const std::vector<Prompt>& prompts, const Keys& keys);
  // The columns of `cell` that choose its model or its prompts, and those in `names`.
  static Settings ColumnsOfInput(const Cell& cell, std::vector<std::string_view> names,
                                 const Keys& keys);
  size_t AddInput(Input input);

  // These five are in plan_others.cc. PlanOthers gives a cell a context for each other that it
  // reads.
  void PlanOthers(size_t cell, const std::map<std::string, PromptsForModel>& others,
                  PromptWarnings& warnings);
  size_t AddContext(const OtherInput& other, PromptWarnings& warnings);
  // The entry of set_index.others for this name and model. It is added if there is none.
  const ModelEntry& OtherEntry(const std::string& name, const ModelSource& model);
  void WarnOfIdleOthers() const;
  [[nodiscard]] std::string FingerprintOfOthers(size_t cell);

  const Registry& registry_;
  std::vector<std::vector<const ModelSource*>> contexts_;  // By model.
  std::vector<const ModelSource*> other_sources_;          // As set_index.others.
  std::map<OtherInput, size_t> known_contexts_;
  // By their settings, and by the room that their prompts were truncated for, or 0.
  std::map<std::pair<Settings::Map, size_t>, size_t> input_names_;
  std::vector<std::vector<size_t>> cells_of_;  // By input.
  std::vector<size_t> longest_prompt_;         // By input, in tokens.
};

}  // namespace decodelab
