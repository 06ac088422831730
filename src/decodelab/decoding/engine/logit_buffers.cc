#include "decodelab/decoding/engine/logit_buffers.h"

#include <algorithm>

namespace decodelab {

LogitBuffers::LogitBuffers(const Contexts& contexts, size_t logit_rows)
    : contexts_(contexts.size()), most_nodes_(logit_rows) {
  for (const Contexts::Runner& each : contexts.runners()) {
    most_nodes_ = std::clamp<size_t>(logit_rows / each.contexts, 1, most_nodes_);
  }
  for (const auto& [model, runner, rows_of_node] : contexts.runners()) {
    const size_t vocabulary = model->info().vocabulary;
    const size_t floats = most_nodes_ * rows_of_node * vocabulary;
    buffers_.push_back({runner.get(), vocabulary, runner->NewLogitBuffer(floats)});
  }
}

StartedLogits LogitBuffers::Start(std::span<const WaitingNode> nodes) {
  StartedLogits started{.nodes = nodes};
  started.rows.assign(nodes.size(), std::vector<std::span<const float>>(contexts_));
  for (const auto& [runner, vocabulary, logits] : buffers_) {
    std::vector<Slot> slots;
    for (size_t n = 0; n < nodes.size(); ++n) {
      for (const ContextSlot& each : nodes[n].slots) {
        if (each.runner != runner) continue;
        started.rows[n][each.context] = {logits.get() + slots.size() * vocabulary, vocabulary};
        slots.push_back(each.slot);
      }
    }
    if (slots.empty()) continue;
    started.waits.push_back(runner->StartLogits(slots, {logits.get(), slots.size() * vocabulary}));
  }
  return started;
}

}  // namespace decodelab
