// The results for each value of a field of `by`.
#pragma once

#include "decodelab/results/compare/compare.h"

namespace decodelab {

// It is laid out as a sweep whose outermost setting is the field: each value has all the cells.
struct Breakdown {
  std::string field;
  Strings values{};
  Design design{};
  Summary summary{};  // It has the metrics of the whole, and one family for all the values.
};

// `whole` is the summary of all the prompts.
Breakdown BreakDown(const std::string& field, std::span<const Group> groups, const Design& design,
                    const Summary& whole, const TaskPlan& plan, const AnalysisOptions& options,
                    int threads);

// This is in summary_files.cc. It writes summary_by.csv and comparisons_by.csv.
void WriteBreakdowns(const fs::path& folder, const Design& design,
                     std::span<const Breakdown> breakdowns);

}  // namespace decodelab
