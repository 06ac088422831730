#include "decodelab/run/execute.h"

#include <algorithm>
#include <ranges>

#include "decodelab/base/arithmetic.h"
#include "decodelab/engine/row_forecast.h"
#include "decodelab/run/scoring.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// All of a prompt's repeats share one tree, up to this many sets. Their requests take memory.
constexpr size_t kMostSetsInJob = 1 << 15;

// Walks one model's share of the work, a prompt and a block of repeats at a time.
class Blocks {
 public:
  Blocks(const Execution& execution, size_t model)
      : execution_(execution), model_(model), prompt_(execution.shard.index) {}

  // The wanted sets of the next block that has any; none at the end.
  std::vector<SetId> Next() {
    const Plan& plan = execution_.plan;
    std::vector<SetId> ids;
    while (ids.empty() && input_ < plan.set_index.inputs.size()) {
      const Input& input = plan.set_index.inputs[input_];
      if (input.model != model_ || prompt_ >= input.prompts.size()) {
        ++input_;
        prompt_ = execution_.shard.index;
        continue;
      }
      const size_t repeats = plan.MostRepeats(input_);
      const size_t last =
          std::min(repeats, repeat_ + CeilDiv(kMostSetsInJob, plan.CellsOf(input_).size()));
      plan.ForEachSet(input_, prompt_, repeat_, last, [&](const SetId& id) {
        ++seen_;
        if (execution_.wanted(id)) ids.push_back(id);
      });
      repeat_ = last;
      if (repeat_ == repeats) {
        repeat_ = 0;
        prompt_ += execution_.shard.count;
      }
    }
    return ids;
  }
  [[nodiscard]] size_t seen() const { return seen_; }

 private:
  const Execution& execution_;
  size_t model_;
  size_t input_ = 0;
  size_t prompt_;
  size_t repeat_ = 0;
  size_t seen_ = 0;
};

const InputPrompt& PromptOf(const Plan& plan, const SetId& id) {
  return plan.set_index.inputs[id.input].prompts[id.prompt];
}

const GenerationConfig& ConfigOf(const Plan& plan, const SetId& id, ScoringConfigs& scoring) {
  return id.cell ? plan.configs[*id.cell] : scoring.ForLength(PromptOf(plan, id).tokens.size() - 1);
}

Job MakeJob(const Execution& execution, const std::vector<SetId>& ids, const ModelSource& model,
            ScoringConfigs& scoring) {
  const InputPrompt& prompt = PromptOf(execution.plan, ids[0]);
  Job job{prompt.tokens};
  job.sets.reserve(ids.size());
  for (const SetId& id : ids) {
    const GenerationConfig& config = ConfigOf(execution.plan, id, scoring);
    // The prompt itself is scored as the continuation of its first token.
    const size_t prompt_length = id.cell ? prompt.tokens.size() : 1;
    SetRequest& request = job.sets.emplace_back(&config, prompt_length);
    request.noise =
        SetNoise(config.settings.Get(option::kSeed), prompt.tokens, prompt.occurrence, id.repeat);
    request.done = [&execution, id](SetResult set) { execution.on_set(id, std::move(set)); };
    if (!id.cell) {
      request.reference.assign(prompt.tokens.begin() + 1, prompt.tokens.end());
    } else if (config.strategy.needs_reference) {
      request.reference =
          model.tokenizer().Encode(prompt.prompt.references[0], TextKind::kContinuation);
    }
  }
  return job;
}

// Each worker holds a batch's worth of jobs, all of which a kill loses. So a short run of narrow
// jobs has fewer workers, which the other threads help, and each does several batches in turn.
Budget WithWorkersFor(const Execution::Count& count, Budget budget) {
  constexpr size_t kFewestBatchesEach = 6;
  const size_t useful = std::max(count.wide_jobs, count.width / (kFewestBatchesEach * kFullBatch));
  budget.workers = static_cast<int>(std::clamp<size_t>(useful, 1, budget.workers));
  return budget;
}

}  // namespace

std::vector<Execution::Count> Execution::CountByModel() const {
  std::vector<Count> counts(plan.models.size());
  for (size_t m = 0; m < counts.size(); ++m) {
    ScoringConfigs scoring(plan.models[m]->info());
    Blocks blocks(*this, m);
    for (std::vector<SetId> ids = blocks.Next(); !ids.empty(); ids = blocks.Next()) {
      const size_t prompt_length = PromptOf(plan, ids[0]).tokens.size();
      counts[m].wanted += ids.size();
      counts[m].effort += static_cast<double>(prompt_length);
      size_t sequences = 0;
      for (const SetId& id : ids) {
        const GenerationConfig& config = ConfigOf(plan, id, scoring);
        counts[m].effort += Effort(config);
        sequences += config.width;
      }
      const size_t width = std::max(prompt_length, sequences);
      counts[m].width += width;
      if (width >= kFullBatch) ++counts[m].wide_jobs;
    }
    counts[m].sets = blocks.seen();
  }
  return counts;
}

void Execution::Run(WorkDone& done) const {
  const std::vector<Count> counts = CountByModel();
  std::vector<size_t> busy;
  double effort = 0;
  for (size_t m = 0; m < counts.size(); ++m) {
    if (counts[m].wanted > 0) busy.push_back(m);
    effort += counts[m].effort;
  }
  // Bad weights show only when they are read, so every model is read before any decoding. Going
  // backwards leaves the first one loaded.
  std::shared_ptr<const Model> model;
  for (const size_t m : busy | std::views::reverse) {
    model.reset();
    model = plan.models[m]->Load();
  }
  on_start();

  Progress progress("decoding", "tokens", effort, plan.resources.quiet);
  for (const size_t m : busy) {
    const ModelSource& source = *plan.models[m];
    if (!model) model = source.Load();
    const WorkDone before = done;
    const auto report = [&](const WorkDone& now) {
      done = {before.model_rows + now.model_rows, before.generated_tokens + now.generated_tokens,
              before.effort + now.effort};
      progress.Update(done.effort);
      on_batch();
    };
    ScoringConfigs scoring(source.info());
    Blocks blocks(*this, m);
    on_model(source);
    const Engine engine{.model = *model,
                        .pieces = source.tokenizer().pieces(),
                        .budget = WithWorkersFor(counts[m], plan.budgets[m]),
                        .threads = plan.resources.threads,
                        .kv_cache = plan.resources.kv_cache,
                        .on_progress = report,
                        .total_width = counts[m].width};
    engine.Run([&]() -> std::optional<Job> {
      const std::vector<SetId> ids = blocks.Next();
      if (ids.empty()) return std::nullopt;
      return MakeJob(*this, ids, source, scoring);
    });
    model.reset();
  }
}

}  // namespace decodelab
