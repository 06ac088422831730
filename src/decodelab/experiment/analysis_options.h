// The keys of an experiment that can change without decoding again.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "decodelab/experiment/keys.h"

namespace decodelab {

// How samples are marked as answers to a task, and chosen among.
struct TaskOptions {
  Settings answer_keys;  // Those of AnswerKeys() that are given.
  std::string correct_by;
  std::vector<size_t> at;  // In increasing order; empty for the default.
  Strings select;
  std::string select_by;
  std::string vote_weight;
  size_t until_lead = 0;
  Strings by;
  std::string judge;
  Strings show;
  // Whether a results folder gave `show`. It may then name a plug-in that is not loaded now.
  bool show_is_saved = false;
  bool asks_for_answers = false;  // Whether they are wanted even where there are no references.
};

// Replaces `answer_type: auto` by the type that these prompts' references call for.
Settings ResolveAnswerType(Settings given, std::span<const PromptInfo> prompts);

struct AnalysisOptions {
  std::vector<std::pair<std::string, std::string>> events;  // Name, pattern.
  bool words = false;
  Settings baseline;  // Empty for the default. "cell" matches a label.
  Settings defaults;  // The defaults of the baseline's settings, for those that are no columns.
  TaskOptions task;
  std::string question;
};

AnalysisOptions ReadAnalysisOptions(const Yaml& document, const Keys& keys);

// The names of the keys that ReadAnalysisOptions reads.
Strings AnalysisKeys();

}  // namespace decodelab
