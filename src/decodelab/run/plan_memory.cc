// What a plan needs of the limit on memory.
#include <algorithm>

#include "decodelab/decoding/engine/joint_info.h"
#include "decodelab/run/plan.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

constexpr int64_t kCellBytes = 4096;
constexpr int64_t kPromptBytes = 1024;

// The experiment, its saved copy and the index of sets each hold a prompt's text.
int64_t PromptBytes(const InputPrompt& each) {
  const size_t text = each.prompt.text.size() + each.prompt.other_fields.size();
  size_t tokens = each.tokens.size();
  for (const std::vector<Token>& other : each.other_tokens) tokens += other.size();
  for (const std::vector<Token>& choice : each.choices) tokens += choice.size();
  return kPromptBytes + static_cast<int64_t>(4 * text + sizeof(Token) * tokens);
}

size_t LongestOtherPrompt(const Input& input) {
  size_t longest = 0;
  for (const InputPrompt& each : input.prompts) {
    for (const std::vector<Token>& other : each.other_tokens) {
      longest = std::max(longest, other.size());
    }
  }
  return longest;
}

// What is held whichever model runs, named after its largest part.
MemoryNeeds HeldThroughout(const Plan& plan, int64_t kept_result_bytes) {
  int64_t prompts = 0;
  for (const Input& input : plan.set_index.inputs) {
    for (const InputPrompt& each : input.prompts) prompts += PromptBytes(each);
  }
  const int64_t cells = std::ssize(plan.configs) * kCellBytes;

  MemoryNeeds needs;
  needs.held_bytes = prompts + cells + kept_result_bytes;
  if (prompts >= std::max(cells, kept_result_bytes)) {
    needs.held_name = "the prompts";
    needs.held_remedy = "take fewer prompts with `limit`";
  } else if (cells >= kept_result_bytes) {
    needs.held_name = "the cells of the sweep";
    needs.held_remedy = "sweep fewer values";
  } else {
    needs.held_name = "the results";
    needs.held_remedy = "use `run`, which saves each set as it ends";
  }
  return needs;
}

}  // namespace

ModelInfo Plan::JointInfo(size_t model) const {
  std::vector<const ModelInfo*> infos;
  for (const ModelSource* source : contexts_[model]) infos.push_back(&source->info());
  return JoinModels(infos);
}

void Plan::PlanMemory(int64_t kept_result_bytes) {
  needs.assign(models.size(), HeldThroughout(*this, kept_result_bytes));
  for (size_t i = 0; i < set_index.inputs.size(); ++i) {
    const Input& input = set_index.inputs[i];
    const size_t longest = std::max<size_t>(1, LongestPrompt(i));
    const size_t longest_other = LongestOtherPrompt(input);
    for (const size_t cell : CellsOf(i)) {
      needs[input.model].Include(configs[cell], longest, longest_other);
    }
    if (input.scored) {
      ScoringConfigs scoring(models[input.model]->info());
      needs[input.model].Include(scoring.ForPrompt(longest), longest);
    }
  }
  budgets.clear();
  for (size_t m = 0; m < models.size(); ++m) {
    budgets.push_back(DivideMemory(JointInfo(m), resources, needs[m]));
  }
}

}  // namespace decodelab
