#include "decodelab/decoding/engine/step.h"

#include <algorithm>
#include <unordered_map>

namespace decodelab {
namespace {

void SortBySlotsNeeded(Step& step) {
  std::unordered_map<Slot, size_t> count_up_to;
  for (size_t i = 0; i < step.new_slots.size(); ++i) count_up_to[step.new_slots[i]] = i + 1;
  for (WaitingNode& each : step.waiting) {
    const auto found = count_up_to.find(each.node->slot);
    each.slots_needed = found == count_up_to.end() ? 0 : found->second;
  }
  std::ranges::stable_sort(step.waiting, {}, &WaitingNode::slots_needed);
}

// The batches are as large as they may be, and each stage has those that its nodes need.
std::vector<Stage> StagesOfFullBatches(const Step& step, const Budget& budget) {
  const auto batches = EvenParts<Slot>(step.new_slots, budget.batch_rows);
  auto next = batches.begin();
  size_t computed = 0;
  std::vector<Stage> stages;
  for (const auto nodes : EvenParts<WaitingNode>(step.waiting, budget.logit_rows)) {
    Stage& stage = stages.emplace_back(Stage{.nodes = nodes});
    for (; computed < nodes.back().slots_needed; computed += next++->size()) {
      stage.batches.push_back(*next);
    }
  }
  if (next != batches.end()) stages.push_back({.batches{next, batches.end()}});
  return stages;
}

// The nodes that were computed during the last step make the first stage, unless that would be far
// from even.
std::vector<Stage> StagesThatTakeTurns(const Step& step, const Budget& budget) {
  const std::span<const WaitingNode> all = step.waiting;
  const size_t even =
      CeilDiv(all.size(), std::max<size_t>(2, CeilDiv(all.size(), budget.logit_rows)));
  const size_t ready = std::ranges::count(all, size_t{0}, &WaitingNode::slots_needed);
  const bool is_near_even = 2 * ready >= even && 2 * ready <= 3 * even;
  const size_t first = is_near_even ? std::min(ready, budget.logit_rows) : even;

  auto parts = EvenParts(all.subspan(first), budget.logit_rows);
  parts.insert(parts.begin(), all.first(first));
  size_t computed = 0;
  std::vector<Stage> stages;
  for (const auto& nodes : parts) {
    const size_t needed =
        &nodes == &parts.back() ? step.new_slots.size() : nodes.back().slots_needed;
    const auto slots = std::span(step.new_slots).subspan(computed, needed - computed);
    stages.push_back({EvenParts(slots, budget.batch_rows), nodes});
    computed = needed;
  }
  return stages;
}

}  // namespace

std::vector<Stage> CutIntoStages(Step& step, const Budget& budget, bool takes_turns) {
  SortBySlotsNeeded(step);
  return takes_turns ? StagesThatTakeTurns(step, budget) : StagesOfFullBatches(step, budget);
}

}  // namespace decodelab
