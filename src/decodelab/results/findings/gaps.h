// The differences in one metric across a group of comparisons, and the sentences that tell them.
#pragma once

#include <string>
#include <vector>

#include "decodelab/results/findings/comparison_groups.h"

namespace decodelab {

// One metric's difference in one comparison.
struct Gap {
  const Cell* cell;
  const Cell* baseline;
  Difference difference;
  std::string detail;  // What was compared, such as "0.80 against 0.47".
};

struct Gaps {
  const MetricSpec* metric;    // A family, if the gaps are at different K.
  size_t comparisons;          // How many the whole run has.
  std::vector<Gap> gaps{};     // At least one.
  std::string_view matched{};  // The kind of cost that is about equal, if K is not the same.
};

// The size of the largest clear gap, or 0 if none is clear.
double LargestClearGap(const Gaps& gaps);

// Such as "distinct_2 is higher in 2 of 6; the largest gap is ...".
std::string DescribeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming);

// A finding in words that stand alone.
struct Verdict {
  std::string metric;
  std::string sentence;  // Such as "Against ancestral sampling, beam search lowered ...".
  std::string detail{};  // The numbers behind it.
};

Verdict JudgeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming);

}  // namespace decodelab
