#include "decodelab/run/request.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/host.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"
#include "decodelab/results/store/claim.h"

namespace decodelab {
namespace {

// For a first look at a file, whose warnings come when it is read in full.
class DeafCaller : public Caller {
 public:
  [[nodiscard]] bool wants_to_stop() const override { return false; }
  bool TakeWarning(std::string_view /*message*/) override { return true; }
  bool TakeProgress(std::string_view /*text*/, double /*share*/) override { return true; }
  [[nodiscard]] std::string FingerprintOf(const std::string& /*name*/) override { return ""; }
};

}  // namespace

Shard ParseShard(const std::string& text) {
  const Strings parts = Split(text, '/');
  const double index = ParseNumber(parts.front()).value_or(-1);
  const double count = ParseNumber(parts.back()).value_or(0);
  if (parts.size() != 2 || index < 0 || index >= count || count > 1e9 ||
      index != std::trunc(index) || count != std::trunc(count)) {
    Refuse("--shard must be I/N with I from 0 to N-1, such as 0/4, not '{}'", text);
  }
  return {static_cast<size_t>(index), static_cast<size_t>(count)};
}

std::optional<Strings> TakePluginFiles(Strings& arguments, const Keys& keys) {
  const auto names_plugins = [](const std::string& word) { return word.starts_with("plugins="); };
  Strings given;
  std::ranges::copy_if(arguments, std::back_inserter(given), names_plugins);
  if (given.empty()) return std::nullopt;
  std::erase_if(arguments, names_plugins);
  return ReadOption(option::kPlugins, ParseOverrides(given, keys));
}

Strings FindPluginFiles(const RunRequest& request, const Keys& keys) {
  Strings overrides = request.overrides;
  if (const std::optional<Strings> given = TakePluginFiles(overrides, keys)) return *given;
  DeafCaller deaf;
  const CallerScope scope(&deaf);
  const WarningScope uncollected(nullptr);
  Strings of_keywords = ReadPluginFiles(request.keywords, keys);
  if (!of_keywords.empty() || request.keywords.Find(option::kPlugins.name) != nullptr) {
    return of_keywords;
  }
  if (request.mapping) return ReadPluginFiles(*request.mapping, keys);
  // A pipe can be read only once.
  return fs::is_regular_file(request.file) ? ReadPluginFiles(request.file, keys) : Strings();
}

void RefusePlugins(const Strings& files) {
  Refuse(
      "this program cannot load Python plug-ins, such as {}; use the decodelab command or Python, "
      "or leave `plugins` out",
      files.at(0));
}

Registry LoadPlugins(const Strings& files) {
  if (!ThisHost().load_plugins) RefusePlugins(files);
  return ThisHost().load_plugins(files);
}

Experiment LoadExperiment(const RunRequest& request, const Keys& keys) {
  Warnings warnings;
  const WarningScope scope(&warnings);
  if (!request.mapping) CheckSavedPrompts(request.file);
  const int64_t memory_bytes = ResolveResources(request.resources).memory_bytes;
  Yaml document =
      request.mapping ? ResolveMapping(*request.mapping, keys) : ReadDocument(request.file, keys);
  Overlay(document, ParseOverrides(request.overrides, keys));
  Overlay(document, ResolveMapping(request.keywords, keys));

  const Strings plugins = ReadOption(option::kPlugins, document);
  if (!plugins.empty() && plugins != FindPluginFiles(request, keys)) {
    Refuse(
        "`plugins` is read before all else, so it cannot come from a pipe or from an `include` on "
        "the command line; write plugins=FILE there");
  }
  const std::string name = request.mapping ? "experiment" : request.file.stem().string();
  Experiment experiment = ReadExperiment(std::move(document), name, keys, memory_bytes);
  if (!request.mapping && fs::is_regular_file(request.file)) experiment.file = request.file;
  experiment.warnings = warnings;
  return experiment;
}

}  // namespace decodelab
