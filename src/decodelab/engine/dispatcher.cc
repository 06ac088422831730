#include "decodelab/engine/dispatcher.h"

#include <algorithm>

namespace decodelab {
namespace {

size_t WantedNodes(const Job& job) {
  size_t wave = 0;
  size_t lanes = 0;
  size_t largest = 0;
  for (const SetRequest& set : job.sets) {
    const size_t preferred = PreferredLanes(*set.config);
    if (lanes < kWaveLanes) wave += set.config->Nodes(preferred);
    lanes += preferred;
    largest = std::max(largest, set.config->Nodes(preferred));
  }
  return job.tokens.size() + std::max(wave, largest);
}

}  // namespace

std::optional<Assignment> Dispatcher::TryTake() {
  const std::scoped_lock lock(mutex_);
  if (!next_ && !exhausted_) next_ = source_();
  if (!next_) {
    exhausted_ = true;
    thread_pool_.Wake();
    return std::nullopt;
  }
  const size_t nodes = std::min(WantedNodes(*next_), total_);
  if (nodes > free_) return std::nullopt;
  free_ -= nodes;
  Assignment assignment{std::move(*next_), nodes};
  next_.reset();
  return assignment;
}

std::optional<Assignment> Dispatcher::Take() {
  while (!exhausted_ && !aborted_) {
    const uint64_t seen = changes_;
    if (auto assignment = TryTake()) return assignment;
    thread_pool_.HelpUntil([&] { return changes_ != seen || exhausted_ || aborted_; });
  }
  return std::nullopt;
}

size_t Dispatcher::Borrow(size_t count) {
  const std::scoped_lock lock(mutex_);
  count = std::min(count, free_);
  free_ -= count;
  return count;
}

void Dispatcher::Return(size_t count) {
  {
    const std::scoped_lock lock(mutex_);
    free_ += count;
  }
  ++changes_;
  thread_pool_.Wake();
}

void Dispatcher::Abort() {
  aborted_ = true;
  thread_pool_.Wake();
}

}  // namespace decodelab
