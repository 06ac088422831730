#include "decodelab/store/manifest.h"

#include <algorithm>
#include <set>

#include "decodelab/store/checksum.h"
#include "decodelab/store/sample_json.h"
#include "decodelab/store/store.h"
#include "decodelab/system/build.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// An object without its checksum; empty if the file is missing or damaged.
std::optional<Json> ReadWholeJson(const fs::path& path) {
  if (!fs::is_regular_file(path)) return std::nullopt;
  Json json = Json::parse(ReadFile(path), nullptr, /*allow_exceptions=*/false);
  if (!RemoveChecksum(json)) return std::nullopt;
  return std::make_optional<Json>(std::move(json));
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
  SampleFiles files{json.at("samples_sha256"), json.at("prompts_sha256"), {}, json.at("origins")};
  files.next_samples_hash = json.value("next_samples_sha256", "");
  // The key "judge" of earlier formats stands for scores without the end of the text.
  files.judge = json.value("judged_by", "");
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
                    .design = DesignFromJson(json)};
  if (json.contains("files")) manifest.files = FilesFromJson(json.at("files"));
  if (json.contains("analysis")) {
    for (const auto& metric : json.at("analysis").at("metrics").items()) {
      manifest.metrics.push_back(metric.key());
    }
  }
  return manifest;
}

Json NewManifest(int format_version, bool complete) {
  return {{"program", "decodelab"},
          {"format_version", format_version},
          {"complete", complete},
          {"version", Version()},
          {"commit", Commit()}};
}

void SaveManifest(const ResultsFolder& folder, Json manifest) {
  WriteFile(folder.manifest(), DumpJson(WithChecksum(std::move(manifest)), 1) + '\n');
}

void SetInManifest(const ResultsFolder& folder, const char* key, const Json& value) {
  Json manifest = ReadWholeJson(folder.manifest()).value();
  manifest[key] = value;
  SaveManifest(folder, std::move(manifest));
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
      Warn(fmt::format("{} is damaged, and is set aside; it holds no samples", path.string()));
      fs::rename(path, path.string() + ".damaged");
    } else if (!listed.contains(DumpJson(*invocation))) {
      invocations.push_back(*invocation);
    }
  }
  for (const char* key : {"device", "backend", "cpu", "threads", "work"}) {
    manifest[key] = invocations.empty() ? Json() : invocations.back().value(key, Json());
  }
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
  const std::optional<Json> json = ReadWholeJson(folder.manifest());
  if (!json) return std::nullopt;
  try {
    return ManifestFromJson(*json);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Manifest ReadManifest(const ResultsFolder& folder) {
  if (std::optional<Manifest> manifest = FindManifest(folder)) return std::move(*manifest);
  if (!fs::exists(folder.manifest())) {
    Refuse("{} is missing; give a folder that `run` wrote, and `analyze` it if it holds shards",
           folder.manifest().string());
  }
  Refuse("{} is damaged; restore it from a copy or, if you edited it, remove its \"checksum\"",
         folder.manifest().string());
}

void WriteManifest(const ResultsFolder& folder, const SetIndex& index,
                   const std::optional<SampleFiles>& files, bool complete) {
  const std::optional<Json> earlier = ReadWholeJson(folder.manifest());
  if (!earlier && fs::exists(folder.manifest())) {
    Warn(fmt::format("{} is damaged, and is written anew", folder.manifest().string()));
  }
  Json manifest = NewManifest(index.FormatVersion(), complete);
  manifest["name"] = index.name;
  manifest["experiment"] = index.experiment;
  manifest["libraries"] = LibraryVersions();
  manifest["models"] = ModelsToJson(index.models);
  manifest["prompts_hash"] = index.prompts_hash;
  if (files) manifest["files"] = FilesToJson(*files);
  if (earlier && earlier->contains("invocations")) {
    manifest["invocations"] = earlier->at("invocations");
  }
  AddInvocations(folder, manifest);
  manifest.update(DesignToJson(index.design));
  SaveManifest(folder, std::move(manifest));
}

void WriteTextsManifest(const ResultsFolder& folder, const Design& design, const fs::path& texts) {
  Json manifest = NewManifest(/*format_version=*/1, /*complete=*/true);
  manifest["texts"] = fs::absolute(texts).string();
  manifest.update(DesignToJson(design));
  SaveManifest(folder, std::move(manifest));
}

void RecordSampleFiles(const ResultsFolder& folder, const SampleFiles& files) {
  SetInManifest(folder, "files", FilesToJson(files));
}

void RecordAnalysis(const ResultsFolder& folder, const Json& analysis) {
  SetInManifest(folder, "analysis", analysis);
}

void RecordInvocation(const ResultsFolder& folder, const Json& invocation) {
  WriteFile(folder.invocations() / (UniqueName() + ".json"), DumpJson(WithChecksum(invocation)));
}

void ListInvocationsInManifest(const ResultsFolder& folder) {
  std::optional<Json> manifest = ReadWholeJson(folder.manifest());
  if (!manifest) return;
  AddInvocations(folder, *manifest);
  SaveManifest(folder, std::move(*manifest));
}

}  // namespace decodelab
