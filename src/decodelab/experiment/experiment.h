// An experiment, read and checked: its cells, its prompts, and how to analyse its samples.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "decodelab/experiment/analysis_options.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

struct Experiment {
  std::string name;
  std::vector<Settings> cells;  // Normalised; `prompts` holds a label in `prompt_sets`.
  Design design;
  std::map<std::string, std::vector<Prompt>> prompt_sets;
  AnalysisOptions analysis;
  Strings plugins;             // Their files.
  bool mentions_chat = false;  // Whether any cell sets `chat`, even to its default.

  // The same experiment, needing no file but `saved_files`, whose paths are relative to it.
  std::string saved_yaml;
  std::map<std::string, std::string> saved_files;
};

// Prompts that would not fit in `memory_bytes` are refused while they are read.
Experiment ReadExperiment(Yaml document, const std::string& default_name, const Keys& keys,
                          int64_t memory_bytes = std::numeric_limits<int64_t>::max());

}  // namespace decodelab
