// A task on a toy model, whose true chances enumeration gives.
#pragma once

#include "decodelab/results/measure/forks.h"
#include "decodelab/results/measure/marking.h"
#include "decodelab/results/measure/measured_set.h"
#include "decodelab/results/stats/inference.h"
#include "targets.h"

namespace decodelab {

using Metrics = std::map<std::string, double>;
using AnswerChances = std::map<std::string, double>;  // "" stands for no answer.

// A text's answer is its last letter, and "b" is right.
constexpr const char* kLastLetter = "(.)$";

inline std::string NameAtK(std::string_view family, size_t k) {
  return fmt::format("{}_at_{}", family, k);
}

// One cell on a toy model, analysed as `run` would.
class ToyTask {
 public:
  ToyTask(const ToyModel& model, const Settings& cell) : bench_(Builtin(), model), cell_(cell) {
    const Strategy& strategy = Builtin().FindStrategy(cell.Get(option::kStrategy));
    design.cells.push_back({.columns = cell,
                            .stops_early = strategy.stops_early && strategy.stops_early(cell),
                            .guarantee = strategy.GuaranteeFor(cell),
                            .subsets = strategy.subsets});
    if (HasTarget(strategy, cell, IsConstrained(Builtin().constraints(), cell))) {
      design.cells[0].target = {strategy.aim};
      design.cells[0].estimators = EstimatorsFor(strategy, cell, true);
    }
    options.task.answer_keys.Set(option::kAnswer, kLastLetter);
  }

  // Calls visit(set, result, metrics) for each repeat. `metrics` lacks those that are left out.
  template <class Visit>
  void Run(size_t repeats, Visit visit) const {
    const std::vector<PromptInfo> prompts{{.references = references_}};
    const TaskPlan plan(design, prompts, nullptr, options, Builtin());
    size_t repeat = 0;
    for (SetResult& decoded : bench_.Run(cell_, repeats)) {
      SavedSet set{0, "toy", repeat++, std::move(decoded), references_};
      MarkSet(design, plan, set);
      if (plan.cells[0].forks) CollapseForks(set);
      const MeasuredSet result(set, design.cells[0], plan);
      Metrics metrics;
      for (const MetricSpec& metric : plan.metrics) {
        if (!metric.of_set || metric.only_with_failures) continue;
        if (const double value = result.ValueOf(metric); !std::isnan(value)) {
          metrics[metric.name] = value;
        }
      }
      visit(set, result, metrics);
    }
  }

  [[nodiscard]] Metrics RunOnce() const {
    Metrics only;
    Run(1, [&](const SavedSet&, const MeasuredSet&, const Metrics& metrics) { only = metrics; });
    return only;
  }

  [[nodiscard]] std::map<std::string, Moments> Repeat(size_t repeats) const {
    std::map<std::string, Moments> moments;
    Run(repeats, [&](const SavedSet&, const MeasuredSet&, const Metrics& metrics) {
      for (const auto& [name, value] : metrics) moments[name].Add(value);
    });
    return moments;
  }

  // Found without the engine, and without the reader of answers.
  [[nodiscard]] AnswerChances TrueAnswers() const {
    const Strings letters = bench_.model().Pieces();
    AnswerChances chances;
    const Masses masses = EnumerateTarget(bench_, cell_);
    for (const auto& [tokens, mass] : masses) {
      std::vector<Token> text = tokens;
      std::erase(text, bench_.model().info().end_tokens[0]);
      chances[text.empty() ? "" : letters[text.back()]] += mass / TotalOf(masses);
    }
    return chances;
  }

  [[nodiscard]] const ToyBench& bench() const { return bench_; }

  Design design;
  AnalysisOptions options;

 private:
  ToyBench bench_;
  Settings cell_;
  Strings references_{"b"};
};

// In standard errors. A limit of 5 gives false alarms at 6e-7.
inline double BiasOf(const Moments& estimates, double truth) {
  return std::abs(estimates.mean() - truth) / estimates.sd() * std::sqrt(estimates.n());
}

}  // namespace decodelab
