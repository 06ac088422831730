// An experiment made ready to run. Everything that can be refused is refused in making it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/decoding/engine/budget.h"
#include "decodelab/decoding/engine/generation_config.h"
#include "decodelab/experiment/experiment.h"
#include "decodelab/experiment/prompts/chat_template.h"
#include "decodelab/model/open/source.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

// Every count-th prompt, from `index`. Splitting by prompt keeps each tree in one process.
struct Shard {
  size_t index = 0;
  size_t count = 1;
};

// How `cell` is decoded after these prompts. Where a chat's turn ends in a text, that is added to
// the cell's `stop`. The registry must outlive the result.
GenerationConfig ConfigureCell(Settings& cell, std::span<const Prompt> prompts, ModelInfo model,
                               const Registry& registry);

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

  Experiment experiment;
  Resources resources;
  SetIndex set_index;
  std::vector<std::unique_ptr<ModelSource>> models;
  std::deque<ModelConstraints> constraints;  // By model.
  std::vector<MemoryNeeds> needs;            // By model.
  std::vector<Budget> budgets;               // By model.
  std::deque<GenerationConfig> configs;      // By cell.

 private:
  struct ModelName {
    std::string model;
    std::string tokenizer;
    Precisions precisions;

    bool operator==(const ModelName&) const = default;
  };

  // Gives each prompt the fields that constraints read, and starts every constraint once, so that
  // one that cannot be met is refused before any decoding. In plan_targets.cc.
  void PlanTargets();
  size_t ModelFor(const Settings& cell);
  [[nodiscard]] ChatSource ChatSourceFor(size_t model) const;
  void WarnOfChatModels() const;
  // By cell: the prompts as its model is to see them. `built` holds those that are not just the
  // experiment's own.
  std::vector<const std::vector<Prompt>*> BuildPrompts(std::deque<std::vector<Prompt>>& built);
  size_t InputFor(const GenerationConfig& config, const Cell& cell, size_t model,
                  const std::vector<Prompt>& prompts, const Keys& keys);

  const Registry& registry_;
  ModelUse model_use_;
  std::vector<ModelName> model_names_;
  // By their settings, and by the room that their prompts were truncated for, or 0.
  std::map<std::pair<Settings::Map, size_t>, size_t> input_names_;
  std::vector<std::vector<size_t>> cells_of_;  // By input.
  std::vector<size_t> longest_prompt_;         // By input, in tokens.
};

}  // namespace decodelab
