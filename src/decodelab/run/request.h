// What `run`, `plan` and `submit` are asked for, from a command line or from a program.
#pragma once

#include <optional>

#include "decodelab/base/files.h"
#include "decodelab/run/plan.h"

namespace decodelab {

struct RunRequest {
  fs::path file;
  Strings overrides{};
  fs::path out{};  // Empty for results/<name>.
  std::optional<Shard> shard{};
  Resources resources{};
  bool report = true;
  std::optional<Yaml> mapping{};      // Stands in for the file.
  Yaml keywords{.kind = Yaml::kMap};  // Further overrides, which need no parsing.
  bool all_figures = false;
  ModelUse model_use = ModelUse::kRun;
};

// "I/N", with I from 0.
Shard ParseShard(const std::string& text);

// The files of the experiment's plug-ins, which must be loaded before its other keys can be read.
Strings FindPluginFiles(const RunRequest& request, const Keys& keys);
// Removes plugins=FILES from key=value arguments, and returns those files if it was there.
std::optional<Strings> TakePluginFiles(Strings& arguments, const Keys& keys);
// The built-in registry with the plug-ins of `files`. Only our own program and Python can load
// them.
Registry LoadPlugins(const Strings& files);
[[noreturn]] void RefusePlugins(const Strings& files);

Experiment LoadExperiment(const RunRequest& request, const Keys& keys);

}  // namespace decodelab
