// The one or two sentences with which the report opens.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "decodelab/results/findings/gaps.h"
#include "decodelab/results/findings/shown.h"

namespace decodelab {

// What there is to tell about one group, in the order of the metrics that are shown.
struct GroupGaps {
  const ComparisonGroup* group;
  std::vector<Gaps> gaps;
};

struct AnswerSource {
  const Design& design;
  const TaskPlan& plan;
  const Summary& summary;
  const Shown& shown;
  const Naming& naming;
};

// `foregone` has the names of the metrics that some comparison cannot differ in.
std::vector<Verdict> ChooseAnswer(const AnswerSource& source, std::span<const GroupGaps> groups,
                                  const std::set<std::string>& foregone);

}  // namespace decodelab
