#include "decodelab/engine/dispatcher.h"

#include <algorithm>
#include <utility>

namespace decodelab {
namespace {

Room Least(const Room& a, const Room& b) {
  return {std::min(a.nodes, b.nodes), std::min(a.bytes, b.bytes)};
}

Room Most(const Room& a, const Room& b) {
  return {std::max(a.nodes, b.nodes), std::max(a.bytes, b.bytes)};
}

// Enough for the sets that start together, and for any later one alone.
Room WantedRoom(const Job& job) {
  Room first_sets;
  Room largest_set;
  size_t live = 0;
  for (const SetRequest& request : job.sets) {
    const GenerationConfig& config = *request.config;
    const Room room = RoomForSet(config, config.preferred_live());
    if (live < kMostLiveInJob) first_sets += room;
    live += config.preferred_live();
    largest_set = Most(largest_set, room);
  }
  Room wanted = RoomForJob(job);
  wanted += Most(first_sets, largest_set);
  return wanted;
}

}  // namespace

Room& Room::operator+=(const Room& other) {
  nodes += other.nodes;
  bytes += other.bytes;
  return *this;
}

Room& Room::operator-=(const Room& other) {
  nodes -= other.nodes;
  bytes -= other.bytes;
  return *this;
}

Room RoomForJob(const Job& job) {
  constexpr size_t kCallbackBytes = 64;
  size_t bytes = 0;
  for (const SetRequest& request : job.sets) {
    bytes += sizeof request + kCallbackBytes + request.reference.size() * sizeof(Token);
  }
  return {job.tokens.size(), static_cast<int64_t>(bytes)};
}

Room RoomForSet(const GenerationConfig& config, size_t live) {
  return {config.Nodes(live), SetBytes(config)};
}

std::optional<Assignment> Dispatcher::TryTake() {
  const std::scoped_lock lock(mutex_);
  if (aborted_ || exhausted_) return std::nullopt;
  if (!next_) {
    std::optional<Job> job = source_();
    if (!job) {
      exhausted_ = true;
      thread_pool_.Wake();
      return std::nullopt;
    }
    const Room room = Least(WantedRoom(*job), total_);
    next_ = Assignment{std::move(*job), room};
  }
  if (!free_.Holds(next_->room)) return std::nullopt;
  free_ -= next_->room;
  return std::exchange(next_, std::nullopt);
}

std::optional<Assignment> Dispatcher::Take() {
  while (!exhausted_ && !aborted_) {
    const uint64_t seen = returns_;
    if (auto assignment = TryTake()) return assignment;
    thread_pool_.HelpUntil([&] { return returns_ != seen || exhausted_ || aborted_; });
  }
  return std::nullopt;
}

Room Dispatcher::Borrow(const Room& wanted) {
  const std::scoped_lock lock(mutex_);
  const Room taken = Least(wanted, free_);
  free_ -= taken;
  return taken;
}

void Dispatcher::Return(const Room& room) {
  {
    const std::scoped_lock lock(mutex_);
    free_ += room;
  }
  ++returns_;
  thread_pool_.Wake();
}

void Dispatcher::Abort() {
  aborted_ = true;
  thread_pool_.Wake();
}

}  // namespace decodelab
