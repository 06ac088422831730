// How a worker stays within its share of the memory. The remedies, from the cheapest:
//   1. evict what no set refers to;
//   2. evict the prefixes of sets that are paused, to be computed again when they go on;
//   3. start the youngest sets or jobs again later;
//   4. give up a set that would not fit even alone.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/engine/scheduler.h"

namespace decodelab {

Memory Scheduler::Used() const {
  Memory used;
  for (const RunningJob& job : jobs_) {
    used = used + Memory{static_cast<int64_t>(job.tree().size()), job.bytes()};
    for (const auto& set : job.sets()) used.bytes += set->bytes();
  }
  return used;
}

void Scheduler::ReturnLastJob() {
  const size_t number = jobs_.back().number();
  Job unfinished = jobs_.back().TakeUnfinished();
  jobs_.pop_back();
  contexts_.DropKept();
  dispatcher_.Release(number, std::move(unfinished));
}

// Jobs may have been taken before it was known how long their sequences are. Their prompts must
// not then keep the older jobs down to small batches.
void Scheduler::ReturnIdleJobs(const Draft& draft) {
  if (!draft.selection.is_out_of_room()) return;
  int64_t idle_nodes = 0;
  size_t idle_jobs = 0;
  for (const RunningJob& job : jobs_ | std::views::reverse) {
    if (job.HasGrants()) break;
    idle_nodes += static_cast<int64_t>(job.new_prompt_tokens());
    ++idle_jobs;
  }
  if (idle_jobs > 1 && idle_nodes > draft.share.nodes) ReturnLastJob();
}

// The oldest set goes on in any case.
void Scheduler::RestartSetsBeyond(int64_t bytes) {
  int64_t excess = Used().bytes - bytes;
  size_t sets = 0;
  for (const RunningJob& job : jobs_) sets += job.sets().size();
  for (RunningJob& job : jobs_ | std::views::reverse) {
    for (; excess > 0 && sets > 1 && !job.sets().empty(); --sets) {
      excess -= job.sets().back()->bytes();
      job.RestartLastSet();
    }
  }
}

// Makes the nodes of the granted prefixes. Returns whether the step can be run now.
bool Scheduler::MakeRoom(const Draft& draft) {
  const Memory& share = draft.share;
  for (const RunningJob& job : jobs_) {
    for (const auto& set : job.sets()) set->Resolve();
  }
  Evict(share.nodes);
  if (Used().nodes > share.nodes) {
    // A set has more sequences than its strategy said, or is too large for the share by itself.
    Selection first_only(model_, lengths_, 0);
    constexpr int64_t kRoomForNothing = -1;
    for (const RunningJob& job : jobs_) first_only.Add(job, kRoomForNothing);
    Evict(share.nodes);
  }

  Memory used = Used();
  if (!share.Covers(used) && GiveUpIfTooLarge()) return false;
  // The budget has room for the largest set, but not always for its job's requests as well.
  if (jobs_.size() == 1) used.bytes = std::min(used.bytes, dispatcher_.total().bytes);
  if (share.Covers(used)) {
    planned_ = {draft.expected_nodes, draft.planned_bytes};
    return dispatcher_.Hold(worker_, planned_, used);
  }
  if (contexts_.DropKept()) {
    dispatcher_.AnnounceChange();
  } else {
    dispatcher_.Demand(worker_, used);
  }
  return false;
}

std::vector<ContextSlot> Scheduler::AllocateSuccessors(std::span<const WaitingNode> visited) {
  Memory used = Used();
  for (const WaitingNode& each : visited) used.nodes += std::ssize(each.prefixes);
  std::vector<ContextSlot> slots;
  if (!dispatcher_.Share().Covers(used) || !dispatcher_.Hold(worker_, planned_, used)) return slots;
  for (const WaitingNode& each : visited) {
    for (const auto& [set, index] : each.prefixes) set->AllocateSuccessor(index, slots);
  }
  return slots;
}

// The youngest jobs lose their nodes first. Each eviction walks whole trees, so it frees more than
// this step needs.
void Scheduler::Evict(int64_t room) {
  if (Used().nodes <= room) return;
  int64_t wanted = Used().nodes - room + std::max<int64_t>(0, room) / 16;
  for (RunningJob& job : jobs_ | std::views::reverse) {
    wanted -= job.tree().Evict(wanted, [](const NodeRef& node) { return node.use_count() > 1; });
  }
  if (Used().nodes <= room) return;
  for (RunningJob& job : jobs_ | std::views::reverse) {
    std::unordered_set<const Node*> in_step;
    for (const auto& set : job.sets()) {
      for (const Prefix& prefix : set->granted()) in_step.insert(prefix.state().node.get());
    }
    wanted -=
        job.tree().Evict(wanted, [&](const NodeRef& node) { return in_step.contains(node.get()); });
  }
}

// By now the oldest set has all the nodes, if they are too many.
bool Scheduler::GiveUpIfTooLarge() {
  const auto job = std::ranges::find_if(jobs_, &RunningJob::HasGrants);
  if (job == jobs_.end()) return false;
  const RunningSet& set = *job->sets().front();
  const Memory alone{static_cast<int64_t>(job->longest_prompt() + job->tree().size()), set.bytes()};
  if (dispatcher_.total().Covers(alone)) return false;

  const size_t length = std::ranges::max(set.waiting(), {}, &Prefix::length).length();
  job->GiveUp(set,
              fmt::format("a set of {} outgrew the memory after {}; {}", set.config().strategy.name,
                          Count(length, "token"), engine_.budget.remedy));
  RetireSetsAndJobs();
  dispatcher_.AnnounceChange();
  return true;
}

}  // namespace decodelab
