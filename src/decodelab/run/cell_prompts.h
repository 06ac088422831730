// The prompts of each cell as its model is to see them, and as each of its others is.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "decodelab/experiment/experiment.h"
#include "decodelab/experiment/prompts/prompt_builder.h"
#include "decodelab/run/model_pool.h"

namespace decodelab {

// A model with a list of prompts that are built, but not yet tokenised.
struct PromptsForModel {
  const ModelSource* model;
  const std::vector<Prompt>* prompts;
};

class CellPrompts {
 public:
  // Opens the models in `pool`. Cells that would build the same list share one.
  CellPrompts(const Experiment& experiment, const Registry& registry, ModelPool& pool,
              int64_t memory_bytes);
  CellPrompts(const CellPrompts&) = delete;
  CellPrompts& operator=(const CellPrompts&) = delete;

  [[nodiscard]] const PromptsForModel& own(size_t cell) const { return own_[cell]; }
  // Those of `others` that the cell reads.
  [[nodiscard]] const std::map<std::string, PromptsForModel>& others(size_t cell) const {
    return others_[cell];
  }

 private:
  const ModelSource& ModelWithChatTemplate(const Settings& settings, const Settings& cell,
                                           const PromptFormat& format);
  PromptsForModel BuildOwn(const Settings& cell);
  PromptsForModel BuildOther(const Settings& cell, const Settings& other);

  const Experiment& experiment_;
  ModelPool& pool_;
  PromptBuilder builder_;
  std::deque<std::vector<Prompt>> built_;  // The lists that are not just the experiment's own.
  // By list, the model with the chat template, the format, and whether prompt_tokens are kept.
  std::map<std::tuple<std::string, const ModelSource*, PromptFormat, bool>,
           const std::vector<Prompt>*>
      known_;
  std::vector<PromptsForModel> own_;
  std::vector<std::map<std::string, PromptsForModel>> others_;
};

}  // namespace decodelab
