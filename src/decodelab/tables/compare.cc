#include "decodelab/tables/compare.h"

#include <algorithm>
#include <numeric>

#include "decodelab/prompts/csv.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// Fixed, so that an interval depends on its own values alone.
constexpr uint64_t kResamplingSeed = 0;

bool HasValues(const Cell& cell, const Settings& wanted, const Design& design,
               const Settings& defaults) {
  return std::ranges::all_of(wanted.values(), [&](const auto& setting) {
    const auto& [name, value] = setting;
    if (name == "cell") return value == Value(cell.label);
    const Value* own = cell.columns.Find(name);
    if (own == nullptr && name == "beam_width") own = cell.columns.Find("samples");
    if (std::ranges::count(design.columns, name) == 0) own = defaults.Find(name);
    return own != nullptr && *own == value;
  });
}

bool AgreeElsewhere(const Cell& a, const Cell& b, const Settings& baseline) {
  return baseline.Has("cell") || std::ranges::all_of(a.columns.values(), [&](const auto& setting) {
           const auto& [name, value] = setting;
           const Value* other = b.columns.Find(name);
           // The two sizes move together, so naming one frees both.
           const bool size = name == "samples" || name == "beam_width";
           const bool named =
               size ? baseline.Has("samples") || baseline.Has("beam_width") : baseline.Has(name);
           return named || other == nullptr || *other == value ||
                  std::ranges::count(a.idle, name) > 0 || std::ranges::count(b.idle, name) > 0;
         });
}

std::vector<double> Defined(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return values;
}

Interval MeanOf(const Metric& metric, const std::vector<double>& values) {
  Interval interval = MeanInterval(Defined(values), kResamplingSeed);
  for (double* end : {&interval.mean, &interval.low, &interval.high}) {
    if (metric.log_scale) *end = std::exp(*end);
  }
  interval.low = std::min(std::max(interval.low, metric.range.min), interval.mean);
  interval.high = std::max(std::min(interval.high, metric.range.max), interval.mean);
  return interval;
}

// Positions in `a` and in `b` of the units that both have.
std::vector<std::pair<size_t, size_t>> SharedUnits(const CellValues& a, const CellValues& b) {
  std::unordered_map<int64_t, size_t> places;
  for (size_t j = 0; j < b.units.size(); ++j) places.emplace(b.units[j], j);
  std::vector<std::pair<size_t, size_t>> shared;
  for (size_t i = 0; i < a.units.size(); ++i) {
    if (const auto it = places.find(a.units[i]); it != places.end()) {
      shared.emplace_back(i, it->second);
    }
  }
  return shared;
}

void TestAll(std::vector<Comparison>& comparisons, const Measured& measured,
             ThreadPool& thread_pool) {
  // Enough that the smallest p-value is still well under 0.05 after Holm's adjustment.
  const size_t flips = std::max<size_t>(1999, 200 * comparisons.size());
  const size_t metrics = measured.metrics.size();
  thread_pool.For(comparisons.size(), [&](size_t c) {
    const CellValues& cell = measured.cells[comparisons[c].cell];
    const CellValues& baseline = measured.cells[comparisons[c].baseline];
    const auto shared = SharedUnits(cell, baseline);
    comparisons[c].metrics.resize(metrics);
    thread_pool.For(metrics, [&](size_t m) {
      ThrowIfInterrupted();
      std::vector<double> gaps;
      gaps.reserve(shared.size());
      for (const auto& [i, j] : shared) gaps.push_back(cell.values[m][i] - baseline.values[m][j]);
      gaps = Defined(std::move(gaps));
      if (gaps.empty()) return;
      Difference& difference = comparisons[c].metrics[m];
      difference = {MeanInterval(gaps, kResamplingSeed),
                    SignFlipTest(gaps, flips, kResamplingSeed)};
      if (const Metric& metric = measured.metrics[m]; !metric.log_scale) {
        const double span = metric.range.max - metric.range.min;
        difference.interval.low = std::max(difference.interval.low, -span);
        difference.interval.high = std::min(difference.interval.high, span);
      }
    });
  });
  for (size_t m = 0; m < metrics; ++m) {
    std::vector<double> p_values;
    for (const Comparison& comparison : comparisons) {
      p_values.push_back(comparison.metrics[m].p_value);
    }
    const std::vector<double> adjusted = Holm(Defined(p_values));
    auto next = adjusted.begin();
    for (Comparison& comparison : comparisons) {
      if (comparison.metrics[m].interval.n > 0) comparison.metrics[m].p_adjusted = *next++;
    }
  }
}

std::string Fields(const Interval& interval) {
  return fmt::format("{},{},{}", CsvNumber(interval.mean), CsvNumber(interval.low),
                     CsvNumber(interval.high));
}

void Write(const fs::path& folder, const Design& design, const Measured& measured,
           const Summary& summary) {
  TableWriter means(folder / "summary.csv", design, "metric,mean,ci_low,ci_high,n");
  for (size_t c = 0; c < design.cells.size(); ++c) {
    for (size_t m = 0; m < summary.metrics.size(); ++m) {
      const Interval& mean = summary.means[c][m];
      if (mean.n > 0) {
        means.Row(c, fmt::format("{},{},{}", summary.metrics[m].name, Fields(mean), mean.n));
      }
    }
    const CellValues& cell = measured.cells[c];
    for (size_t m = 0; m < cell.whole.size(); ++m) {
      if (const std::optional<double> value = cell.whole[m]) {
        means.Row(c,
                  fmt::format("{},{},{}", CellMetrics()[m].name, Fields({*value}), cell.prompts));
      }
    }
  }
  means.Commit();
  TableWriter differences(folder / "comparisons.csv", design,
                          "baseline,metric,difference,ci_low,ci_high,p_value,p_adjusted,n");
  for (const Comparison& comparison : summary.comparisons) {
    for (size_t m = 0; m < summary.metrics.size(); ++m) {
      const Difference& d = comparison.metrics[m];
      if (d.interval.n == 0) continue;
      differences.Row(
          comparison.cell,
          fmt::format("{},{},{},{},{},{}", CsvField(design.cells[comparison.baseline].label),
                      summary.metrics[m].name, Fields(d.interval), CsvNumber(d.p_value),
                      CsvNumber(d.p_adjusted), d.interval.n));
    }
  }
  differences.Commit();
}

}  // namespace

std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options) {
  Settings baseline = options.baseline;
  if (baseline.values().empty()) {
    if (std::ranges::count(design.Varying(), "strategy") > 0) {
      baseline.Set(option::kStrategy, design.cells[0].columns.Get(option::kStrategy));
    } else {
      baseline.Set("cell", design.cells[0].label);
    }
  }
  std::vector<size_t> bases;
  std::vector<size_t> others;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    (HasValues(design.cells[c], baseline, design, options.defaults) ? bases : others).push_back(c);
  }
  std::vector<Comparison> pairs;
  Strings unmatched;
  for (const size_t c : others) {
    for (const size_t b : bases) {
      if (AgreeElsewhere(design.cells[c], design.cells[b], baseline)) pairs.push_back({c, b});
    }
    if (pairs.empty() || pairs.back().cell != c) unmatched.push_back(design.cells[c].label);
  }
  if (!unmatched.empty()) {
    Warn(
        fmt::format("no baseline cell matches '{}'{}, so there is no comparison; check `baseline`",
                    unmatched[0],
                    unmatched.size() > 1 ? fmt::format(" and {} more", unmatched.size() - 1) : ""));
  }
  return pairs;
}

Summary Summarize(const fs::path& folder, const Design& design, const Measured& measured,
                  const AnalysisOptions& options, int threads) {
  const size_t metrics = measured.metrics.size();
  Summary summary{measured.metrics,
                  {design.cells.size(), std::vector<Interval>(metrics)},
                  PairCells(design, options),
                  true};
  for (const CellValues& cell : measured.cells) {
    summary.over_repeats &= cell.prompts <= 1;
    summary.units = std::max(summary.units, cell.units.size());
  }
  ThreadPool thread_pool(threads);
  thread_pool.Run(1, [&](int /*worker*/) {
    thread_pool.For(design.cells.size() * metrics, [&](size_t i) {
      ThrowIfInterrupted();
      summary.means[i / metrics][i % metrics] =
          MeanOf(measured.metrics[i % metrics], measured.cells[i / metrics].values[i % metrics]);
    });
    TestAll(summary.comparisons, measured, thread_pool);
  });
  Write(folder, design, measured, summary);
  return summary;
}

}  // namespace decodelab
