#include "decodelab/results/store/manifest.h"

#include <algorithm>
#include <set>

#include "decodelab/base/system/build.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/path_names.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/store.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

// The report adds its files to the list under this key. The list has a checksum of its own, since
// Python cannot repeat the one of the whole: it spells some numbers differently.
constexpr const char* kWritten = "written";

// The object in a file, without its checksums. It is empty if the file is missing or damaged.
std::optional<Json> ReadWholeJson(const fs::path& path) {
  if (!fs::is_regular_file(path)) return std::nullopt;
  Json json = TryParseJson(ReadFile(path));
  if (!json.is_object()) return std::nullopt;
  Json written = json.value(kWritten, Json::object());
  const bool has_list = json.erase(kWritten) > 0;
  if (!RemoveChecksum(json) || !RemoveChecksum(written)) return std::nullopt;
  if (has_list) json[kWritten] = std::move(written);
  return std::make_optional<Json>(std::move(json));
}

// The same for manifest.json, which comes back in today's format.
std::optional<Json> ReadManifestJson(const ResultsFolder& folder) {
  std::optional<Json> manifest = ReadWholeJson(folder.manifest());
  try {
    if (manifest) UpgradeManifest(*manifest, folder);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  return manifest;
}

Json FilesToJson(const SampleFiles& files) {
  Json empty_sets = Json::array();
  for (const EmptySet& set : files.empty_sets) {
    empty_sets.push_back({{"position", set.position},
                          {"cell", set.cell},
                          {"prompt_id", set.prompt_id},
                          {"repeat", set.repeat},
                          {"model_rows", set.model_rows}});
    AddOutcomeFields(set.outcome, empty_sets.back());
  }
  Json json{{"samples_sha256", files.samples_hash},
            {"prompts_sha256", files.prompts_hash},
            {"empty_sets", empty_sets},
            {"origins", files.origins}};
  if (!files.next_samples_hash.empty()) json["next_samples_sha256"] = files.next_samples_hash;
  if (!files.judge.empty()) json["judged_by"] = files.judge;
  return json;
}

SampleFiles FilesFromJson(const Json& json) {
  SampleFiles files{.samples_hash = json.at("samples_sha256"),
                    .next_samples_hash = json.value("next_samples_sha256", ""),
                    .prompts_hash = json.at("prompts_sha256"),
                    .origins = json.at("origins"),
                    .judge = json.value("judged_by", "")};
  for (const Json& set : json.at("empty_sets")) {
    files.empty_sets.push_back({set.at("position"), set.at("cell"), set.at("prompt_id"),
                                set.at("repeat"), set.at("model_rows"), OutcomeFromJson(set)});
  }
  return files;
}

Manifest ManifestFromJson(const Json& json) {
  Manifest manifest{.complete = json.at("complete"),
                    .experiment = json.value("experiment", ""),
                    .prompts_hash = json.value("prompts_hash", ""),
                    .models = ModelsFromJson(json.value("models", Json::array())),
                    .others = ModelsFromJson(json.value("others", Json::array())),
                    .design = DesignFromJson(json),
                    .warnings = json.value("warnings", Strings()),
                    .texts = json.value("texts", ""),
                    .texts_hash = json.value("texts_sha256", "")};
  for (const Json& invocation : json.value("invocations", Json::array())) {
    manifest.experiment_files.push_back(invocation.value("file", ""));
  }
  if (json.contains("files")) manifest.files = FilesFromJson(json.at("files"));
  if (json.contains("analysis")) {
    for (const auto& metric : json.at("analysis").at("metrics").items()) {
      manifest.metrics.push_back(metric.key());
    }
    // JSON has null in place of an infinite end.
    for (const Json& scorer : json.at("analysis").value("scorers", Json::array())) {
      Metric& mean = manifest.scorers.emplace_back(Metric{scorer.at("name"), scorer.at("summary")});
      if (!scorer.at("min").is_null()) mean.range.min = scorer.at("min");
      if (!scorer.at("max").is_null()) mean.range.max = scorer.at("max");
    }
  }
  return manifest;
}

// The list of runs and the list of our files are carried over from the manifest that it replaces.
Json NewManifest(const ResultsFolder& folder, bool complete) {
  Json manifest{{"program", "decodelab"},
                {"format_version", kFormatVersion},
                {"complete", complete},
                {"version", Version()},
                {"commit", Commit()}};
  const std::optional<Json> earlier = ReadManifestJson(folder);
  if (!earlier && fs::exists(folder.manifest())) {
    Notify(fmt::format("{} is damaged or edited. It is written anew, and kept as {}",
                       folder.manifest().string(), folder.SetAside(folder.manifest()).string()));
  }
  for (const char* key : {"invocations", kWritten}) {
    if (earlier && earlier->contains(key)) manifest[key] = earlier->at(key);
  }
  return manifest;
}

void SaveManifest(const ResultsFolder& folder, Json manifest) {
  const Json written = manifest.value(kWritten, Json());
  manifest.erase(kWritten);
  manifest = WithChecksum(std::move(manifest));
  if (!written.is_null()) manifest[kWritten] = WithChecksum(written);
  WriteFile(folder.manifest(), DumpJson(manifest, 1) + '\n');
}

void SetInManifest(const ResultsFolder& folder, const char* key, const Json& value) {
  std::optional<Json> manifest = ReadManifestJson(folder);
  if (!manifest) return;
  (*manifest)[key] = value;
  SaveManifest(folder, std::move(*manifest));
}

// Adds the store's invocations to those that `manifest` lists, so that losing either copy of one
// loses nothing. The latest is also shown at the top level.
void AddInvocations(const ResultsFolder& folder, Json& manifest) {
  Json invocations = manifest.value("invocations", Json::array());
  std::set<std::string> listed;
  for (const Json& invocation : invocations) listed.insert(DumpJson(invocation));

  const std::set<fs::path> paths(fs::directory_iterator(folder.invocations()), {});  // By time.
  for (const fs::path& path : paths) {
    if (path.extension() != ".json") continue;
    const std::optional<Json> invocation = ReadWholeJson(path);
    if (!invocation) {
      Notify(fmt::format("{} is damaged, and is set aside; it holds no samples", path.string()));
      fs::rename(path, path.string() + ".damaged");
    } else if (!listed.contains(DumpJson(*invocation))) {
      invocations.push_back(*invocation);
    }
  }
  for (const char* key : {"device", "backend", "cpu", "threads", "work"}) {
    manifest[key] = invocations.empty() ? Json() : invocations.back().value(key, Json());
  }
  manifest.erase("invocations");  // This moves the long list behind the keys above.
  manifest["invocations"] = std::move(invocations);
}

}  // namespace

bool Manifest::HasSetsOf(const SetIndex& index) const {
  const auto identity = [](const Cell& cell) {
    return std::tie(cell.label, cell.fingerprint, cell.input, cell.repeats);
  };
  return prompts_hash == index.prompts_hash &&
         std::ranges::equal(design.cells, index.design.cells, {}, identity, identity);
}

std::optional<Manifest> FindManifest(const ResultsFolder& folder) {
  const std::optional<Json> json = ReadManifestJson(folder);
  if (!json) return std::nullopt;
  try {
    return ManifestFromJson(*json);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Manifest ReadManifest(const ResultsFolder& folder) {
  if (std::optional<Manifest> manifest = FindManifest(folder)) {
    for (ModelEntry& model : manifest->models) model.name = ResolvedPath(folder, model.name);
    return std::move(*manifest);
  }
  if (!fs::exists(folder.manifest())) {
    Refuse("{} is missing; give a folder that `run` wrote, and `analyze` it if it holds shards",
           folder.manifest().string());
  }
  Refuse("{} is damaged; restore it from a copy or, if you edited it, remove its \"checksum\"",
         folder.manifest().string());
}

std::string ResolvedPath(const ResultsFolder& folder, const std::string& name) {
  if (!fs::exists(folder.experiment())) return name;
  Yaml experiment = ReadSavedExperiment(folder);
  const std::map<std::string, std::string> paths = TakeResolvedPaths(experiment);
  return paths.contains(name) ? paths.at(name) : name;
}

std::optional<OwnFiles> FindOwnFiles(const ResultsFolder& folder) {
  const std::optional<Json> manifest = ReadManifestJson(folder);
  if (!manifest || !manifest->contains(kWritten)) return std::nullopt;
  return ReadingJson(folder.manifest().string() + " is damaged",
                     [&] { return manifest->at(kWritten).get<OwnFiles>(); });
}

void WriteManifest(const ResultsFolder& folder, const SetIndex& index,
                   const std::optional<SampleFiles>& files, bool complete) {
  Json manifest = NewManifest(folder, complete);
  manifest["name"] = index.name;
  manifest["experiment"] = index.experiment;
  manifest["libraries"] = LibraryVersions();
  manifest["models"] = ModelsToJson(index.models);
  if (!index.others.empty()) manifest["others"] = ModelsToJson(index.others);
  manifest["prompts_hash"] = index.prompts_hash;
  if (files) manifest["files"] = FilesToJson(*files);
  manifest["warnings"] = index.AllWarnings();
  AddInvocations(folder, manifest);
  manifest.update(DesignToJson(index.design));
  SaveManifest(folder, std::move(manifest));
}

void WriteTextsManifest(const ResultsFolder& folder, const Design& design, const fs::path& texts,
                        const std::string& texts_hash) {
  Json manifest = NewManifest(folder, /*complete=*/true);
  manifest["texts"] = texts.string();
  manifest["texts_sha256"] = texts_hash;
  manifest.update(DesignToJson(design));
  SaveManifest(folder, std::move(manifest));
}

void RecordOwnFiles(const ResultsFolder& folder, const OwnFiles& files) {
  SetInManifest(folder, kWritten, files);
}

void RecordSampleFiles(const ResultsFolder& folder, const SampleFiles& files) {
  SetInManifest(folder, "files", FilesToJson(files));
}

void RecordAnalysis(const ResultsFolder& folder, const Json& analysis) {
  SetInManifest(folder, "analysis", analysis);
}

void AddScorerToAnalysis(const Metric& scorer, Json& analysis) {
  analysis["metrics"][scorer.name] = scorer.summary;
  analysis["scorers"].push_back({{"name", scorer.name},
                                 {"summary", scorer.summary},
                                 {"min", scorer.range.min},
                                 {"max", scorer.range.max}});
}

void RecordInvocation(const ResultsFolder& folder, const Json& invocation) {
  WriteFile(folder.invocations() / (UniqueName() + ".json"), DumpJson(WithChecksum(invocation)));
}

void ListInvocationsInManifest(const ResultsFolder& folder) {
  std::optional<Json> manifest = ReadManifestJson(folder);
  if (!manifest) return;
  AddInvocations(folder, *manifest);
  SaveManifest(folder, std::move(*manifest));
}

}  // namespace decodelab
