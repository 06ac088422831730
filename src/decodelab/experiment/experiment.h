// An experiment, read and checked: its cells, its prompts, and how to analyse its samples.
#pragma once

#include <filesystem>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "decodelab/base/system/log.h"
#include "decodelab/experiment/analysis_options.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/others.h"
#include "decodelab/experiment/path_names.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

struct Experiment {
  std::string name;
  std::filesystem::path file;   // Empty if it came from a mapping or a pipe.
  std::vector<Settings> cells;  // Normalised; `prompts` holds a label in `prompt_sets`.
  Design design;                // It has the names of paths, where `cells` have the absolute paths.
  Others others;
  PathNames paths;
  Warnings warnings;  // Those that LoadExperiment gave.
  std::map<std::string, std::vector<Prompt>> prompt_sets;
  AnalysisOptions analysis;
  Strings plugins;             // The files of the plug-ins.
  bool mentions_chat = false;  // Whether any cell sets `chat`, even to its default.

  // The text of experiment.yaml. It needs no file but `saved_files`, whose paths are relative to
  // it.
  std::string saved_yaml;
  std::map<std::string, std::string> saved_files;
};

// Prompts that would not fit in `memory_bytes` are refused while they are read.
Experiment ReadExperiment(Yaml document, const std::string& default_name, const Keys& keys,
                          int64_t memory_bytes = std::numeric_limits<int64_t>::max());

// A saved experiment for others to read. It leaves out where its paths led, and the records of its
// prompts, which may have fields that the experiment does not use.
std::string ShownExperiment(Yaml saved);

}  // namespace decodelab
