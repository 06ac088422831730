#include "decodelab/decoding/engine/dispatcher.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"

namespace decodelab {

Dispatcher::Dispatcher(JobSource source, size_t contexts, const Budget& budget, bool share_starts,
                       ThreadPool& thread_pool)
    : source_(std::move(source)),
      share_starts_(share_starts),
      thread_pool_(thread_pool),
      total_{static_cast<int64_t>(budget.nodes), budget.set_bytes},
      next_(source_()),
      starts_(contexts),
      accounts_(budget.workers) {}

int64_t Dispatcher::PromptNodesWith(const Job* added) const {
  size_t most = 0;
  for (size_t context = 0; context < starts_.size(); ++context) {
    size_t positions = starts_[context].positions();
    if (added != nullptr) {
      const std::span<const Token> prompt = added->PromptIn(context);
      positions += prompt.size() - starts_[context].Find(prompt);
    }
    most = std::max(most, positions);
  }
  return static_cast<int64_t>(most);
}

Memory Dispatcher::ShareWith(const Job* added, int more_workers) const {
  const int64_t busy =
      std::ranges::count_if(accounts_, [](const Account& each) { return each.jobs > 0; });
  const int64_t workers = std::max<int64_t>(1, busy + more_workers);
  const int64_t nodes = total_.nodes - PromptNodesWith(added);
  // If the prompts alone take too much, the share covers nothing.
  return {nodes < 0 ? nodes : nodes / workers, total_.bytes / workers};
}

bool Dispatcher::HasRoomFor(const Job& job, int worker, const Memory& planned) const {
  if (running_.empty()) return true;
  Memory wanted = Most(demanded_share_, planned);
  for (int other = 0; other < std::ssize(accounts_); ++other) {
    if (other != worker) wanted = Most(wanted, accounts_[other].planned);
  }
  return ShareWith(&job, accounts_[worker].jobs == 0 ? 1 : 0).Covers(wanted);
}

std::optional<Assignment> Dispatcher::TryTake(int worker, const PlanWith& plan_with) {
  const std::scoped_lock lock(mutex_);
  if (aborted_ || (returned_.empty() && !next_)) return std::nullopt;
  Job& first = returned_.empty() ? next_.value() : returned_.front();
  Assert(std::cmp_less_equal(first.LongestPrompt(), total_.nodes),
         "the budget has room for each prompt");
  Assert(first.contexts() == starts_.size(), "a job has the contexts of its engine");
  const Memory planned = plan_with(first);
  if (!HasRoomFor(first, worker, planned)) return std::nullopt;

  Job job = std::move(first);
  const bool has_returned = !returned_.empty();
  if (has_returned) {
    returned_.pop_front();
  } else {
    next_.reset();
    next_ = source_();
  }
  std::vector<SharedPrompt> prompts;
  for (size_t context = 0; context < starts_.size(); ++context) {
    const std::span<const Token> prompt = job.PromptIn(context);
    std::optional<size_t> shared_later;  // For a job that has returned, it is no longer known.
    if (share_starts_ && !has_returned) {
      shared_later = next_ ? std::max(job.SharedLaterIn(context),
                                      CommonStart(prompt, next_->PromptIn(context)))
                           : 0;
    }
    prompts.push_back(starts_[context].Take(prompt, shared_later));
  }
  running_.emplace(++jobs_taken_, worker);
  ++accounts_[worker].jobs;
  accounts_[worker].planned = planned;
  AnnounceChange();
  return Assignment{std::move(job), jobs_taken_, std::move(prompts)};
}

std::optional<Assignment> Dispatcher::Take(int worker, const PlanWith& plan_with) {
  while (!aborted_) {
    const uint64_t seen = changes_;
    if (auto assignment = TryTake(worker, plan_with)) return assignment;
    if (const std::scoped_lock lock(mutex_); returned_.empty() && !next_) break;
    HelpUntilChange(seen);
  }
  return std::nullopt;
}

void Dispatcher::Release(size_t number, std::optional<Job> unfinished) {
  const std::scoped_lock lock(mutex_);
  Account& account = accounts_[running_.extract(number).mapped()];
  if (--account.jobs == 0) account = {};
  if (unfinished) {
    returned_.push_front(std::move(*unfinished));
  } else {
    // The demand may have been that of one unusual job, so it fades.
    demanded_share_ = {demanded_share_.nodes * 15 / 16, demanded_share_.bytes * 15 / 16};
  }
  AnnounceChange();
}

Memory Dispatcher::Share() {
  const std::scoped_lock lock(mutex_);
  return ShareWith(nullptr, 0);
}

void Dispatcher::SetHeld(Account& account, const Memory& held) {
  if (!held.Covers(std::exchange(account.held, held))) AnnounceChange();
}

bool Dispatcher::Hold(int worker, const Memory& planned, const Memory& used) {
  const std::scoped_lock lock(mutex_);
  Account& own = accounts_[worker];
  if (!planned.Covers(std::exchange(own.planned, planned))) AnnounceChange();
  Memory all = used + Memory{.nodes = PromptNodesWith(nullptr)};
  for (const Account& other : accounts_) {
    if (&other != &own) all = all + other.held;
  }
  const bool fits = total_.Covers(all);
  SetHeld(own, fits ? used : Least(own.held, used));
  return fits;
}

void Dispatcher::Demand(int worker, const Memory& needed) {
  const std::scoped_lock lock(mutex_);
  SetHeld(accounts_[worker], Least(accounts_[worker].held, needed));
  const Memory share = ShareWith(nullptr, 0);
  if (share.Covers(needed)) AnnounceChange();  // It has grown since the worker asked.
  // The set is still growing, so it gets half as much again of what it lacks.
  Memory wanted = demanded_share_;
  if (needed.nodes > std::max(share.nodes, wanted.nodes)) wanted.nodes = needed.nodes * 3 / 2;
  if (needed.bytes > std::max(share.bytes, wanted.bytes)) wanted.bytes = needed.bytes * 3 / 2;
  if (std::exchange(demanded_share_, wanted) != wanted) AnnounceChange();
  for (KeptStarts& starts : starts_) {
    if (running_.size() == 1 && starts.DropUnused()) AnnounceChange();
  }
}

bool Dispatcher::IsAlone(int worker) {
  const std::scoped_lock lock(mutex_);
  return accounts_[worker].jobs == running_.size();
}

bool Dispatcher::MustReturn(size_t number) {
  const std::scoped_lock lock(mutex_);
  return running_.size() > 1 && running_.rbegin()->first == number &&
         !ShareWith(nullptr, 0).Covers(demanded_share_);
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
