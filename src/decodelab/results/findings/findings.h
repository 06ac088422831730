// The results in words. Each function has a file of its own.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "decodelab/results/findings/gaps.h"
#include "decodelab/results/findings/shown.h"

namespace decodelab {

// What there is to tell, and the names to tell it in.
struct FindingsSource {
  const Design& design;
  const TaskPlan& plan;
  const Summary& summary;
  const Shown& shown;
  const Naming& naming;
};

// The contents of findings.json, without its warnings.
Json DescribeFindings(const FindingsSource& source);

// The gaps of one group, in the order of the metrics that are shown.
struct GroupGaps {
  const ComparisonGroup* group;
  std::vector<Gaps> gaps;
};

// The one or two sentences with which the report opens. `foregone` names the metrics that were
// left out of some comparison because its result was known beforehand.
std::vector<Verdict> ChooseAnswer(const FindingsSource& source, std::span<const GroupGaps> groups,
                                  const std::set<std::string>& foregone);

// Warnings about what the tables leave out: empty sets, failures, and prompts with no pair.
Strings FindCaveats(const FindingsSource& source, const Measured& measured);

// The main means of each cell, as a table for a terminal. `file` has any that do not fit.
std::string SummaryTable(const FindingsSource& source, std::string_view file);

}  // namespace decodelab
