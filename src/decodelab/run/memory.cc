#include "decodelab/run/memory.h"

#include <algorithm>

namespace decodelab {

std::vector<Budget> PlanMemory(const Plan& plan) {
  std::vector<size_t> nodes(plan.models.size());
  size_t held = plan.experiment.cells.size() * 4096;
  for (size_t i = 0; i < plan.set_index.inputs.size(); ++i) {
    const Input& input = plan.set_index.inputs[i];
    size_t longest = 0;
    for (const InputPrompt& each : input.prompts) {
      longest = std::max(longest, each.tokens.size());
      // The plan.experiment, its saved copy and the set_index each hold the text.
      held += 1024 +
              4 * (each.tokens.size() + each.prompt.text.size() + each.prompt.other_fields.size());
    }
    size_t most = input.scored ? longest : 0;
    for (const size_t c : plan.CellsOf(i)) {
      most = std::max(most, plan.configs[c].Nodes(plan.configs[c].fewest_lanes()));
    }
    nodes[input.model] = std::max(nodes[input.model], longest + most);
  }
  std::vector<Budget> budgets;
  for (size_t m = 0; m < plan.models.size(); ++m) {
    budgets.push_back(
        DivideMemory(plan.models[m]->info(), plan.resources, nodes[m], static_cast<int64_t>(held)));
  }
  return budgets;
}

}  // namespace decodelab
