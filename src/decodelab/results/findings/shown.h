// Which metrics come first: in the terminal, the findings and the report.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/results/compare/compare.h"

namespace decodelab {

// One metric, or one kind of metric at whichever K suits a cell or a comparison.
struct ShownMetric {
  std::string name;  // The metric's, or the kind's, such as "hit".
  bool is_kind = false;

  // `k` is a number, or "K" for the whole kind.
  [[nodiscard]] std::string NameAt(const auto& k) const {
    return is_kind ? NameAtK(name, k) : name;
  }
};

struct Shown {
  std::vector<ShownMetric> metrics;  // Each has a value in some cell.
  std::vector<size_t> ks;            // [cell]: the largest K that all its prompts have, or 0.
  bool asked_for = false;            // Whether `show` named them.

  [[nodiscard]] bool Has(const std::string& name) const {
    return std::ranges::count(metrics, name, &ShownMetric::name) > 0;
  }
  // The names of the metrics, with each kind at the largest K at which it has a value.
  [[nodiscard]] Strings Names(const Summary& summary) const;
};

// Refuses a name in `show` that the analysis will have no such metric for.
void CheckShow(const Strings& show, const TaskPlan& plan);

// Whether the metric is BLEU, and the references are too short for it to mean anything.
bool IsMisleading(const std::string& metric, const TaskPlan& plan);

Shown ChooseShown(const Summary& summary, const TaskPlan& plan, const Strings& show);

}  // namespace decodelab
