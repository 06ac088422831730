#include "decodelab/run/execute.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/log.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

// All of a prompt's repeats share one tree, up to this many sets. Their requests take memory.
constexpr size_t kMostSetsInJob = 1 << 15;

struct PromptId {
  size_t input;
  size_t prompt;
};

// The shard's prompts for one model, from all its inputs, in the order of their tokens. Each then
// has no longer a start in common with any earlier prompt than with the one just before it.
std::vector<PromptId> PromptsInTokenOrder(const Execution& execution, size_t model) {
  const std::vector<Input>& inputs = execution.plan.set_index.inputs;
  const Shard& shard = execution.shard;
  std::vector<PromptId> ids;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].model != model) continue;
    for (size_t p = shard.index; p < inputs[i].prompts.size(); p += shard.count) {
      ids.push_back({i, p});
    }
  }
  std::ranges::stable_sort(ids, [&](const PromptId& a, const PromptId& b) {
    return inputs[a.input].prompts[a.prompt].tokens < inputs[b.input].prompts[b.prompt].tokens;
  });
  return ids;
}

// Walks one model's share of the work, a prompt and a block of repeats at a time.
class Blocks {
 public:
  Blocks(const Execution& execution, size_t model)
      : execution_(execution), prompts_(PromptsInTokenOrder(execution, model)) {}

  // The wanted sets of the next block that has any; none at the end.
  std::vector<SetId> Next() {
    const Plan& plan = execution_.plan;
    std::vector<SetId> ids;
    while (ids.empty() && at_ < prompts_.size()) {
      const auto [input, prompt] = prompts_[at_];
      const size_t repeats = plan.MostRepeats(input);
      const size_t last =
          std::min(repeats, repeat_ + CeilDiv(kMostSetsInJob, plan.CellsOf(input).size()));
      plan.ForEachSet(input, prompt, repeat_, last, [&](const SetId& id) {
        ++seen_;
        if (execution_.wanted(id)) ids.push_back(id);
      });
      repeat_ = last;
      if (repeat_ == repeats) {
        repeat_ = 0;
        ++at_;
      }
    }
    return ids;
  }
  [[nodiscard]] size_t seen() const { return seen_; }

 private:
  const Execution& execution_;
  std::vector<PromptId> prompts_;
  size_t at_ = 0;  // In `prompts_`.
  size_t repeat_ = 0;
  size_t seen_ = 0;
};

const InputPrompt& PromptOf(const Plan& plan, const SetId& id) {
  return plan.set_index.inputs[id.input].prompts[id.prompt];
}

const GenerationConfig& ConfigOf(const Plan& plan, const SetId& id, ScoringConfigs& scoring) {
  return id.cell ? plan.configs[*id.cell] : scoring.ForPrompt(PromptOf(plan, id).tokens.size());
}

Job MakeJob(const Execution& execution, const std::vector<SetId>& ids, const ModelSource& model,
            ScoringConfigs& scoring) {
  const InputPrompt& prompt = PromptOf(execution.plan, ids[0]);
  Job job{prompt.tokens};
  job.sets.reserve(ids.size());
  const Plan& plan = execution.plan;
  const ModelConstraints& constraints = plan.constraints[plan.set_index.inputs[ids[0].input].model];
  std::map<size_t, SetConstraint> started;  // By cell.
  for (const SetId& id : ids) {
    const GenerationConfig& config = ConfigOf(execution.plan, id, scoring);
    // The prompt itself is scored as the continuation of its first token.
    const size_t prompt_length = id.cell ? prompt.tokens.size() : 1;
    SetRequest& request = job.sets.emplace_back(&config, prompt_length);
    request.noise =
        SetNoise(config.settings.Get(option::kSeed), prompt.tokens, prompt.occurrence, id.repeat);
    request.done = [&execution, id](SetResult set) {
      if (CurrentCaller() != nullptr) CurrentCaller()->SaveReads();
      execution.on_set(id, std::move(set));
    };
    if (id.cell) {
      const auto [entry, is_new] = started.try_emplace(*id.cell);
      if (is_new) entry->second = constraints.Start(config.settings, prompt.fields);
      request.constraint = entry->second;
    }
    if (!id.cell) {
      request.reference.assign(prompt.tokens.begin() + 1, prompt.tokens.end());
    } else if (config.strategy.needs_reference) {
      request.reference =
          model.tokenizer().Encode(prompt.prompt.references[0], TextKind::kContinuation);
    }
  }
  return job;
}

// A kill loses the jobs that are under way, and each worker has a batch of them. A short run of
// narrow jobs therefore gets few workers, so that it saves work as it goes. The other threads help.
Budget WithWorkersFor(const Execution::Count& count, const ModelInfo& model, Budget budget) {
  constexpr size_t kFewestBatchesEach = 6;
  const size_t useful =
      std::max(count.wide_jobs, count.width / (kFewestBatchesEach * model.full_batch));
  budget.workers = static_cast<int>(std::clamp<size_t>(useful, 1, budget.workers));
  return budget;
}

}  // namespace

std::vector<Execution::Count> Execution::CountByModel() const {
  std::vector<Count> counts(plan.models.size());
  for (size_t m = 0; m < counts.size(); ++m) {
    ScoringConfigs scoring(plan.models[m]->info());
    Blocks blocks(*this, m);
    std::span<const Token> previous;
    for (std::vector<SetId> ids = blocks.Next(); !ids.empty(); ids = blocks.Next()) {
      const std::span<const Token> prompt = PromptOf(plan, ids[0]).tokens;
      const size_t prompt_rows = prompt.size() - CommonStart(previous, prompt);
      if (plan.resources.kv_cache) previous = prompt;
      counts[m].wanted += ids.size();
      counts[m].effort += static_cast<double>(prompt_rows);
      size_t sequences = 0;
      for (const SetId& id : ids) {
        const GenerationConfig& config = ConfigOf(plan, id, scoring);
        counts[m].effort += Effort(config);
        sequences += config.width;
      }
      const size_t width = std::max(prompt_rows, sequences);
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
  std::optional<LoadedModel> model;
  for (const size_t m : busy | std::views::reverse) model.emplace(*plan.models[m], plan.resources);
  on_start();

  Progress progress("decoding", "tokens", effort, plan.resources.quiet);
  for (const size_t m : busy) {
    const ModelSource& source = *plan.models[m];
    if (!model) model.emplace(source, plan.resources);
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
    const auto next_job = [&]() -> std::optional<Job> {
      const std::vector<SetId> ids = blocks.Next();
      if (ids.empty()) return std::nullopt;
      return MakeJob(*this, ids, source, scoring);
    };
    const Budget budget = WithWorkersFor(counts[m], source.info(), plan.budgets[m]);
    model->Run(next_job, budget, report, counts[m].width);
    model.reset();
  }
}

}  // namespace decodelab
