#include "decodelab/engine/engine.h"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "decodelab/base/arithmetic.h"
#include "decodelab/engine/running_job.h"
#include "decodelab/engine/visit.h"
#include "decodelab/system/interrupts.h"

namespace decodelab {
namespace {

// From about this many rows on, the products run near the processor's peak.
constexpr size_t kFullBatch = 128;
// A node with more waiters than this is shared among threads.
constexpr size_t kWaitersAtOnce = 128;

// body(first, count) over even parts of at most `most`, as a small last one would be slow.
template <class F>
void InParts(size_t total, size_t most, F body) {
  const size_t parts = CeilDiv(total, most);
  for (size_t i = 0; i < parts; ++i) {
    body(total * i / parts, total * (i + 1) / parts - total * i / parts);
  }
}

struct Shared {
  const Engine& engine;
  ThreadPool& thread_pool;
  Dispatcher& dispatcher;
  std::atomic<int> without_job;  // Workers that have yet to get their first.
  std::mutex mutex{};
  WorkDone total{};
};

// Owns a runner and the jobs that it has taken, and advances all their sets in step.
class Worker {
 public:
  explicit Worker(Shared& shared)
      : shared_(shared),
        engine_(shared.engine),
        runner_(engine_.model.NewRunner(shared.thread_pool)) {
    if (!engine_.kv_cache) runner_ = WithoutCache(std::move(runner_), engine_.budget.batch_rows);
  }

  void Run() {
    while (!shared_.dispatcher.aborted() && Gather()) {
      // A step can take seconds, so its effort is reported as its parts finish.
      const auto share = [&](size_t rows) {
        return step_effort_ * static_cast<double>(rows) /
               static_cast<double>(fresh_.size() + stops_.size());
      };
      InParts(fresh_.size(), engine_.budget.batch_rows, [&](size_t first, size_t count) {
        runner_->Compute(std::span(fresh_).subspan(first, count));
        Report(share(count));
      });
      InParts(stops_.size(), engine_.budget.logit_rows, [&](size_t first, size_t count) {
        Visit(std::span(stops_).subspan(first, count));
        Report(share(count));
      });
      Resume();
    }
    Report(0);
  }

 private:
  // A node that sets wait for.
  struct Stop {
    const Node* node;
    std::vector<Waiter> waiters{};
  };

  // Collects the next step's work, taking jobs until the batch is full. False if there is none.
  bool Gather() {
    fresh_.clear();
    stops_.clear();
    step_effort_ = 0;
    lanes_ = 0;
    for (RunningJob& job : jobs_) Collect(job);
    while (true) {
      jobs_.remove_if([](const RunningJob& job) { return job.done(); });
      if (std::max(fresh_.size(), stops_.size()) >= kFullBatch) return true;
      // A wide job soon fills a batch by itself, so other workers get theirs first.
      if (lanes_ >= kFullBatch && shared_.without_job + shared_.thread_pool.helpers() > 0) {
        return true;
      }
      auto taken = jobs_.empty() ? shared_.dispatcher.Take() : shared_.dispatcher.TryTake();
      if (!std::exchange(started_, true)) --shared_.without_job;
      if (!taken) return !jobs_.empty();
      Collect(jobs_.emplace_back(std::move(*taken), *runner_, shared_.dispatcher, engine_.pieces));
      step_effort_ += static_cast<double>(jobs_.back().prompt_length());
    }
  }

  void Collect(RunningJob& job) {
    do {
      job.Admit();
      Account(job);
    } while (job.sets().empty() && !job.done());
    job.Resolve();

    const size_t first = stops_.size();
    std::unordered_map<const Node*, size_t> places;
    for (const auto& set : job.sets()) {
      lanes_ += set->lanes();
      step_effort_ += set->TakeEffort();
      for (size_t i = 0; i < set->waiting().size(); ++i) {
        Node& node = *set->waiting()[i].state().node;
        const auto [place, is_new] = places.try_emplace(&node, stops_.size());
        if (is_new) stops_.push_back({&node});
        stops_[place->second].waiters.push_back({set.get(), i});
        job.tree().Allocate(node, fresh_);
      }
    }
    for (Stop& stop : std::span(stops_).subspan(first)) {
      std::ranges::sort(stop.waiters, {},
                        [](const Waiter& w) { return w.set->config().chain.id(); });
    }
  }

  void Visit(std::span<const Stop> stops) {
    const ModelInfo& info = engine_.model.info();
    std::vector<Slot> slots;
    std::vector<std::pair<size_t, std::span<const Waiter>>> parts;
    for (const Stop& stop : stops) {
      InParts(stop.waiters.size(), kWaitersAtOnce, [&](size_t first, size_t count) {
        parts.emplace_back(slots.size(), std::span(stop.waiters).subspan(first, count));
      });
      slots.push_back(stop.node->slot);
    }
    const std::span logits(logits_.get(), stops.size() * info.vocabulary);
    runner_->Logits(slots, logits);
    shared_.thread_pool.For(parts.size(), [&](size_t i) {
      const auto& [row, waiters] = parts[i];
      VisitNode(*stops[row].node, logits.subspan(row * info.vocabulary, info.vocabulary), waiters,
                *runner_, info);
    });
  }

  // A strategy touches nothing but its own set, so sets resume in parallel.
  void Resume() {
    std::vector<RunningSet*> sets;
    for (const RunningJob& job : jobs_) {
      for (const auto& set : job.sets()) sets.push_back(set.get());
    }
    shared_.thread_pool.For(sets.size(), [&](size_t i) { sets[i]->Resume(); });
    for (RunningJob& job : jobs_) Account(job);
    Report(0);
  }

  void Account(RunningJob& job) {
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
    shared_.total.model_rows += runner_->rows() - std::exchange(reported_rows_, runner_->rows());
    unreported_ = {};
    if (engine_.on_progress) engine_.on_progress(shared_.total);
    ThrowIfInterrupted();
  }

  Shared& shared_;
  const Engine& engine_;
  std::unique_ptr<ModelRunner> runner_;
  std::list<RunningJob> jobs_;
  // Not a vector, which would touch every page.
  std::unique_ptr<float[]> logits_ = std::make_unique_for_overwrite<float[]>(
      engine_.budget.logit_rows * engine_.model.info().vocabulary);

  std::vector<Slot> fresh_;
  std::vector<Stop> stops_;
  size_t lanes_ = 0;
  bool started_ = false;

  double step_effort_ = 0;
  WorkDone unreported_;
  int64_t reported_rows_ = 0;
};

}  // namespace

WorkDone Engine::Run(JobSource jobs) const {
  ThreadPool thread_pool(threads);
  Dispatcher dispatcher(std::move(jobs), budget.nodes, thread_pool);
  Shared shared{*this, thread_pool, dispatcher, budget.workers};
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
