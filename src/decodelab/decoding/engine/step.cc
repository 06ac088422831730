#include "decodelab/decoding/engine/step.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace decodelab {
namespace {

void SortBySlotsNeeded(Step& step) {
  const auto key = [](const ContextSlot& each) { return uint64_t{each.context} << 32 | each.slot; };
  std::unordered_map<uint64_t, size_t> count_up_to;
  for (size_t i = 0; i < step.new_slots.size(); ++i) count_up_to[key(step.new_slots[i])] = i + 1;
  for (WaitingNode& each : step.waiting) {
    for (const ContextSlot& slot : each.slots) {
      const auto found = count_up_to.find(key(slot));
      if (found != count_up_to.end()) {
        each.slots_needed = std::max(each.slots_needed, found->second);
      }
    }
  }
  std::ranges::stable_sort(step.waiting, {}, &WaitingNode::slots_needed);
}

// The batches are as large as they may be, and each stage has those that its nodes need.
std::vector<Stage> StagesOfFullBatches(const Step& step, size_t batch_rows, size_t most_nodes) {
  std::vector<Batch> batches = CutIntoBatches(step.new_slots, batch_rows);
  auto next = batches.begin();
  std::vector<Stage> stages;
  for (const auto nodes : EvenParts<WaitingNode>(step.waiting, most_nodes)) {
    Stage& stage = stages.emplace_back(Stage{.nodes = nodes});
    for (; next != batches.end() && next->first < nodes.back().slots_needed; ++next) {
      stage.batches.push_back(std::move(*next));
    }
  }
  if (next != batches.end()) stages.push_back({.batches{next, batches.end()}});
  return stages;
}

// The nodes that were computed during the last step make the first stage, unless that would be far
// from even.
std::vector<Stage> StagesThatTakeTurns(const Step& step, size_t batch_rows, size_t most_nodes) {
  const std::span<const WaitingNode> all = step.waiting;
  const size_t even = CeilDiv(all.size(), std::max<size_t>(2, CeilDiv(all.size(), most_nodes)));
  const size_t ready = std::ranges::count(all, size_t{0}, &WaitingNode::slots_needed);
  const bool is_near_even = 2 * ready >= even && 2 * ready <= 3 * even;
  const size_t first = is_near_even ? std::min(ready, most_nodes) : even;

  auto parts = EvenParts(all.subspan(first), most_nodes);
  parts.insert(parts.begin(), all.first(first));
  size_t computed = 0;
  std::vector<Stage> stages;
  for (const auto& nodes : parts) {
    const size_t needed =
        &nodes == &parts.back() ? step.new_slots.size() : nodes.back().slots_needed;
    const auto slots = std::span(step.new_slots).subspan(computed, needed - computed);
    stages.push_back({CutIntoBatches(slots, batch_rows), nodes});
    computed = needed;
  }
  return stages;
}

}  // namespace

std::vector<Batch> CutIntoBatches(std::span<const ContextSlot> slots, size_t most_rows) {
  std::map<ModelRunner*, std::vector<size_t>> by_runner;
  for (size_t i = 0; i < slots.size(); ++i) by_runner[slots[i].runner].push_back(i);
  std::vector<Batch> batches;
  for (const auto& [runner, indices] : by_runner) {
    for (const auto part : EvenParts<size_t>(indices, most_rows)) {
      Batch& batch = batches.emplace_back(Batch{runner, {}, part[0]});
      for (const size_t i : part) batch.slots.push_back(slots[i].slot);
    }
  }
  std::ranges::sort(batches, {}, &Batch::first);
  return batches;
}

std::vector<Stage> CutIntoStages(Step& step, size_t batch_rows, size_t most_nodes,
                                 bool takes_turns) {
  SortBySlotsNeeded(step);
  return takes_turns ? StagesThatTakeTurns(step, batch_rows, most_nodes)
                     : StagesOfFullBatches(step, batch_rows, most_nodes);
}

}  // namespace decodelab
