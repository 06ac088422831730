#include "decodelab/results/store/saved_experiment.h"

#include "decodelab/base/errors.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/experiment/upgrade.h"
#include "decodelab/results/store/manifest.h"

namespace decodelab {
namespace {

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

// This is true of experiment.yaml, and of the copy that Slurm jobs read.
bool LiesIn(const ResultsFolder& folder, const fs::path& file) {
  return !file.empty() && IsSameFile(fs::absolute(file).parent_path(), folder.path());
}

// The file whose results the folder holds; empty if there was none, or if it has gone. Its path is
// saved from the folder, so that the two can be moved together.
fs::path FindSource(const ResultsFolder& folder) {
  fs::path source;
  if (fs::exists(folder.source())) {
    source = folder / ReadFile(folder.source());
  } else if (const std::optional<Manifest> manifest = FindManifest(folder)) {
    // The store has no record of it, so it is the last file that a `run` was given.
    for (const std::string& file : manifest->experiment_files) {
      if (!LiesIn(folder, file)) source = file;
    }
  }
  std::error_code missing;
  return fs::is_regular_file(source, missing) ? fs::proximate(source) : fs::path();
}

// Empty if there is no experiment.yaml.
std::string SavedText(const ResultsFolder& folder) {
  return fs::exists(folder.experiment()) ? ReadFile(folder.experiment()) : "";
}

// An edited experiment.yaml stays at the top of the folder, where its paths still hold and it can
// be run.
void KeepReplacedExperiment(const ResultsFolder& folder, const std::string& yaml) {
  const std::string hash = HashExperiment(yaml);
  if (fs::exists(folder.IndexPath(hash))) {
    fs::create_directories(folder.experiments());
    WriteFile(folder.experiments() / (hash + ".yaml"), yaml);
    return;
  }
  const fs::path kept = folder / fmt::format("experiment-edited-{:.12}.yaml", hash);
  WriteFile(kept, yaml);
  Notify(fmt::format("{} is not as `run` left it. It is written anew, and kept as {}",
                     folder.experiment().string(), kept.string()));
}

}  // namespace

Yaml ReadSavedExperiment(const ResultsFolder& folder) {
  const fs::path path = folder.experiment();
  if (!fs::exists(path)) {
    Refuse("{} is missing; give a folder that `run` wrote, or a file of texts", path.string());
  }
  Yaml document = ParseYaml(DecodeTextFile(ReadFile(path, kMaxYamlBytes), path), path);
  if (document.kind != Yaml::kMap) {
    Refuse("{} is damaged; run the experiment again to write it anew", path.string());
  }
  AddFormatIfMissing(document);
  return document;
}

std::string HashSavedExperiment(const ResultsFolder& folder) {
  return HashExperiment(SavedText(folder));
}

void RefuseIfTaken(const ResultsFolder& folder, const fs::path& file,
                   const std::string& experiment) {
  const std::string saved = SavedText(folder);
  const bool is_saved_one = !saved.empty() && !file.empty() && ReadFile(file) == saved;
  if (LiesIn(folder, file) || is_saved_one || HashExperiment(saved) == experiment) return;
  const std::optional<Manifest> manifest = FindManifest(folder);
  const bool has_texts = manifest && !manifest->texts.empty();
  const fs::path source = has_texts ? fs::path(manifest->texts) : FindSource(folder);
  if (source.empty() || IsSameFile(source, file)) return;
  Refuse(
      "{0} holds the results of {1}, which this would replace. Choose another folder with --out, "
      "or give the experiment another `name`; to replace them, write --out {0}",
      folder.path().string(), source.string());
}

void SaveExperiment(const ResultsFolder& folder, const std::string& yaml, const fs::path& file) {
  const std::string earlier = SavedText(folder);
  // A copy of the same experiment does not take the folder from the original.
  const bool is_copy = earlier == yaml || (!file.empty() && ReadFile(file) == earlier);
  const bool keeps_source = LiesIn(folder, file) || (is_copy && !FindSource(folder).empty());
  if (!keeps_source) {
    WriteFile(folder.source(), file.empty() ? "" : fs::relative(file, folder.path()).string());
  }
  if (earlier == yaml) return;
  if (!earlier.empty()) KeepReplacedExperiment(folder, earlier);
  WriteFile(folder.experiment(), yaml);
}

}  // namespace decodelab
