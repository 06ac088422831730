// Which metrics come first: in the terminal, the findings and the report.
#pragma once

#include <string>
#include <vector>

#include "decodelab/results/compare/compare.h"

namespace decodelab {

struct Shown {
  // They point into the plan, and each has a value in some cell. A family is shown at whichever K
  // suits a cell or a comparison.
  std::vector<const MetricSpec*> metrics;
  std::vector<size_t> ks;  // [cell]: the largest K that all its prompts have, or 0.
  bool asked_for = false;  // Whether `show` named them.

  [[nodiscard]] bool Has(const std::string& name) const;
  // The first that plays this role, or null.
  [[nodiscard]] const MetricSpec* Find(Role role) const;
  // The names of the metrics, with each family at the largest K at which it has a value.
  [[nodiscard]] Strings Names(const Summary& summary) const;
};

// Refuses a name in `show` that the analysis will have no metric for.
void CheckShow(const Strings& show, const TaskPlan& plan);

Shown ChooseShown(const Summary& summary, const TaskPlan& plan, const Strings& show);

}  // namespace decodelab
