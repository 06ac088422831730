#include "decodelab/decoding/engine/engine.h"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/decoding/engine/running_job.h"
#include "decodelab/decoding/engine/visit.h"

namespace decodelab {
namespace {

// If more prefixes than this wait for one node, they are shared among threads.
constexpr size_t kPrefixesPerTask = 128;

// A worker takes no more jobs once it expects this many rows a step. More than a full batch is a
// little faster, but a kill loses the jobs under way. So the target is higher only in a long run.
size_t RowTarget(const Engine& engine) {
  constexpr size_t kPartsOfShare = 16;
  const size_t share = engine.total_width.value_or(0) / engine.budget.workers;
  const size_t full_batch = engine.model.info().full_batch;
  return std::clamp(share / kPartsOfShare, full_batch, 4 * full_batch);
}

// Calls body(part) on even parts of at most `most` items, as a small last one would be slow.
template <class T, class F>
void InParts(const std::vector<T>& items, size_t most, F body) {
  const size_t parts = CeilDiv(items.size(), most);
  for (size_t i = 0; i < parts; ++i) {
    const size_t begin = items.size() * i / parts;
    const size_t end = items.size() * (i + 1) / parts;
    body(std::span(items).subspan(begin, end - begin));
  }
}

std::unique_ptr<ModelRunner> NewRunner(const Engine& engine, ThreadPool& thread_pool) {
  std::unique_ptr<ModelRunner> runner = engine.model.NewRunner(thread_pool);
  runner->set_limits({engine.budget.nodes, engine.budget.pass_bytes});
  if (engine.kv_cache) return runner;
  return WithoutCache(std::move(runner), engine.budget.batch_rows);
}

struct SharedByWorkers {
  const Engine& engine;
  ThreadPool& thread_pool;
  Dispatcher& dispatcher;
  std::mutex mutex{};  // Guards `total`, and the calls of on_progress.
  WorkDone total{};
};

// Owns a runner and the jobs that it has taken, and advances all their sets in step.
class Worker {
 public:
  explicit Worker(SharedByWorkers& shared)
      : shared_(shared),
        engine_(shared.engine),
        runner_(NewRunner(engine_, shared.thread_pool)),
        prompts_(*runner_) {}

  void Run() {
    Dispatcher& dispatcher = shared_.dispatcher;
    while (!dispatcher.aborted()) {
      const uint64_t seen = dispatcher.changes();
      PlanStep();
      if (jobs_.empty()) break;
      if (new_slots_.empty() && waiting_.empty()) {
        dispatcher.HelpUntilChange(seen);  // Other workers are computing its prompts' starts.
      } else {
        RunStep();
      }
    }
    Report(0);
  }

 private:
  // A node whose logits are wanted in this step, with the prefixes that want them.
  struct WaitingNode {
    const Node* node;
    std::vector<WaitingPrefix> prefixes{};
  };

  // Collects the next step's work, and takes jobs until there is enough. It ends with no job only
  // if none is left to take.
  void PlanStep() {
    new_slots_.clear();
    waiting_.clear();
    step_effort_ = 0;
    expected_rows_ = 0;
    postponed_rows_ = 0;
    for (RunningJob& job : jobs_) AddToStep(job);
    jobs_.remove_if([](const RunningJob& job) { return job.done(); });

    while (!HasEnoughWork()) {
      std::optional<Assignment> taken = TakeJob();
      if (!taken) return;
      RunningJob& job = jobs_.emplace_back(std::move(*taken), *runner_, prompts_,
                                           shared_.dispatcher, engine_.pieces);
      AddToStep(job);
      if (job.done()) jobs_.pop_back();
    }
  }

  // A worker waits for a job only if it has none. It first frees all its memory, so that a job
  // which needs the whole budget can start.
  std::optional<Assignment> TakeJob() {
    std::optional<Assignment> taken = shared_.dispatcher.TryTake();
    if (taken || !jobs_.empty()) return taken;
    prompts_.DropKept();
    return shared_.dispatcher.Take();
  }

  [[nodiscard]] bool HasEnoughWork() const {
    const size_t full_batch = engine_.model.info().full_batch;
    return new_slots_.size() + postponed_rows_ >= full_batch || waiting_.size() >= full_batch ||
           expected_rows_ >= static_cast<double>(RowTarget(engine_));
  }

  void AddToStep(RunningJob& job) {
    do {
      job.Admit();
      RetireSets(job);
    } while (job.sets().empty() && !job.done());
    if (job.done()) {
      if (job.load().steps < RowForecast::kSettlingSteps) forecast_.Learn(job.load());
      return;
    }
    if (!job.begun() && !AddPromptToStep(job)) return;
    job.Resolve();
    job.CountStep(AddWaitingNodes(job));
    if (job.load().steps == RowForecast::kSettlingSteps) forecast_.Learn(job.load());
    expected_rows_ += forecast_.Rows(job.load());
  }

  // Returns false if the job must sit this step out, while another worker computes its start. Its
  // rows still count towards the target. Otherwise this worker would take every job with that
  // start.
  bool AddPromptToStep(RunningJob& job) {
    if (prompts_.Allocate(job.tree().prompt(), new_slots_)) {
      for (const auto& each : job.UnreadPromptNodes()) runner_->SkipOutputs(each->node->slot);
      step_effort_ += static_cast<double>(job.new_prompt_tokens());
      return true;
    }
    postponed_rows_ += job.new_prompt_tokens();
    expected_rows_ += forecast_.Rows({.rows = 1, .sequences = job.live()});
    return false;
  }

  // Returns how many were added.
  size_t AddWaitingNodes(RunningJob& job) {
    const size_t first = waiting_.size();
    std::unordered_map<const Node*, size_t> index_of;  // In `waiting_`.
    for (const auto& set : job.sets()) {
      step_effort_ += set->TakeEffort();
      for (size_t i = 0; i < set->waiting().size(); ++i) {
        Node& node = *set->waiting()[i].state().node;
        const auto [entry, is_new] = index_of.try_emplace(&node, waiting_.size());
        if (is_new) waiting_.push_back({&node});
        waiting_[entry->second].prefixes.push_back({set.get(), i});
        job.tree().Allocate(node, new_slots_);
      }
    }
    // Sorting puts prefixes with equal transforms side by side, so that they share one
    // distribution. Among them, those of one cell are side by side, so that they share its mask.
    for (WaitingNode& each : std::span(waiting_).subspan(first)) {
      std::ranges::sort(each.prefixes, {}, [](const WaitingPrefix& prefix) {
        const GenerationConfig& config = prefix.set->config();
        return std::pair(config.chain.id(), reinterpret_cast<uintptr_t>(&config));
      });
    }
    return waiting_.size() - first;
  }

  void RunStep() {
    // A step can take seconds, so its effort is reported as its batches finish.
    const double effort_per_row =
        step_effort_ / static_cast<double>(new_slots_.size() + waiting_.size());
    InParts(new_slots_, engine_.budget.batch_rows, [&](std::span<const Slot> batch) {
      runner_->Compute(batch);
      if (prompts_.Publish(batch)) shared_.dispatcher.AnnounceChange();
      Report(effort_per_row * static_cast<double>(batch.size()));
    });
    InParts(waiting_, engine_.budget.logit_rows, [&](std::span<const WaitingNode> batch) {
      Visit(batch);
      Report(effort_per_row * static_cast<double>(batch.size()));
    });
    ResumeSets();
    Report(0);
  }

  void Visit(std::span<const WaitingNode> batch) {
    struct VisitTask {
      size_t row;
      std::span<const WaitingPrefix> prefixes;
    };
    std::vector<Slot> slots;
    std::vector<VisitTask> tasks;
    for (size_t row = 0; row < batch.size(); ++row) {
      slots.push_back(batch[row].node->slot);
      InParts(batch[row].prefixes, kPrefixesPerTask,
              [&](std::span<const WaitingPrefix> prefixes) { tasks.push_back({row, prefixes}); });
    }
    const ModelInfo& info = engine_.model.info();
    const std::span logits(logits_.get(), batch.size() * info.vocabulary);
    runner_->Logits(slots, logits);
    shared_.thread_pool.For(tasks.size(), [&](size_t i) {
      const auto& [row, prefixes] = tasks[i];
      VisitNode(*batch[row].node, logits.subspan(row * info.vocabulary, info.vocabulary), prefixes,
                *runner_);
    });
  }

  // A strategy touches nothing but its own set, so sets resume in parallel.
  void ResumeSets() {
    std::vector<RunningSet*> sets;
    for (const RunningJob& job : jobs_) {
      if (!job.begun()) continue;
      for (const auto& set : job.sets()) sets.push_back(set.get());
    }
    shared_.thread_pool.For(sets.size(), [&](size_t i) { sets[i]->Resume(); });
    for (RunningJob& job : jobs_) RetireSets(job);
  }

  // Counts the sets' work, and drops those that are done.
  void RetireSets(RunningJob& job) {
    for (const auto& set : job.sets()) {
      unreported_.effort += set->TakeEffort();
      unreported_.generated_tokens += set->generated_tokens();
    }
    job.Retire();
  }

  void Report(double effort) {
    const std::scoped_lock lock(shared_.mutex);
    shared_.total.effort += effort + unreported_.effort;
    shared_.total.generated_tokens += unreported_.generated_tokens;
    shared_.total.model_rows += runner_->rows() - reported_rows_;
    reported_rows_ = runner_->rows();
    unreported_ = {};
    if (engine_.on_progress) engine_.on_progress(shared_.total);
    ThrowIfInterrupted();
  }

  SharedByWorkers& shared_;
  const Engine& engine_;
  std::unique_ptr<ModelRunner> runner_;
  // These two come after the runner, to which they release their slots.
  PromptCache prompts_;
  std::list<RunningJob> jobs_;
  RowForecast forecast_;
  std::shared_ptr<float[]> logits_ =  // [logit_rows][vocabulary]
      runner_->NewLogitBuffer(engine_.budget.logit_rows * engine_.model.info().vocabulary);

  // The step that is being planned or run.
  std::vector<Slot> new_slots_;  // Still to be computed, parents first.
  std::vector<WaitingNode> waiting_;
  double expected_rows_ = 0;   // Of each step, once the jobs have settled.
  size_t postponed_rows_ = 0;  // Of the prompts that wait for another worker.
  double step_effort_ = 0;

  WorkDone unreported_;
  int64_t reported_rows_ = 0;
};

}  // namespace

WorkDone Engine::Run(JobSource jobs) const {
  ThreadPool thread_pool(threads);
  Dispatcher dispatcher(std::move(jobs), budget, /*share_starts=*/kv_cache, thread_pool);
  SharedByWorkers shared{*this, thread_pool, dispatcher};
  thread_pool.Run(budget.workers, [&](int /*index*/) {
    try {
      Worker(shared).Run();
    } catch (...) {
      dispatcher.Abort();
      throw;
    }
  });
  return shared.total;
}

}  // namespace decodelab
