// Room for the logits of one stage, from each of a worker's runners.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "decodelab/decoding/engine/contexts.h"
#include "decodelab/decoding/engine/step.h"

namespace decodelab {

// Logits that have been asked for. They are there once each of `waits` has been called.
struct StartedLogits {
  std::span<const WaitingNode> nodes{};
  std::vector<std::vector<std::span<const float>>> rows{};  // [node][context]
  std::vector<std::function<void()>> waits{};
};

class LogitBuffers {
 public:
  // Each runner gets `logit_rows` rows, or at least those of one node.
  LogitBuffers(const Contexts& contexts, size_t logit_rows);

  [[nodiscard]] size_t most_nodes() const { return most_nodes_; }
  // The result lasts until the next call.
  [[nodiscard]] StartedLogits Start(std::span<const WaitingNode> nodes);

 private:
  struct Buffer {
    ModelRunner* runner;
    size_t vocabulary;
    std::shared_ptr<float[]> logits;  // [row][vocabulary]
  };

  size_t contexts_;
  size_t most_nodes_;
  std::vector<Buffer> buffers_;
};

}  // namespace decodelab
