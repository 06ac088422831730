#include "decodelab/decoding/engine/engine.h"

#include <algorithm>
#include <mutex>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/decoding/engine/joint_info.h"
#include "decodelab/decoding/engine/logit_buffers.h"
#include "decodelab/decoding/engine/scheduler.h"

namespace decodelab {
namespace {

// If more prefixes than this wait for one node, they are shared among threads.
constexpr size_t kPrefixesPerTask = 128;

std::vector<ExpectedSlot> ExpectedSlots(const Step& step, const ModelRunner& runner) {
  std::vector<ExpectedSlot> slots;
  slots.reserve(step.waiting.size());
  for (const WaitingNode& each : step.waiting) {
    size_t own_prompt = 0;
    for (const auto& [set, index] : each.prefixes) {
      own_prompt = std::max(own_prompt, set->prompt_length());
    }
    const Tree& tree = each.prefixes[0].set->tree();
    for (const ContextSlot& slot : each.slots) {
      if (slot.runner != &runner) continue;
      const size_t prompt = slot.context == 0 ? own_prompt : tree.prompt(slot.context).size();
      slots.push_back({slot.slot, static_cast<int32_t>(prompt)});
    }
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

// Owns a runner of each model, and runs the steps that its scheduler plans.
class Worker {
 public:
  Worker(SharedByWorkers& shared, int index)
      : shared_(shared),
        engine_(shared.engine),
        index_(index),
        contexts_(engine_, shared.thread_pool),
        scheduler_(engine_, shared.dispatcher, index, contexts_),
        histories_(engine_.budget.nodes / engine_.budget.workers),
        logits_(contexts_, engine_.budget.logit_rows) {
    if (overlaps_) other_logits_.emplace(contexts_, engine_.budget.logit_rows);
  }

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
  void RunStep(Step& step) {
    // A step can take seconds, so its effort is reported as its batches finish.
    effort_per_row_ =
        step.effort / static_cast<double>(step.new_slots.size() + step.waiting.size());
    histories_.StartStep();
    for (const auto& [model, runner, contexts] : contexts_.runners()) {
      runner->Expect(ExpectedSlots(step, *runner));
    }
    if (overlaps_) {
      RunOverlapping(step);
    } else {
      for (const Stage& stage : StagesOf(step, /*takes_turns=*/false)) Visit(Start(stage));
    }
    // A strategy touches nothing but its own set, so sets resume in parallel.
    shared_.thread_pool.For(step.sets.size(), [&](size_t i) { step.sets[i]->Resume(); });
    scheduler_.RetireSetsAndJobs();
    Report(scheduler_.TakeWork() += {.steps = 1});
  }

  [[nodiscard]] std::vector<Stage> StagesOf(Step& step, bool takes_turns) const {
    return CutIntoStages(step, engine_.budget.batch_rows, logits_.most_nodes(), takes_turns);
  }

  // While other threads visit one stage, this one queues the next. If no other worker would keep
  // the GPU busy during the last, it queues the first stage of the next step.
  void RunOverlapping(Step& step) {
    const bool takes_turns = step.is_long &&
                             step.waiting.size() >= engine_.model.info().rows_to_take_turns &&
                             shared_.dispatcher.IsAlone(index_);
    const std::vector<Stage> stages = StagesOf(step, takes_turns);
    StartedLogits started = Start(stages[0]);
    for (const Stage& stage : std::span(stages).subspan(1)) {
      StartedLogits next;
      Visit(started, [&] { next = Start(stage); });
      started = std::move(next);
    }
    Visit(started, [&] {
      if (!takes_turns) return;
      const std::vector<ContextSlot> slots = scheduler_.AllocateSuccessors(stages[0].nodes);
      for (const Batch& batch : CutIntoBatches(slots, engine_.budget.batch_rows)) {
        batch.runner->Compute(batch.slots);
      }
    });
  }

  StartedLogits Start(const Stage& stage) {
    for (const Batch& batch : stage.batches) {
      batch.runner->Compute(batch.slots);
      if (contexts_.Publish(*batch.runner, batch.slots)) shared_.dispatcher.AnnounceChange();
      Report({.effort = effort_per_row_ * static_cast<double>(batch.slots.size())});
    }
    if (stage.nodes.empty()) return {};
    if (other_logits_) std::swap(logits_, *other_logits_);
    return logits_.Start(stage.nodes);
  }

  // This thread does `meanwhile`, and then joins in.
  void Visit(const StartedLogits& stage, const std::function<void()>& meanwhile = {}) {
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
    const auto visit = [&](size_t i) {
      const auto& [row, prefixes] = tasks[i];
      for (const auto& wait : stage.waits) wait();
      const WaitingNode& waiting = stage.nodes[row];
      VisitNode(*waiting.node, ContextRows(stage.rows[row]), prefixes, *waiting.slots[0].runner,
                histories_);
    };
    shared_.thread_pool.For(tasks.size(), visit, meanwhile);
    Report({.visited_rows = std::ssize(stage.nodes),
            .effort = effort_per_row_ * static_cast<double>(stage.nodes.size())});
  }

  // on_progress may write to a disk, so a worker goes on without it if another is there already.
  void Report(WorkDone work, bool must_show = false) {
    work.model_rows = contexts_.rows() - std::exchange(reported_rows_, contexts_.rows());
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
  Contexts contexts_;
  Scheduler scheduler_;  // It comes after the runners, to which it releases its slots.
  HistoryPool histories_;
  // Hidden vectors are fetched as soon as they are computed, which leaves nothing to overlap.
  bool overlaps_ = engine_.JointInfo().queues_work && !engine_.budget.keeps_hidden;
  LogitBuffers logits_;
  std::optional<LogitBuffers> other_logits_;  // These fill while those are read, if it overlaps.
  double effort_per_row_ = 0;
  int64_t reported_rows_ = 0;
};

}  // namespace

std::vector<const Model*> Engine::Models() const {
  std::vector<const Model*> models{&model};
  models.insert(models.end(), others.begin(), others.end());
  return models;
}

ModelInfo Engine::JointInfo() const {
  std::vector<const ModelInfo*> infos;
  for (const Model* each : Models()) infos.push_back(&each->info());
  return JoinModels(infos);
}

// A kill loses what is under way, so only a long run has more than the least batch that is
// efficient. With short sequences that is a full one, since it takes no time. With long ones, a
// CPU makes do with the rows at which its products come within a few percent of their best.
size_t Engine::RowTarget(bool is_long) const {
  constexpr size_t kPartsOfRun = 16;
  constexpr size_t kRowsPerThread = 16;
  const ModelInfo info = JointInfo();
  const size_t full_batch = info.full_batch;
  size_t least = full_batch;
  if (is_long && !info.gpu) {
    least = std::min(kRowsPerThread * CeilDiv(threads, budget.workers), full_batch / 2);
  }
  return std::clamp(total_width.value_or(0) / budget.workers / kPartsOfRun, least, 4 * full_batch);
}

WorkDone Engine::Run(JobSource jobs) const {
  ThreadPool thread_pool(threads);
  Dispatcher dispatcher(std::move(jobs), 1 + others.size(), budget, /*share_starts=*/kv_cache,
                        thread_pool);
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
