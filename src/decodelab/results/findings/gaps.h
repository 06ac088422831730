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
  std::string metric;
  size_t comparisons;          // Of the whole run.
  std::vector<Gap> gaps{};     // At least one.
  std::string_view matched{};  // The kind of cost that is about equal, if K is not the same.
};

// Its size, or 0 if none is clear.
double LargestClearGap(const Gaps& gaps);

// Whether that many pairs could make a difference clear, among that many comparisons.
bool CanBeClear(size_t pairs, size_t comparisons);

// Such as "distinct_2 is higher in 2 of 6; the largest gap is ...".
std::string DescribeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming);

// A finding in words that stand alone.
struct Verdict {
  std::string metric;
  std::string sentence;  // Such as "Against ancestral sampling, beam search lowered ...".
  std::string detail{};  // The numbers behind it.
};

Verdict JudgeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming);

// With its first letter a capital, if it is in words.
std::string AsSentence(std::string text, const Naming& naming);

}  // namespace decodelab
