#include "decodelab/run/execute.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <set>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/log.h"
#include "decodelab/run/prompt_order.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

// All of a prompt's repeats share one tree, up to this many sets. Their requests take memory.
constexpr size_t kMostSetsInJob = 1 << 15;

// The wanted sets of one prompt, for some of its repeats.
struct Block {
  struct ContextPrompt {
    std::span<const Token> tokens;  // Empty if none of the sets reads the context.
    SharedStart start;
  };

  std::vector<SetId> sets;
  std::vector<ContextPrompt> contexts;
};

// Walks one model's share of the work.
class Blocks {
 public:
  Blocks(const Execution& execution, size_t model) : execution_(execution) {
    const Plan& plan = execution.plan;
    for (const PromptId& prompt : OrderPrompts(plan, execution.shard, model)) {
      bool is_wanted = false;
      plan.ForEachSet(prompt.input, prompt.prompt, 0, plan.MostRepeats(prompt.input),
                      [&](const SetId& id) {
                        ++all_sets_;
                        is_wanted = is_wanted || execution.wanted(id);
                      });
      if (is_wanted) prompts_.push_back(prompt);
    }
    for (size_t context = 0; context < plan.ContextsOf(model).size(); ++context) {
      starts_.push_back(FindSharedStarts(plan.set_index, prompts_, context));
    }
  }

  std::optional<Block> Next() {
    const Plan& plan = execution_.plan;
    while (at_ < prompts_.size()) {
      const auto [input, prompt] = prompts_[at_];
      const size_t repeats = plan.MostRepeats(input);
      const size_t last =
          std::min(repeats, repeat_ + CeilDiv(kMostSetsInJob, plan.CellsOf(input).size()));
      Block block;
      plan.ForEachSet(input, prompt, repeat_, last, [&](const SetId& id) {
        if (execution_.wanted(id)) block.sets.push_back(id);
      });
      if (!block.sets.empty()) AddPrompts(block);
      repeat_ = last;
      if (repeat_ == repeats) {
        repeat_ = 0;
        ++at_;
      }
      if (!block.sets.empty()) return block;
    }
    return std::nullopt;
  }
  [[nodiscard]] size_t all_sets() const { return all_sets_; }  // Wanted or not.

 private:
  void AddPrompts(Block& block) {
    const SetIndex& index = execution_.plan.set_index;
    std::set<size_t> read{0};
    for (const SetId& id : block.sets) {
      if (!id.cell) continue;
      const std::vector<size_t>& contexts = index.design.cells[*id.cell].contexts;
      read.insert(contexts.begin(), contexts.end());
    }
    block.contexts.resize(starts_.size());
    for (const size_t context : read) {
      const std::span<const Token> tokens = index.PromptOf(block.sets[0]).TokensIn(context);
      block.contexts[context] = {tokens, starts_[context][at_]};
      starts_[context][at_].earlier = tokens.size();  // The prompt's next block shares all of it.
    }
  }

  const Execution& execution_;
  std::vector<PromptId> prompts_;
  std::vector<std::vector<SharedStart>> starts_;  // By context, and then as `prompts_`.
  size_t at_ = 0;                                 // In `prompts_`.
  size_t repeat_ = 0;
  size_t all_sets_ = 0;
};

// Collects the sets that outgrow the memory, so that the run can go on without them.
class Oversized {
 public:
  void Add(const SetIndex& index, const SetId& id, const std::string& message) {
    const std::scoped_lock lock(mutex_);
    if (++count_ > 1) return;
    const std::string cell = id.cell ? Printable(index.design.cells[*id.cell].label) + ", " : "";
    first_ =
        fmt::format("{}prompt '{}': {}", cell, Printable(index.PromptOf(id).prompt.id), message);
  }
  // Tells the user at once, if there are other sets to wait for.
  void NotifyOnce() {
    const std::scoped_lock lock(mutex_);
    if (count_ > 0 && !std::exchange(has_notified_, true)) {
      Notify(first_ + ". The other sets go on");
    }
  }
  void ThrowIfAny() const {
    if (count_ == 1) throw SetsTooLarge(first_);
    if (count_ > 1) {
      throw SetsTooLarge(fmt::format("{}. So did {}", first_, Count(count_ - 1, "other set")));
    }
  }

 private:
  std::mutex mutex_;
  size_t count_ = 0;
  std::string first_;
  bool has_notified_ = false;
};

const GenerationConfig& ConfigOf(const Plan& plan, const SetId& id, ScoringConfigs& scoring) {
  return id.cell ? plan.configs[*id.cell]
                 : scoring.ForPrompt(plan.set_index.PromptOf(id).tokens.size());
}

// Starting a constraint may compile a pattern.
void StartConstraints(const Plan& plan, const PromptId& prompt, std::span<SetRequest> requests) {
  const Input& input = plan.set_index.inputs[prompt.input];
  std::map<const GenerationConfig*, SetConstraint> started;
  for (SetRequest& request : requests) {
    if (!request.config->constrained) continue;
    const auto [entry, is_new] = started.try_emplace(request.config);
    if (is_new) {
      entry->second = plan.constraints[input.model].Start(request.config->settings,
                                                          input.prompts[prompt.prompt].fields);
    }
    request.constraint = entry->second;
  }
}

Job MakeJob(const Execution& execution, const Block& block, const ModelSource& model,
            ScoringConfigs& scoring, Oversized& oversized) {
  const Plan& plan = execution.plan;
  const InputPrompt& prompt = plan.set_index.PromptOf(block.sets[0]);
  Job job{.tokens = prompt.tokens, .shared_later = block.contexts[0].start.later};
  for (const auto& [tokens, start] : std::span(block.contexts).subspan(1)) {
    job.others.push_back({{tokens.begin(), tokens.end()}, start.later});
  }
  job.prepare = std::bind_front(StartConstraints, std::cref(plan),
                                PromptId{block.sets[0].input, block.sets[0].prompt});
  job.sets.reserve(block.sets.size());
  for (const SetId& id : block.sets) {
    const GenerationConfig& config = ConfigOf(plan, id, scoring);
    // The prompt itself is scored as the continuation of its first token.
    const size_t prompt_length = id.cell ? prompt.tokens.size() : 1;
    SetRequest& request = job.sets.emplace_back(&config, prompt_length);
    request.noise =
        SetNoise(config.settings.Get(option::kSeed), prompt.tokens, prompt.occurrence, id.repeat);
    request.prompt = prompt.prompt.Info();
    request.choices = prompt.choices;
    request.done = [&execution, id](SetResult set) {
      if (CurrentCaller() != nullptr) CurrentCaller()->SaveReads();
      execution.on_set(id, std::move(set));
    };
    request.too_large = [&plan, &oversized, id](const std::string& message) {
      oversized.Add(plan.set_index, id, message);
    };
    if (config.strategy.returns_unrolled && config.max_new_tokens > kLongLength) {
      request.keeper = execution.keeper_of(id);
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

// The sets that have not started are expected to use as much of their limits as those that have.
void UpdateProgress(Progress& progress, std::span<const Execution::Count> counts,
                    const WorkDone& done) {
  const double share_used = done.most_effort > 0 ? done.expected_effort / done.most_effort : 1;
  double total = 0;
  for (const Execution::Count& count : counts) {
    total += static_cast<double>(count.prompt_rows) + share_used * count.most_effort;
  }
  progress.SetTotal(total, done.ended_sequences == 0 ? " at full length" : "");
  progress.Update(done.effort);
}

}  // namespace

std::vector<Execution::Count> Execution::CountByModel() const {
  std::vector<Count> counts(plan.models.size());
  for (size_t m = 0; m < counts.size(); ++m) {
    Count& count = counts[m];
    ScoringConfigs scoring(plan.models[m]->info());
    const size_t full_batch = plan.JointInfo(m).full_batch;
    Blocks blocks(*this, m);
    count.sets = blocks.all_sets();
    while (const std::optional<Block> block = blocks.Next()) {
      size_t prompt_rows = 0;  // As with generated tokens, a position counts once for all contexts.
      for (const auto& [tokens, start] : block->contexts) {
        prompt_rows =
            std::max(prompt_rows, tokens.size() - (plan.resources.kv_cache ? start.earlier : 0));
      }
      size_t sequences = 0;
      for (const SetId& id : block->sets) {
        const GenerationConfig& config = ConfigOf(plan, id, scoring);
        count.most_effort += MostEffort(config, plan.set_index.PromptOf(id).tokens.size());
        sequences += config.width;
      }
      const size_t width = std::max(prompt_rows, sequences);
      count.wanted += block->sets.size();
      ++count.jobs;
      count.prompt_rows += prompt_rows;
      count.sequences += sequences;
      count.width += width;
      if (width >= full_batch) ++count.wide_jobs;
    }
  }
  return counts;
}

// A kill loses the jobs that are under way, and each worker has a batch of them. A short run of
// narrow jobs therefore gets few workers, so that it saves work as it goes. The other threads help.
Budget Execution::BudgetFor(size_t model, const Count& count) const {
  constexpr size_t kFewestBatchesEach = 6;
  const size_t full_batch = plan.JointInfo(model).full_batch;
  const size_t useful = std::max(count.wide_jobs, count.width / (kFewestBatchesEach * full_batch));
  Budget budget = plan.budgets[model];
  budget.workers = static_cast<int>(std::clamp<size_t>(useful, 1, budget.workers));
  return budget;
}

void Execution::Run(WorkDone& done) const {
  const std::vector<Count> counts = CountByModel();
  std::vector<size_t> busy;
  for (size_t m = 0; m < counts.size(); ++m) {
    if (counts[m].wanted > 0) busy.push_back(m);
  }
  // Bad weights show only when they are read, so every model is read before any decoding. Going
  // backwards leaves the first one loaded.
  plan.pool.DropWeightsExcept(busy.empty() ? std::vector<const ModelSource*>()
                                           : plan.ContextsOf(busy.back()));
  std::optional<LoadedModel> model;
  for (const size_t m : busy | std::views::reverse) {
    model.emplace(plan.ContextsOf(m), plan.resources);
  }
  on_start();

  Progress progress("decoding", "tokens", 0, plan.resources.quiet);
  Oversized oversized;
  for (const size_t m : busy) {
    const ModelSource& source = *plan.models[m];
    if (!model) model.emplace(plan.ContextsOf(m), plan.resources);
    const WorkDone before = done;
    const auto report = [&](const WorkDone& now) {
      if (now.model_rows + before.model_rows > done.model_rows) oversized.NotifyOnce();
      done = before;
      done += now;
      UpdateProgress(progress, counts, done);
      on_batch();
    };
    ScoringConfigs scoring(source.info());
    Blocks blocks(*this, m);
    on_model(m, *model);
    const auto next_job = [&]() -> std::optional<Job> {
      const std::optional<Block> block = blocks.Next();
      if (!block) return std::nullopt;
      return MakeJob(*this, *block, source, scoring, oversized);
    };
    const WorkDone work =
        model->EngineFor(BudgetFor(m, counts[m]), report, counts[m].width).Run(next_job);
    after_model(m, *model, work);
    model.reset();
  }
  oversized.ThrowIfAny();
}

}  // namespace decodelab
