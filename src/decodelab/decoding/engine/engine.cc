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
        runner_(NewRunner(engine_, shared.thread_pool)),
        prompts_(*runner_),
        scheduler_(engine_, shared.dispatcher, index, *runner_, prompts_),
        histories_(engine_.budget.nodes / engine_.budget.workers) {}

  void Run() {
    Dispatcher& dispatcher = shared_.dispatcher;
    while (!dispatcher.aborted()) {
      const uint64_t seen = dispatcher.changes();
      const std::optional<Step> step = scheduler_.Plan();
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
  void RunStep(const Step& step) {
    // A step can take seconds, so its effort is reported as its batches finish.
    const double effort_per_row =
        step.effort / static_cast<double>(step.new_slots.size() + step.waiting.size());
    InParts(step.new_slots, engine_.budget.batch_rows, [&](std::span<const Slot> batch) {
      runner_->Compute(batch);
      if (prompts_.Publish(batch)) shared_.dispatcher.AnnounceChange();
      Report({.effort = effort_per_row * static_cast<double>(batch.size())});
    });
    histories_.StartStep();
    InParts(step.waiting, engine_.budget.logit_rows, [&](std::span<const WaitingNode> batch) {
      Visit(batch);
      Report({.visited_rows = std::ssize(batch),
              .effort = effort_per_row * static_cast<double>(batch.size())});
    });
    // A strategy touches nothing but its own set, so sets resume in parallel.
    shared_.thread_pool.For(step.sets.size(), [&](size_t i) { step.sets[i]->Resume(); });
    scheduler_.RetireSetsAndJobs();
    Report(scheduler_.TakeWork() += {.steps = 1});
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
                *runner_, histories_);
    });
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
  std::unique_ptr<ModelRunner> runner_;
  // These two come after the runner, to which they release their slots.
  PromptCache prompts_;
  Scheduler scheduler_;
  HistoryPool histories_;
  std::shared_ptr<float[]> logits_ =  // [logit_rows][vocabulary]
      runner_->NewLogitBuffer(engine_.budget.logit_rows * engine_.model.info().vocabulary);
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
