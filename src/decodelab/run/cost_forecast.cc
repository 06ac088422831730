#include "decodelab/run/cost_forecast.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/system/log.h"
#include "decodelab/decoding/strategies/builtin.h"
#include "decodelab/decoding/transforms/transforms.h"

namespace decodelab {
namespace {

// It draws sequences at so high a temperature that they differ from their first token on.
double SecondsPerRow(const LoadedModel& model, Budget budget, double batch) {
  static const Strategy kAncestral = AncestralStrategy();
  static const std::vector<Transform> kTransforms = BuiltinTransforms();
  constexpr int64_t kUntimedSteps = 2;
  const int64_t rows = std::min<int64_t>(std::llround(batch), model.info().full_batch);
  const int64_t steps = kUntimedSteps + std::clamp<int64_t>(256 / rows, 2, 12);
  Settings settings;
  settings.Set(option::kSamples, rows)
      .Set(option::kStopAtEos, false)
      .Set(option::kTemperature, 100.0);
  settings.Set(option::kMaxNewTokens, std::min<int64_t>(steps, model.info().context - 1));
  GenerationConfig config(kAncestral, kTransforms, settings, model.info());
  ContextsByName others;
  for (size_t i = 1; i < model.contexts(); ++i) others[std::to_string(i)] = i;
  config.UseOthers(others);

  Stopwatch clock;
  std::optional<int64_t> untimed_rows;
  const auto start_clock = [&](const WorkDone& done) {
    if (untimed_rows || done.steps < kUntimedSteps) return;
    untimed_rows = done.visited_rows;
    clock = {};
  };
  budget.workers = 1;
  const SetRequest request{.config = &config,
                           .prompt_length = 1,
                           .done = [](const SetResult&) {},
                           .too_large = [](const std::string&) {}};
  const Job job{
      .tokens = {0}, .sets = {request}, .others = std::vector(others.size(), OtherPrompt{{0}})};
  const WorkDone done = model.RunOne(job, budget, start_clock);
  return clock.seconds() /
         static_cast<double>(std::max<int64_t>(1, done.visited_rows - untimed_rows.value_or(0)));
}

// The rows that all the workers aim to have in a step.
size_t RowsAimedAt(const LoadedModel& loaded, const Budget& budget, const Trial& trial,
                   const Execution::Count& run) {
  const Engine engine = loaded.EngineFor(budget, {}, run.width);
  return std::min(run.sequences,
                  budget.workers * engine.RowTarget(trial.typical_length > kLongLength));
}

double ForecastSeconds(const Execution& execution, size_t model, const LoadedModel& loaded,
                       const Trial& trial, const Execution::Count& run) {
  const double scale = run.most_effort / trial.count.most_effort;
  // Like the counts of prompts and visits, this takes a position once for all its contexts.
  const double trial_rows =
      static_cast<double>(trial.work.model_rows) / static_cast<double>(loaded.contexts());
  const double rows =
      static_cast<double>(run.prompt_rows) +
      scale * std::max(0.0, trial_rows - static_cast<double>(trial.count.prompt_rows));
  const double at_same_pace = trial.seconds * rows / std::max(1.0, trial_rows);
  const auto visited = static_cast<double>(trial.work.visited_rows);
  if (visited == 0) return at_same_pace;

  // A run takes the steps that its rows fill, and then a tail, in which its last sequences end.
  const auto full_batch_of = [&](const Execution::Count& count) {
    const Budget budget = execution.BudgetFor(model, count);
    const size_t fit = budget.nodes / std::max<size_t>(1, trial.typical_length);
    return static_cast<double>(
        std::clamp<size_t>(fit, 1, RowsAimedAt(loaded, budget, trial, count)));
  };
  const double trial_steps =
      static_cast<double>(trial.work.steps) / execution.BudgetFor(model, trial.count).workers;
  const double tail = std::max(0.0, trial_steps - visited / full_batch_of(trial.count));
  const double trial_batch = std::max(1.0, visited / trial_steps);
  const double batch = scale * visited / (scale * visited / full_batch_of(run) + tail);
  if (batch < 1.25 * trial_batch) return at_same_pace;

  // Attention and the prompts gain nothing from a larger batch.
  const Budget& budget = execution.plan.budgets[model];
  const double row_in_trial = SecondsPerRow(loaded, budget, trial_batch);
  const double share_that_gains = std::min(1.0, visited * row_in_trial / trial.seconds);
  const double gain = std::max(0.0, 1 - SecondsPerRow(loaded, budget, batch) / row_in_trial);
  return at_same_pace * (1 - share_that_gains * gain);
}

double StragglerSeconds(const Plan& plan, size_t model, const LoadedModel& loaded,
                        const Trial& trial) {
  size_t limit = 0;
  for (size_t c = 0; c < plan.configs.size(); ++c) {
    const size_t input = plan.set_index.design.cells[c].input;
    if (plan.set_index.inputs[input].model != model) continue;
    limit = std::max(limit, plan.configs[c].LimitAfter(plan.LongestPrompt(input)));
  }
  if (limit <= trial.longest) return 0;
  return static_cast<double>(limit - trial.longest) * SecondsPerRow(loaded, plan.budgets[model], 1);
}

// A full batch of typical sequences with their prompts, or the largest set with the longest.
Memory ForecastMemory(const Plan& plan, size_t model, size_t rows, const Trial& trial,
                      const Execution::Count& run) {
  Memory largest_set;
  size_t longest_prompt = 0;
  for (size_t input = 0; input < plan.set_index.inputs.size(); ++input) {
    if (plan.set_index.inputs[input].model != model) continue;
    longest_prompt = std::max(longest_prompt, plan.LongestPrompt(input));
    for (const size_t cell : plan.CellsOf(input)) {
      const GenerationConfig& config = plan.configs[cell];
      largest_set =
          Most(largest_set, MemoryOfSet(config, std::min(trial.longest, config.max_new_tokens)));
    }
  }
  const size_t jobs = std::min(run.jobs, 1 + CeilDiv(rows * run.jobs, run.sequences));
  const Memory batch{.nodes = static_cast<int64_t>(rows * trial.typical_length)};
  const Memory prompts{
      .nodes = static_cast<int64_t>(longest_prompt + (jobs - 1) * run.prompt_rows / run.jobs)};
  return Most(plan.needs[model].least, prompts + Most(batch, largest_set));
}

}  // namespace

RunCost ForecastCost(const Execution& execution, size_t model, const LoadedModel& loaded,
                     const Trial& trial, const Execution::Count& run) {
  const Plan& plan = execution.plan;
  const Budget budget = execution.BudgetFor(model, run);
  const Memory sets =
      ForecastMemory(plan, model, RowsAimedAt(loaded, budget, trial, run), trial, run);
  const ModelInfo info = plan.JointInfo(model);
  RunCost cost{ForecastSeconds(execution, model, loaded, trial, run),
               StragglerSeconds(plan, model, loaded, trial),
               HostBytes(info, plan.resources, plan.needs[model], budget, sets)};
  if (info.gpu) {
    cost.device_memory_bytes =
        GpuBytes(info, plan.resources, plan.needs[model], budget, sets.nodes);
  }
  return cost;
}

}  // namespace decodelab
