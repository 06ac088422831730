#include "decodelab/tables/compare.h"

#include <algorithm>

#include "decodelab/prompts/csv.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/thread_pool.h"

namespace decodelab {
namespace {

using IndexPairs = std::vector<std::pair<size_t, size_t>>;

std::vector<double> WithoutNan(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return values;
}

Interval CellMean(const CellValues& cell, const Metric& metric, size_t m) {
  Interval interval = MeanInterval(WithoutNan(cell.values[m]), kResamplingSeed);
  if (metric.log_scale) {
    interval.mean = std::exp(interval.mean);
    interval.low = std::exp(interval.low);
    interval.high = std::exp(interval.high);
  }
  // A metric's range is that of sets with samples. An empty set may be below it.
  double least = metric.range.min;
  if (cell.empty_sets > 0) least = std::min(least, ValueOnEmptySet(metric, {}).value_or(least));
  interval.low = std::min(std::max(interval.low, least), interval.mean);
  interval.high = std::max(std::min(interval.high, metric.range.max), interval.mean);
  return interval;
}

// The positions in `a` and in `b` of each value that both have, in the order of `a`.
template <class T>
IndexPairs SharedPositions(const std::vector<T>& a, const std::vector<T>& b) {
  std::unordered_map<T, size_t> in_b;
  for (size_t j = 0; j < b.size(); ++j) in_b.emplace(b[j], j);
  IndexPairs shared;
  for (size_t i = 0; i < a.size(); ++i) {
    if (const auto it = in_b.find(a[i]); it != in_b.end()) shared.emplace_back(i, it->second);
  }
  return shared;
}

// Pairs the units that are the same prompt, or the same repeat of the same prompt.
std::pair<Pairing, IndexPairs> PairUnits(const CellValues& a, const CellValues& b) {
  // A cell of an unfinished run may have no prompts. The missing sets have their own warning.
  if (a.prompts() == 0 || b.prompts() == 0) return {Pairing::kPaired, {}};
  const IndexPairs prompts = SharedPositions(a.prompt_hashes, b.prompt_hashes);
  if (prompts.empty()) return {Pairing::kNoSharedPrompt, {}};
  if (a.over_repeats() != b.over_repeats()) return {Pairing::kUnlikeUnits, {}};
  if (a.over_repeats()) {
    return {Pairing::kPaired, SharedPositions(a.first_prompt_repeats, b.first_prompt_repeats)};
  }
  if (prompts.size() < std::min(a.prompts(), b.prompts())) return {Pairing::kPartly, prompts};
  return {Pairing::kPaired, prompts};
}

Difference TestDifferences(const std::vector<double>& differences, const Metric& metric,
                           size_t comparisons) {
  if (differences.empty()) return {};
  Interval interval = MeanInterval(differences, kResamplingSeed);
  if (!metric.log_scale) {
    const double span = metric.range.max - metric.range.min;
    interval.low = std::max(interval.low, -span);
    interval.high = std::min(interval.high, span);
  }
  return {interval, PairedPValue(differences, comparisons, kResamplingSeed)};
}

void TestComparison(Comparison& comparison, size_t comparisons, const Measured& measured,
                    ThreadPool& thread_pool) {
  const CellValues& cell = measured.cells[comparison.cell];
  const CellValues& baseline = measured.cells[comparison.baseline];
  IndexPairs units;
  std::tie(comparison.pairing, units) = PairUnits(cell, baseline);
  comparison.metrics.resize(measured.metrics.size());
  thread_pool.For(measured.metrics.size(), [&](size_t m) {
    ThrowIfInterrupted();
    std::vector<double> differences;
    differences.reserve(units.size());
    for (const auto& [i, j] : units) {
      const double difference = cell.values[m][i] - baseline.values[m][j];
      if (!std::isnan(difference)) differences.push_back(difference);
    }
    comparison.metrics[m] = TestDifferences(differences, measured.metrics[m], comparisons);
  });
}

// Holm's adjustment, over the comparisons in which metric `m` has values.
void AdjustPValues(std::vector<Comparison>& comparisons, size_t m) {
  std::vector<Difference*> tested;
  std::vector<double> p_values;
  for (Comparison& comparison : comparisons) {
    Difference& difference = comparison.metrics[m];
    if (difference.interval.n == 0) continue;
    tested.push_back(&difference);
    p_values.push_back(difference.p_value);
  }
  const std::vector<double> adjusted = Holm(p_values);
  for (size_t i = 0; i < tested.size(); ++i) tested[i]->p_adjusted = adjusted[i];
}

void WriteMeans(const fs::path& path, const Design& design, const Measured& measured,
                const Summary& summary) {
  TableWriter table(path, design, {"metric", "mean", "ci_low", "ci_high", "n"});
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const auto write = [&](const Metric& metric, const Interval& mean) {
      table.Row(c, {metric.name, CsvNumber(mean.mean), CsvNumber(mean.low), CsvNumber(mean.high),
                    std::to_string(mean.n)});
    };
    for (size_t m = 0; m < summary.metrics.size(); ++m) {
      if (summary.means[c][m].n > 0) write(summary.metrics[m], summary.means[c][m]);
    }
    const CellValues& cell = measured.cells[c];
    for (size_t m = 0; m < cell.corpus_values.size(); ++m) {
      if (const std::optional<double> value = cell.corpus_values[m]) {
        write(CellMetrics()[m], {.mean = *value, .n = cell.prompts()});
      }
    }
  }
  table.Commit();
}

void WriteComparisons(const fs::path& path, const Design& design, const Summary& summary) {
  TableWriter table(
      path, design,
      {"baseline", "metric", "difference", "ci_low", "ci_high", "p_value", "p_adjusted", "n"});
  for (const Comparison& comparison : summary.comparisons) {
    const std::string baseline = CsvField(design.cells[comparison.baseline].label);
    for (size_t m = 0; m < summary.metrics.size(); ++m) {
      const auto& [interval, p_value, p_adjusted] = comparison.metrics[m];
      if (interval.n == 0) continue;
      table.Row(comparison.cell,
                {baseline, summary.metrics[m].name, CsvNumber(interval.mean),
                 CsvNumber(interval.low), CsvNumber(interval.high), CsvNumber(p_value),
                 CsvNumber(p_adjusted), std::to_string(interval.n)});
    }
  }
  table.Commit();
}

}  // namespace

Summary Summarize(const fs::path& folder, const Design& design, const Measured& measured,
                  const AnalysisOptions& options, int threads) {
  const size_t metrics = measured.metrics.size();
  Summary summary;
  summary.metrics = measured.metrics;
  summary.means.assign(design.cells.size(), std::vector<Interval>(metrics));
  summary.comparisons = PairCells(design, options);
  for (const CellValues& cell : measured.cells) {
    if (cell.prompts() > 1) summary.over_repeats = false;
    summary.units = std::max(summary.units, cell.units());
  }

  ThreadPool thread_pool(threads);
  thread_pool.Run(1, [&](int /*worker*/) {
    thread_pool.For(design.cells.size() * metrics, [&](size_t i) {
      ThrowIfInterrupted();
      const size_t c = i / metrics;
      const size_t m = i % metrics;
      summary.means[c][m] = CellMean(measured.cells[c], measured.metrics[m], m);
    });
    thread_pool.For(summary.comparisons.size(), [&](size_t i) {
      TestComparison(summary.comparisons[i], summary.comparisons.size(), measured, thread_pool);
    });
  });
  for (size_t m = 0; m < metrics; ++m) AdjustPValues(summary.comparisons, m);

  WriteMeans(folder / "summary.csv", design, measured, summary);
  WriteComparisons(folder / "comparisons.csv", design, summary);
  return summary;
}

}  // namespace decodelab
