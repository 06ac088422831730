#include "decodelab/run/memory.h"

#include <algorithm>

#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

constexpr int64_t kCellBytes = 4096;
constexpr int64_t kPromptBytes = 1024;

// The experiment, its saved copy and the index of sets each hold a prompt's text.
int64_t PromptBytes(const InputPrompt& each) {
  const size_t text = each.prompt.text.size() + each.prompt.other_fields.size();
  return kPromptBytes + static_cast<int64_t>(4 * text + sizeof(Token) * each.tokens.size());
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

std::vector<Budget> PlanMemory(const Plan& plan, int64_t kept_result_bytes) {
  std::vector<MemoryNeeds> needs(plan.models.size(), HeldThroughout(plan, kept_result_bytes));
  for (size_t i = 0; i < plan.set_index.inputs.size(); ++i) {
    const Input& input = plan.set_index.inputs[i];
    size_t longest = 1;
    for (const InputPrompt& each : input.prompts) longest = std::max(longest, each.tokens.size());
    for (const size_t cell : plan.CellsOf(i)) {
      needs[input.model].Include(plan.configs[cell], longest);
    }
    if (input.scored) {
      ScoringConfigs scoring(plan.models[input.model]->info());
      needs[input.model].Include(scoring.ForPrompt(longest), longest);
    }
  }
  std::vector<Budget> budgets;
  for (size_t m = 0; m < plan.models.size(); ++m) {
    budgets.push_back(DivideMemory(plan.models[m]->info(), plan.resources, needs[m]));
  }
  return budgets;
}

}  // namespace decodelab
