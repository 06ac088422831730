// The differences in one metric across a group of comparisons, and the sentences that tell them.
#pragma once

#include <string>
#include <vector>

#include "decodelab/tables/comparison_groups.h"

namespace decodelab {

// One metric's difference in one comparison.
struct Gap {
  const Cell* cell;
  Difference difference;
  std::string detail;  // What was compared, such as "0.80 against 0.47".
};

struct Gaps {
  std::string metric;
  std::vector<Gap> gaps;       // At least one.
  std::string_view matched{};  // The kind of cost that is about equal, if K is not the same.
};

// Such as "distinct_2 is higher in 2 of 6; the largest gap is ...".
std::string DescribeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming);

// A finding in words that stand alone.
struct Verdict {
  std::string metric;
  std::string sentence;  // Such as "Against ancestral sampling, beam search lowered ...".
  std::string detail{};  // The numbers behind it.
};

// `can_be_clear` says whether there are enough prompts for any difference to be.
Verdict JudgeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming,
                  bool can_be_clear);

// With its first letter a capital, if it is in words.
std::string AsSentence(std::string text, const Naming& naming);

}  // namespace decodelab
