// What the samples of each estimator are worth, in independent draws. docs/estimators.md defines
// it.
#include <algorithm>

#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/compare/compare.h"

namespace decodelab {
namespace {

// The cells that sample the same distribution, by any strategy and with any size.
struct Family {
  std::vector<size_t> cells;
  std::map<int64_t, size_t> baselines;                        // By `samples`.
  std::map<std::pair<std::string, uint64_t>, double> truths;  // By quantity and prompt.
};

struct EfficiencyRow {
  size_t cell;
  size_t baseline;
  std::string quantity;
  Estimator estimator;
  const Family* family;
  Interval worth{};  // Its n is 0 where it is undefined.
  double bias = NAN;
  double bias_se = NAN;
};

// Ranks the cells that can stand for independent draws. It is 0 for one that cannot.
int FitnessAsBaseline(const Cell& cell) {
  if (cell.repeats < 2) return 0;
  if (cell.Runs("ancestral")) return 2;
  return cell.Runs("coupled_ancestral") ? 1 : 0;
}

void AddToFamily(size_t c, const Design& design, const Measured& measured, Family& family) {
  family.cells.push_back(c);
  const Cell& cell = design.cells[c];
  if (FitnessAsBaseline(cell) > 0) {
    const auto merit = [](const Cell& one) {
      return std::pair(FitnessAsBaseline(one), one.repeats);
    };
    const int64_t samples = cell.columns.Get(option::kSamples);
    size_t& baseline = family.baselines.try_emplace(samples, c).first->second;
    if (merit(cell) > merit(design.cells[baseline])) baseline = c;
  }
  for (const auto& [names, prompts] : measured.cells[c].estimates) {
    for (const PromptEstimate& estimate : prompts) {
      if (!estimate.exact) continue;
      family.truths.try_emplace({names.first, estimate.prompt_hash}, estimate.moments.mean());
    }
  }
}

// By their distribution, and by whether they aim at its target.
using Families = std::map<std::pair<size_t, bool>, Family>;

Families FindFamilies(const Design& design, const Measured& measured, const TaskPlan& plan) {
  Families families;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    if (measured.cells[c].estimates.empty()) continue;
    Family& family = families[{plan.cells[c].distribution, design.cells[c].aims_at_target()}];
    AddToFamily(c, design, measured, family);
  }
  return families;
}

double VarianceOf(const PromptEstimate& estimate) {
  return estimate.moments.sd() * estimate.moments.sd();
}

// The bias stays undefined unless the truth is known for every prompt.
void FillBias(const std::vector<const PromptEstimate*>& prompts, EfficiencyRow& row) {
  double errors = 0;
  double variances_of_means = 0;
  for (const PromptEstimate* estimate : prompts) {
    const auto truth = row.family->truths.find({row.quantity, estimate->prompt_hash});
    if (truth == row.family->truths.end()) return;
    errors += estimate->moments.mean() - truth->second;
    variances_of_means += VarianceOf(*estimate) / static_cast<double>(estimate->moments.n());
  }
  const auto count = static_cast<double>(prompts.size());
  row.bias = errors / count;
  row.bias_se = std::sqrt(variances_of_means) / count;
}

// A plain mean's variance falls as 1 / k, so the worth of a sample is the ratio of that variance
// to the estimator's own.
void FillRow(const Measured& measured, EfficiencyRow& row) {
  const auto& of_baseline = measured.cells[row.baseline].estimates;
  const auto plain_means = of_baseline.find({row.quantity, Estimator::kMean});
  if (plain_means == of_baseline.end()) return;
  std::unordered_map<uint64_t, double> plain_by_prompt;
  for (const PromptEstimate& estimate : plain_means->second) {
    plain_by_prompt.emplace(estimate.prompt_hash, VarianceOf(estimate));
  }

  std::vector<const PromptEstimate*> prompts;  // Those that have a variance in both cells.
  std::vector<double> plain_variances;
  std::vector<double> own_variances;
  for (const PromptEstimate& estimate :
       measured.cells[row.cell].estimates.at({row.quantity, row.estimator})) {
    const auto plain = plain_by_prompt.find(estimate.prompt_hash);
    if (plain == plain_by_prompt.end()) continue;
    if (!std::isfinite(plain->second) || !std::isfinite(VarianceOf(estimate))) continue;
    prompts.push_back(&estimate);
    plain_variances.push_back(plain->second);
    own_variances.push_back(VarianceOf(estimate));
  }
  const auto positive = [](double variance) { return variance > 0; };
  if (std::ranges::none_of(plain_variances, positive)) return;
  if (std::ranges::none_of(own_variances, positive)) return;
  row.worth = RatioInterval(plain_variances, own_variances, kResamplingSeed);
  FillBias(prompts, row);
}

void WriteEfficiency(const fs::path& folder, const Design& design,
                     std::span<const EfficiencyRow> rows) {
  TableWriter table(
      folder / "efficiency.csv", design,
      {"baseline", "quantity", "estimator", "worth", "ci_low", "ci_high", "n", "bias", "bias_se"});
  for (const EfficiencyRow& row : rows) {
    if (row.worth.n == 0) continue;
    table.Row(row.cell, {CsvField(design.cells[row.baseline].label), CsvField(row.quantity),
                         EstimatorName(row.estimator), CsvNumber(row.worth.mean),
                         CsvNumber(row.worth.low), CsvNumber(row.worth.high),
                         std::to_string(row.worth.n), CsvNumber(row.bias), CsvNumber(row.bias_se)});
  }
  table.Commit();
}

}  // namespace

std::optional<Worths> MeasureEfficiency(const fs::path* folder, const Design& design,
                                        const Measured& measured, const TaskPlan& plan,
                                        int threads) {
  const Families families = FindFamilies(design, measured, plan);
  std::vector<EfficiencyRow> rows;
  for (const auto& [key, family] : families) {
    for (const size_t c : family.cells) {
      const auto baseline = family.baselines.find(design.cells[c].columns.Get(option::kSamples));
      if (design.cells[c].repeats < 2 || baseline == family.baselines.end()) continue;
      for (const auto& [names, prompts] : measured.cells[c].estimates) {
        rows.push_back({c, baseline->second, names.first, names.second, &family});
      }
    }
  }
  if (rows.empty()) return std::nullopt;
  std::ranges::stable_sort(rows, {}, &EfficiencyRow::cell);
  ParallelFor(threads, rows.size(), [&](size_t i) {
    ThrowIfInterrupted();
    FillRow(measured, rows[i]);
  });

  Worths worths;
  for (const EfficiencyRow& row : rows) {
    if (row.worth.n > 0) worths.by_row.push_back(row.worth);
  }
  if (folder != nullptr) WriteEfficiency(*folder, design, rows);

  // A cell's worth is that of the estimator which its metrics use, and so not a threshold's.
  for (const EfficiencyRow& row : rows) {
    const bool is_threshold =
        row.estimator == Estimator::kThreshold || row.estimator == Estimator::kThresholdNormalized;
    if (is_threshold || row.cell == row.baseline) continue;
    worths.by_quantity[row.quantity].resize(design.cells.size());
    worths.by_quantity[row.quantity][row.cell] = row.worth;
  }
  return worths;
}

}  // namespace decodelab
