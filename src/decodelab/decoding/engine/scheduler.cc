// How a step is filled.
#include "decodelab/decoding/engine/scheduler.h"

#include <algorithm>
#include <unordered_map>

namespace decodelab {
namespace {

// A job starts sets together until this many sequences are alive: enough to fill batches, and for
// the cells of a repeat to advance in step.
constexpr size_t kMostLiveInJob = 2048;

// Sorting puts prefixes with equal mixes and transforms side by side, so that they share one
// distribution. Among them, those of one cell are side by side, so that they share its mask.
void SortByTransforms(std::vector<WaitingPrefix>& prefixes) {
  std::ranges::sort(prefixes, {}, [](const WaitingPrefix& prefix) {
    const GenerationConfig& config = prefix.set->config();
    return std::tuple(config.mix.id(), config.chain.id(), reinterpret_cast<uintptr_t>(&config));
  });
}

}  // namespace

Scheduler::Scheduler(const Engine& engine, Dispatcher& dispatcher, int worker, Contexts& contexts)
    : engine_(engine), dispatcher_(dispatcher), worker_(worker), contexts_(contexts) {}

std::optional<Step> Scheduler::Plan() {
  while (!jobs_.empty() && dispatcher_.MustReturn(jobs_.back().number())) ReturnLastJob();
  Draft draft{Selection(model_, lengths_, engine_.RowTarget(/*is_long=*/true)),
              dispatcher_.Share()};
  RestartSetsBeyond(draft.share.bytes);
  for (const RunningJob& job : jobs_) {
    draft.planned_bytes += job.bytes();
    for (const auto& set : job.sets()) draft.planned_bytes += set->planned_bytes();
  }

  for (RunningJob& job : jobs_) AddJob(job, draft);
  RetireSetsAndJobs();
  TakeJobs(draft);
  if (jobs_.empty()) return std::nullopt;
  ReturnIdleJobs(draft);

  Step step{.is_long = draft.selection.has_long()};
  if (!MakeRoom(draft)) return step;
  for (RunningJob& job : jobs_) AddToStep(job, step);
  return step;
}

void Scheduler::AddJob(RunningJob& job, Draft& draft) {
  StartSets(job, draft);
  Selection& selection = draft.selection;
  const size_t rows_before = selection.rows();
  const int64_t nodes_before = selection.nodes();
  selection.Add(job, draft.share.nodes);
  const size_t rows = selection.rows() - rows_before;
  if (rows == 0) return;

  if (!job.has_prompts()) draft.prompt_rows += job.new_prompt_tokens();
  size_t sequences = 0;
  for (const auto& set : job.sets()) sequences += set->config().most_live();
  // A step that leaves prefixes out says nothing about how many the job has.
  if (!selection.is_cut()) job.load = {job.has_prompts() ? job.load.steps + 1 : 1, rows, sequences};
  if (!selection.is_cut() && job.load.steps == RowForecast::kSettlingSteps) rows_.Learn(job.load);
  const double expected_rows = rows_.Rows({job.load.steps, rows, sequences});
  const auto nodes = static_cast<double>(selection.nodes() - nodes_before);
  draft.expected_rows += expected_rows;
  draft.expected_nodes += static_cast<int64_t>(nodes * expected_rows / static_cast<double>(rows));
}

void Scheduler::StartSets(RunningJob& job, Draft& draft) {
  if (job.next_request() == nullptr) return;
  // Sets that start together reach their shared nodes in the same step, and so share the output
  // layer too. So the next sets wait until most of the running sequences have ended.
  size_t live = 0;
  for (const auto& set : job.sets()) live += set->live_sequences();
  if (live > kMostLiveInJob / 8) return;
  while (job.next_request() != nullptr && live < kMostLiveInJob && !draft.is_out_of_bytes) {
    const GenerationConfig& config = *job.next_request()->config;
    const size_t length = lengths_.Length(config, job.next_request()->prompt_length);
    if (draft.planned_bytes + SetBytes(config, length) > draft.share.bytes) {
      draft.is_out_of_bytes =
          std::ranges::any_of(jobs_, [](const RunningJob& each) { return !each.sets().empty(); });
      if (draft.is_out_of_bytes) return;
    }
    const RunningSet& set = job.StartSet(length);
    if (set.done()) {
      RetireSets(job);
      continue;
    }
    draft.planned_bytes += set.planned_bytes();
    live += config.most_live();
  }
}

void Scheduler::RetireSets(RunningJob& job) {
  for (const auto& set : job.sets()) {
    if (!set->done()) continue;
    lengths_.Learn(*set);
    efforts_.AddEnded(*set);
  }
  job.DropFinishedSets();
}

void Scheduler::RetireSetsAndJobs() {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    RetireSets(*job);
    if (!job->done()) {
      ++job;
      continue;
    }
    if (job->load.steps < RowForecast::kSettlingSteps) rows_.Learn(job->load);
    const size_t number = job->number();
    job = jobs_.erase(job);
    dispatcher_.Release(number);
  }
}

// It ends with no job only if none is left to take.
void Scheduler::TakeJobs(Draft& draft) {
  const Dispatcher::PlanWith plan_with = [&](const Job& job) {
    Memory planned{draft.expected_nodes, draft.planned_bytes + JobBytes(job)};
    if (job.sets.empty()) return planned;
    const SetRequest& first = job.sets[0];
    return planned +
           MemoryOfSet(*first.config, lengths_.Length(*first.config, first.prompt_length));
  };
  while (jobs_.empty() || !HasEnoughWork(draft)) {
    std::optional<Assignment> taken = dispatcher_.TryTake(worker_, plan_with);
    if (!taken && jobs_.empty()) {
      // A worker that waits holds no memory, so that a job which needs it all can go on.
      if (contexts_.DropKept()) dispatcher_.AnnounceChange();
      taken = dispatcher_.Take(worker_, plan_with);
    }
    if (!taken) return;
    RunningJob& job = jobs_.emplace_back(std::move(*taken), contexts_, engine_.pieces);
    taken.reset();
    draft.share = dispatcher_.Share();
    draft.planned_bytes += job.bytes();
    AddJob(job, draft);
    if (!job.done()) continue;
    draft.planned_bytes -= job.bytes();
    RetireSetsAndJobs();
  }
}

// A job counts even if it must wait for another worker to compute its start. Otherwise this worker
// would take every job with that start.
bool Scheduler::HasEnoughWork(const Draft& draft) const {
  const Selection& selection = draft.selection;
  if (selection.is_cut() || draft.is_out_of_bytes) return true;
  const size_t target = engine_.RowTarget(selection.has_long());
  const size_t full_batch = model_.full_batch;
  return selection.rows() + draft.prompt_rows >=
             std::max(full_batch, selection.has_long() ? target : 0) ||
         draft.expected_rows >= static_cast<double>(target);
}

void Scheduler::AddToStep(RunningJob& job, Step& step) {
  if (!job.HasGrants()) return;
  if (!job.has_prompts()) {
    if (!job.AllocatePrompts(step.new_slots)) return;
    step.effort += static_cast<double>(job.new_prompt_tokens());
  }
  const size_t first = step.waiting.size();
  std::unordered_map<const Node*, size_t> index_of;  // In step.waiting.
  for (const auto& set : job.sets()) {
    if (set->granted().empty()) continue;
    step.sets.push_back(set.get());
    step.effort += set->RecordStep();
    lengths_.Learn(*set);
    for (size_t i = 0; i < set->granted().size(); ++i) {
      Node& node = *set->granted()[i].state().node;
      const auto [entry, is_new] = index_of.try_emplace(&node, step.waiting.size());
      if (is_new) step.waiting.push_back({&node});
      WaitingNode& waiting = step.waiting[entry->second];
      waiting.prefixes.push_back({set.get(), i});
      for (const size_t context : set->config().contexts) {
        if (std::ranges::count(waiting.slots, context, &ContextSlot::context) > 0) continue;
        waiting.slots.push_back(job.tree().Allocate(node, context, step.new_slots));
      }
    }
  }
  for (WaitingNode& each : std::span(step.waiting).subspan(first)) SortByTransforms(each.prefixes);
}

}  // namespace decodelab
