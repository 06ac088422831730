#include "decodelab/store/folder.h"

#include <algorithm>

#include "decodelab/store/store.h"
#include "decodelab/system/build.h"

namespace decodelab {

ResultsFolder::ResultsFolder(fs::path path) : path_(std::move(path)) {
  for (fs::path above = fs::absolute(path_); !fs::is_directory(above);
       above = above.parent_path()) {
    if (fs::exists(above)) {
      Refuse("{} is a file, so results cannot go in {}", above.string(), path_.string());
    }
  }
  if (!fs::exists(path_)) return;
  // Another process may be making the folder just now, so the marks are looked for afterwards.
  const bool empty = std::ranges::all_of(fs::directory_iterator(path_), [](const auto& entry) {
    return entry.path().filename() == "store" && entry.is_directory() && fs::is_empty(entry);
  });
  if (fs::is_regular_file(*this / "manifest.json")) {
    const Json manifest = Json::parse(ReadFile(*this / "manifest.json"), nullptr, false);
    if (manifest.is_object() && manifest.value("program", Json()) == "decodelab") {
      if (manifest.value("format_version", Json()) <= kFormatVersion) return;
      Refuse("{} was written by a later decodelab; upgrade to read it", path_.string());
    }
  }
  if (empty || fs::is_directory(sets())) return;
  Refuse("{} holds something other than decodelab's results; choose a new folder with --out",
         path_.string());
}

fs::path ResultsFolder::IndexPath(const std::string& saved_yaml) const {
  return path_ / "store" / "layouts" /
         fmt::format("{:.32}.jsonl", Hasher().Bytes(saved_yaml).Hex());
}

FileLock ResultsFolder::Lock() const {
  for (const char* name : {"sets", "layouts", "invocations", "tokenizers"}) {
    std::error_code error;
    fs::create_directories(path_ / "store" / name, error);
    if (error == std::errc::no_space_on_device) throw std::system_error(error, path_.string());
    if (error) Refuse("cannot make {}: {}; choose another --out", path_.string(), error.message());
  }
  return FileLock(path_ / "store" / "lock");
}

void ResultsFolder::CopyTo(const ResultsFolder& other) const {
  if (!fs::exists(*this / "experiment.yaml")) {
    Refuse("{} holds no results of `run`", path_.string());
  }
  const FileLock lock = other.Lock();
  other.RemoveSamples();
  if (fs::exists(*this / "store")) {
    fs::copy(*this / "store", other / "store",
             fs::copy_options::recursive | fs::copy_options::skip_existing);
  }
  for (const char* name : {"experiment.yaml", "manifest.json", "prompts.jsonl", "samples.jsonl"}) {
    if (fs::exists(*this / name)) {
      fs::copy(*this / name, other / name, fs::copy_options::overwrite_existing);
    }
  }
}

void ResultsFolder::Describe(const Experiment& experiment, const SetIndex& set_index) const {
  for (const auto& [name, content] : experiment.saved_files) {
    fs::create_directories((path_ / name).parent_path());
    if (!fs::exists(path_ / name)) WriteFile(path_ / name, content);
  }
  for (const ModelEntry& model : set_index.models) {  // So that the report can show single tokens.
    const fs::path path = path_ / "store" / "tokenizers" / (model.tokenizer_hash + ".txt");
    if (fs::exists(path)) continue;
    std::string lines;
    for (const std::string& piece : model.pieces) lines += ToHex(piece) + '\n';
    WriteFile(path, lines);
  }
  set_index.Save(IndexPath(experiment.saved_yaml));
  WriteFile(*this / "experiment.yaml", experiment.saved_yaml);
}

void ResultsFolder::RemoveSamples() const {
  RemoveTables();
  fs::remove(*this / "samples.jsonl");
  fs::remove(*this / "prompts.jsonl");
  for (const auto& entry : fs::directory_iterator(path_)) {
    if (IsUnfinishedFile(entry.path())) {
      fs::remove(entry.path());  // From a process that was killed.
    }
  }
}

void ResultsFolder::RemoveTables() const {
  RemoveReport();
  for (const char* name : {"per_prompt.csv", "summary.csv", "comparisons.csv", "estimates.csv",
                           "estimates_per_repeat.csv", "findings.txt"}) {
    fs::remove(*this / name);
  }
}

void ResultsFolder::RemoveReport() const {
  fs::remove(*this / "report.html");
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(*this / "figures", ignored)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".svg" || extension == ".pdf") fs::remove(entry.path());
  }
  fs::remove(*this / "figures", ignored);  // Unless the user keeps something else there.
}

void ResultsFolder::RecordInvocation(const Json& invocation) const {
  WriteFile(path_ / "store" / "invocations" / (UniqueName() + ".json"), DumpJson(invocation));
}

void ResultsFolder::WriteManifest(const SetIndex& set_index, bool complete) const {
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path_ / "store" / "invocations")) {
    if (entry.path().extension() == ".json") files.insert(entry.path());
  }
  Json invocations = Json::array();
  for (const fs::path& file : files) {
    Json invocation = Json::parse(ReadFile(file), nullptr, false);
    if (invocation.is_object()) invocations.push_back(std::move(invocation));
  }
  Json manifest{{"program", "decodelab"},
                {"format_version", kFormatVersion},
                {"complete", complete},
                {"version", Version()},
                {"commit", Commit()},
                {"libraries", LibraryVersions()},
                {"models", set_index.ModelsToJson()},
                {"prompts_hash", set_index.HashPrompts()}};
  for (const char* key : {"device", "backend", "cpu", "threads", "work"}) {
    manifest[key] = invocations.empty() ? Json() : invocations.back().value(key, Json());
  }
  manifest["invocations"] = invocations;
  manifest.update(DesignToJson(set_index.design));
  WriteFile(*this / "manifest.json", DumpJson(manifest, 1) + '\n');
}

Json ResultsFolder::ReadManifest() const {
  if (!fs::exists(*this / "manifest.json")) {
    Refuse("{} holds no results; give the folder that `run` wrote", path_.string());
  }
  return ReadJson(*this / "manifest.json");
}

}  // namespace decodelab
