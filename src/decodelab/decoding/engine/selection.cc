#include "decodelab/decoding/engine/selection.h"

#include <algorithm>

namespace decodelab {
namespace {

bool HoldsSequences(const ModelInfo& model) {
  return model.sequences && model.sequences->has_cache;
}

}  // namespace

// By sequences, each has its own copy of the prompt, any recurrent state, and some padding.
size_t Selection::NodesOf(const RunningSet& set, const Prefix& prefix) const {
  const size_t length = lengths_.Length(set.config(), set.prompt_length(), prefix.length());
  if (!HoldsSequences(model_)) return set.config().Nodes(1, length);
  return (set.prompt_length() + length) * 4 / 3 + model_.sequences.value().state_positions;
}

void Selection::Add(const RunningJob& job, int64_t room) {
  Ids chosen;
  for (const auto& set : job.sets()) set->Grant(AddSet(*set, room, chosen));
}

// A prefix that another set has brought into the step costs nothing, so it is granted even once the
// step is full. That keeps cells with the same sequences together, and their rows shared.
size_t Selection::AddSet(const RunningSet& set, int64_t room, Ids& chosen) {
  const GenerationConfig& config = set.config();
  const std::span<const Prefix> waiting = set.waiting();
  const size_t part = set.is_divisible() ? 1 : waiting.size();
  const bool is_long = lengths_.IsLong(set);
  const size_t most_nodes = config.Nodes(set.width(), config.max_new_tokens);
  const size_t rows_before = rows_;
  size_t set_nodes = 0;
  std::vector<uint64_t> added;
  for (size_t first = 0; first < waiting.size(); first += part) {
    added.clear();
    size_t nodes = 0;
    for (const Prefix& prefix : waiting.subspan(first, part)) {
      const uint64_t id = Chain(prefix.id(), set.prompt_length());
      if (!chosen.insert(id).second) continue;
      added.push_back(id);
      if (is_cut_) break;
      nodes += NodesOf(set, prefix);
    }
    if (added.empty()) continue;
    if (!HoldsSequences(model_)) nodes = std::min(nodes, most_nodes - set_nodes);

    if (!is_cut_ && rows_ > 0) {
      is_out_of_room_ = nodes_ + static_cast<int64_t>(nodes) > room;
      // To finish a part of a set early is of use only if that part is saved.
      const bool has_rows = rows_ > rows_before;
      const bool can_wait = is_long && (!has_rows || set.keeps_sequences());
      is_cut_ = is_out_of_room_ || (can_wait && rows_ >= long_rows_);
    }
    if (is_cut_) {
      for (const uint64_t id : added) chosen.erase(id);
      return first;
    }
    rows_ += added.size();
    set_nodes += nodes;
    nodes_ += static_cast<int64_t>(nodes);
    has_long_ = has_long_ || is_long;
  }
  return waiting.size();
}

}  // namespace decodelab
