// The comparisons in sentences.
#pragma once

#include <string>
#include <vector>

#include "decodelab/results/findings/gaps.h"
#include "decodelab/results/findings/shown.h"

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
  std::string question;         // The one that its comparisons ask.
  std::vector<Verdict> answer;  // One or two.
  std::vector<FindingGroup> groups;
  Strings notes;  // How to read them.
  // The metrics that are plain means, in some cell, of sets without replacement.
  Strings means_of_sets;
};

Findings DescribeFindings(const Design& design, const TaskPlan& plan, const Summary& summary,
                          const Shown& shown, const Naming& naming);

// The contents of findings.txt, for the terminal, and of findings.json, for the report.
std::string FindingsText(const Findings& findings, const Strings& warnings);
std::string FindingsJson(const Findings& findings, const Strings& warnings);

}  // namespace decodelab
