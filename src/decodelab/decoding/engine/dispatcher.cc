#include "decodelab/decoding/engine/dispatcher.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

Memory Least(const Memory& a, const Memory& b) {
  return {std::min(a.nodes, b.nodes), std::min(a.bytes, b.bytes)};
}

Memory Most(const Memory& a, const Memory& b) {
  return {std::max(a.nodes, b.nodes), std::max(a.bytes, b.bytes)};
}

// A job wants enough for the sets that start together, or for its largest set if that is more.
Memory WantedMemory(const Job& job) {
  Memory first_sets;
  Memory largest_set;
  size_t live = 0;
  for (const SetRequest& request : job.sets) {
    const GenerationConfig& config = *request.config;
    const Memory memory = MemoryOfSet(config, config.preferred_live());
    if (live < kMostLiveInJob) first_sets += memory;
    live += config.preferred_live();
    largest_set = Most(largest_set, memory);
  }
  Memory wanted = MemoryOfJob(job);
  wanted += Most(first_sets, largest_set);
  return wanted;
}

}  // namespace

Memory& Memory::operator+=(const Memory& other) {
  nodes += other.nodes;
  bytes += other.bytes;
  return *this;
}

Memory& Memory::operator-=(const Memory& other) {
  nodes -= other.nodes;
  bytes -= other.bytes;
  return *this;
}

Memory MemoryOfJob(const Job& job) {
  constexpr size_t kCallbackBytes = 64;
  size_t bytes = job.tokens.size() * (sizeof(Token) + sizeof(std::shared_ptr<void>));
  for (const SetRequest& request : job.sets) {
    bytes += sizeof request + kCallbackBytes + request.reference.size() * sizeof(Token);
  }
  return {.bytes = static_cast<int64_t>(bytes)};
}

Memory MemoryOfSet(const GenerationConfig& config, size_t live) {
  return {config.Nodes(live), SetBytes(config)};
}

Dispatcher::Dispatcher(JobSource source, const Budget& budget, bool share_starts,
                       ThreadPool& thread_pool)
    : source_(std::move(source)),
      share_starts_(share_starts),
      thread_pool_(thread_pool),
      total_{budget.nodes, budget.set_bytes} {
  FetchNext();
}

void Dispatcher::FetchNext() {
  std::optional<Job> job = source_();
  if (!job) {
    exhausted_ = true;
    AnnounceChange();
    return;
  }
  Assert(job->tokens.size() <= total_.nodes, "the budget has room for each prompt");
  const Memory beside_prompt{total_.nodes - job->tokens.size(), total_.bytes};
  const Memory memory = Least(WantedMemory(*job), beside_prompt);
  next_ = Assignment{std::move(*job), memory};
}

Memory Dispatcher::FreeMemory() const {
  return {total_.nodes - allocated_.nodes - prompt_nodes_, total_.bytes - allocated_.bytes};
}

std::optional<Assignment> Dispatcher::TryTake() {
  const std::scoped_lock lock(mutex_);
  if (aborted_ || !next_) return std::nullopt;
  const size_t length = next_->job.tokens.size();
  Memory needed = next_->memory;
  needed.nodes += length - next_start_.size();
  if (!FreeMemory().Covers(needed)) return std::nullopt;

  std::optional<Assignment> taken = std::exchange(next_, std::nullopt);
  allocated_ += taken->memory;
  SharedPrompt& prompt = taken->prompt;
  prompt.common_with_previous = next_start_.size();
  while (next_start_.size() < length) {
    next_start_.push_back(std::make_shared<PromptPosition>(prompt_nodes_));
  }
  prompt.positions = next_start_;

  FetchNext();
  if (share_starts_ && next_) {
    prompt.common_with_next = CommonStart(taken->job.tokens, next_->job.tokens);
  }
  next_start_.resize(prompt.common_with_next);
  return taken;
}

std::optional<Assignment> Dispatcher::Take() {
  while (true) {
    const uint64_t seen = changes_;
    if (exhausted_ || aborted_) return std::nullopt;
    if (auto assignment = TryTake()) return assignment;
    HelpUntilChange(seen);
  }
}

Memory Dispatcher::Allocate(const Memory& wanted) {
  const std::scoped_lock lock(mutex_);
  const Memory taken = Least(wanted, FreeMemory());
  allocated_ += taken;
  return taken;
}

void Dispatcher::Free(const Memory& memory) {
  {
    const std::scoped_lock lock(mutex_);
    allocated_ -= memory;
  }
  AnnounceChange();
}

void Dispatcher::AnnounceChange() {
  ++changes_;
  thread_pool_.Wake();
}

void Dispatcher::HelpUntilChange(uint64_t seen) {
  thread_pool_.HelpUntil([&] { return changes_ != seen || aborted_; });
}

void Dispatcher::Abort() {
  aborted_ = true;
  thread_pool_.Wake();
}

}  // namespace decodelab
