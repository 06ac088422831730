#include "decodelab/decoding/engine/engine.h"

#include <algorithm>
#include <mutex>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/decoding/engine/scheduler.h"

namespace decodelab {
namespace {

// If more prefixes than this wait for one node, they are shared among threads.
constexpr size_t kPrefixesPerTask = 128;

std::unique_ptr<ModelRunner> NewRunner(const Engine& engine, ThreadPool& thread_pool) {
  std::unique_ptr<ModelRunner> runner = engine.model.NewRunner(thread_pool);
  const Budget& budget = engine.budget;
  runner->set_limits({budget.nodes, budget.pass_bytes, budget.batch_rows, budget.idle_gpu_bytes,
                      budget.keeps_hidden});
  // A model that runs by sequences was opened without a cache of its own.
  if (engine.kv_cache || engine.model.info().sequences) return runner;
  return WithoutCache(std::move(runner), budget.batch_rows);
}

std::vector<ExpectedSlot> ExpectedSlots(const Step& step) {
  std::vector<ExpectedSlot> slots;
  slots.reserve(step.waiting.size());
  for (const WaitingNode& each : step.waiting) {
    size_t longest = 0;
    for (const auto& [set, index] : each.prefixes) {
      longest = std::max(longest, set->prompt_length());
    }
    slots.push_back({each.node->slot, static_cast<int32_t>(longest)});
  }
  return slots;
}

struct SharedByWorkers {
  const Engine& engine;
  ThreadPool& thread_pool;
  Dispatcher& dispatcher;
  std::mutex total_mutex{};
  WorkDone total{};
  std::mutex progress_mutex{};  // Held while on_progress runs.
};

// Owns a runner, and runs the steps that its scheduler plans.
class Worker {
 public:
  Worker(SharedByWorkers& shared, int index)
      : shared_(shared),
        engine_(shared.engine),
        index_(index),
        runner_(NewRunner(engine_, shared.thread_pool)),
        prompts_(*runner_),
        scheduler_(engine_, shared.dispatcher, index, *runner_, prompts_),
        histories_(engine_.budget.nodes / engine_.budget.workers) {}

  void Run() {
    Dispatcher& dispatcher = shared_.dispatcher;
    while (!dispatcher.aborted()) {
      const uint64_t seen = dispatcher.changes();
      std::optional<Step> step = scheduler_.Plan();
      if (!step) break;
      if (step->new_slots.empty() && step->waiting.empty()) {
        dispatcher.HelpUntilChange(seen);
      } else {
        RunStep(*step);
      }
    }
    Report(scheduler_.TakeWork(), /*must_show=*/true);
  }

 private:
  // A stage whose logits have been asked for.
  struct StartedStage {
    std::span<const WaitingNode> nodes{};
    std::span<const float> logits{};
    std::function<void()> wait{};
  };

  void RunStep(Step& step) {
    // A step can take seconds, so its effort is reported as its batches finish.
    effort_per_row_ =
        step.effort / static_cast<double>(step.new_slots.size() + step.waiting.size());
    histories_.StartStep();
    runner_->Expect(ExpectedSlots(step));
    if (overlaps_) {
      RunOverlapping(step);
    } else {
      for (const Stage& stage : CutIntoStages(step, engine_.budget, /*takes_turns=*/false)) {
        Visit(Start(stage));
      }
    }
    // A strategy touches nothing but its own set, so sets resume in parallel.
    shared_.thread_pool.For(step.sets.size(), [&](size_t i) { step.sets[i]->Resume(); });
    scheduler_.RetireSetsAndJobs();
    Report(scheduler_.TakeWork() += {.steps = 1});
  }

  // While other threads visit one stage, this one queues the next. If no other worker would keep
  // the GPU busy during the last, it queues the first stage of the next step.
  void RunOverlapping(Step& step) {
    const bool takes_turns = step.is_long &&
                             step.waiting.size() >= engine_.model.info().rows_to_take_turns &&
                             shared_.dispatcher.IsAlone(index_);
    const std::vector<Stage> stages = CutIntoStages(step, engine_.budget, takes_turns);
    StartedStage started = Start(stages[0]);
    for (const Stage& stage : std::span(stages).subspan(1)) {
      StartedStage next;
      Visit(started, [&] { next = Start(stage); });
      started = std::move(next);
    }
    Visit(started, [&] {
      if (!takes_turns) return;
      const std::vector<Slot> slots = scheduler_.AllocateSuccessors(stages[0].nodes);
      for (const auto batch : EvenParts<Slot>(slots, engine_.budget.batch_rows)) {
        runner_->Compute(batch);
      }
    });
  }

  StartedStage Start(const Stage& stage) {
    for (const std::span<const Slot> batch : stage.batches) {
      runner_->Compute(batch);
      if (prompts_.Publish(batch)) shared_.dispatcher.AnnounceChange();
      Report({.effort = effort_per_row_ * static_cast<double>(batch.size())});
    }
    if (stage.nodes.empty()) return {};
    std::vector<Slot> slots;
    for (const WaitingNode& each : stage.nodes) slots.push_back(each.node->slot);
    if (overlaps_) std::swap(logits_, other_logits_);
    const std::span logits(logits_.get(), slots.size() * engine_.model.info().vocabulary);
    return {stage.nodes, logits, runner_->StartLogits(slots, logits)};
  }

  // This thread does `meanwhile`, and then joins in.
  void Visit(const StartedStage& stage, const std::function<void()>& meanwhile = {}) {
    struct VisitTask {
      size_t row;
      std::span<const WaitingPrefix> prefixes;
    };
    std::vector<VisitTask> tasks;
    for (size_t row = 0; row < stage.nodes.size(); ++row) {
      for (const auto part :
           EvenParts<WaitingPrefix>(stage.nodes[row].prefixes, kPrefixesPerTask)) {
        tasks.push_back({row, part});
      }
    }
    const size_t vocabulary = engine_.model.info().vocabulary;
    const auto visit = [&](size_t i) {
      const auto& [row, prefixes] = tasks[i];
      stage.wait();
      VisitNode(*stage.nodes[row].node, stage.logits.subspan(row * vocabulary, vocabulary),
                prefixes, *runner_, histories_);
    };
    shared_.thread_pool.For(tasks.size(), visit, meanwhile);
    Report({.visited_rows = std::ssize(stage.nodes),
            .effort = effort_per_row_ * static_cast<double>(stage.nodes.size())});
  }

  [[nodiscard]] std::shared_ptr<float[]> NewLogitBuffer() const {
    return runner_->NewLogitBuffer(engine_.budget.logit_rows * engine_.model.info().vocabulary);
  }

  // on_progress may write to a disk, so a worker goes on without it if another is there already.
  void Report(WorkDone work, bool must_show = false) {
    work.model_rows = runner_->rows() - std::exchange(reported_rows_, runner_->rows());
    std::unique_lock progress_lock(shared_.progress_mutex, std::try_to_lock);
    if (must_show && !progress_lock) progress_lock.lock();
    WorkDone total;
    {
      const std::scoped_lock lock(shared_.total_mutex);
      total = shared_.total += work;
    }
    if (progress_lock && engine_.on_progress) engine_.on_progress(total);
    ThrowIfInterrupted();
  }

  SharedByWorkers& shared_;
  const Engine& engine_;
  int index_;
  std::unique_ptr<ModelRunner> runner_;
  // These two come after the runner, to which they release their slots.
  PromptCache prompts_;
  Scheduler scheduler_;
  HistoryPool histories_;
  // Hidden vectors are fetched as soon as they are computed, which leaves nothing to overlap.
  bool overlaps_ = engine_.model.info().queues_work && !engine_.budget.keeps_hidden;
  std::shared_ptr<float[]> logits_ = NewLogitBuffer();  // [logit_rows][vocabulary]
  std::shared_ptr<float[]> other_logits_ = overlaps_ ? NewLogitBuffer() : nullptr;
  double effort_per_row_ = 0;
  int64_t reported_rows_ = 0;
};

}  // namespace

// A kill loses what is under way, so only a long run has more than the least batch that is
// efficient. With short sequences that is a full one, since it takes no time. With long ones, a
// CPU makes do with the rows at which its products come within a few percent of their best.
size_t Engine::RowTarget(bool is_long) const {
  constexpr size_t kPartsOfRun = 16;
  constexpr size_t kRowsPerThread = 16;
  const size_t full_batch = model.info().full_batch;
  size_t least = full_batch;
  if (is_long && !model.info().gpu) {
    least = std::min(kRowsPerThread * CeilDiv(threads, budget.workers), full_batch / 2);
  }
  return std::clamp(total_width.value_or(0) / budget.workers / kPartsOfRun, least, 4 * full_batch);
}

WorkDone Engine::Run(JobSource jobs) const {
  ThreadPool thread_pool(threads);
  Dispatcher dispatcher(std::move(jobs), budget, /*share_starts=*/kv_cache, thread_pool);
  SharedByWorkers shared{*this, thread_pool, dispatcher};
  thread_pool.Run(budget.workers, [&](int index) {
    try {
      Worker(shared, index).Run();
    } catch (...) {
      dispatcher.Abort();
      throw;
    }
  });
  return shared.total;
}

}  // namespace decodelab
