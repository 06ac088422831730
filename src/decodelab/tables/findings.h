// The comparisons in plain words.
#pragma once

#include <string>
#include <vector>

#include "decodelab/tables/shown.h"

namespace decodelab {

struct Finding {
  std::string metric;
  std::string sentence;
};

// The comparisons between one pair of strategies, with a finding for each metric that is shown.
struct FindingGroup {
  std::string heading;
  std::vector<Finding> findings{};
};

struct Findings {
  std::vector<FindingGroup> groups;
  Strings notes;     // How to read them.
  Strings warnings;  // What the tables leave out: empty sets, and prompts that could not be paired.
};

Findings DescribeFindings(const Design& design, const Measured& measured, const Summary& summary,
                          const Shown& shown);

// The contents of findings.txt, for people, and of findings.json, for programs.
std::string FindingsText(const Findings& findings);
std::string FindingsJson(const Findings& findings);

}  // namespace decodelab
