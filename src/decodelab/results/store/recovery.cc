#include "decodelab/results/store/recovery.h"

#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/prompts_file.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/stored_sets.h"

namespace decodelab {
namespace {

// The first release saved neither a name nor a checksum in an index.
bool IsFromFirstRelease(const SetIndex& index) { return index.name.empty(); }

// Empty if there is no experiment.yaml.
fs::path IndexPathOfExperimentFile(const ResultsFolder& folder) {
  if (!fs::is_regular_file(folder.experiment())) return {};
  return folder.IndexPath(HashExperiment(ReadFile(folder.experiment())));
}

// The index that samples.jsonl was written from.
std::optional<SetIndex> FindIndexOfSamples(const ResultsFolder& folder,
                                           const std::optional<Manifest>& manifest) {
  if (!manifest) return SetIndex::Load(IndexPathOfExperimentFile(folder));
  // The first release's manifest does not name it, so after the likely ones all are tried.
  std::vector<fs::path> paths{folder.IndexPath(manifest->experiment),
                              IndexPathOfExperimentFile(folder)};
  std::error_code missing;
  paths.insert(paths.end(), fs::directory_iterator(folder.indexes(), missing), {});
  for (const fs::path& path : paths) {
    std::optional<SetIndex> index = SetIndex::Load(path);
    if (index && manifest->HasSetsOf(*index)) return index;
  }
  return std::nullopt;
}

// Finds the key of a set from the names that samples.jsonl gives it.
class KeyFinder {
 public:
  explicit KeyFinder(const SetIndex& index) : index_(index), prompts_(index.inputs.size()) {
    for (const Cell& cell : index.design.cells) cells_.emplace(cell.label, cells_.size());
    for (size_t i = 0; i < index.inputs.size(); ++i) {
      for (const InputPrompt& each : index.inputs[i].prompts) {
        prompts_[i].emplace(each.prompt.id, prompts_[i].size());
      }
    }
  }

  // Empty if the index has no such set.
  [[nodiscard]] std::optional<Hash128> Find(const std::string& label, const std::string& prompt_id,
                                            size_t repeat) const {
    const auto cell = cells_.find(label);
    if (cell == cells_.end() || repeat >= index_.design.cells[cell->second].repeats) {
      return std::nullopt;
    }
    const size_t input = index_.design.cells[cell->second].input;
    const auto prompt = prompts_[input].find(prompt_id);
    if (prompt == prompts_[input].end()) return std::nullopt;
    return index_.Key({input, prompt->second, cell->second, repeat});
  }

 private:
  const SetIndex& index_;
  std::unordered_map<std::string, size_t> cells_;
  std::vector<std::unordered_map<std::string, size_t>> prompts_;  // By input.
};

// Adds to the store what only samples.jsonl and prompts.jsonl have, and returns how many sets.
size_t RestoreSets(const ResultsFolder& folder, const Manifest& manifest, const SetIndex& index,
                   const StoreReader& store, int threads) {
  const bool one_origin = manifest.files && manifest.files->origins.size() == 1;
  StoreWriter writer(folder.sets(), one_origin ? manifest.files->origins[0] : "");
  size_t restored = 0;
  const auto restore = [&](const Hash128& key, const SetResult& set) {
    if (store.Has(key)) return;
    writer.Add(key, set);
    ++restored;
  };

  const KeyFinder keys(index);
  ReadSampleFiles(folder, manifest, threads, [&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      const auto key = keys.Find(index.design.cells[set.cell].label, set.prompt_id, set.repeat);
      if (!key) {
        Refuse("{} is damaged: the experiment has no repeat {} of prompt '{}'",
               folder.samples().string(), set.repeat, set.prompt_id);
      }
      restore(*key, set.result);
    }
  });

  // In the first release's file, a prompt that is not scored yet may have a field of that name.
  const bool scores_are_ours = manifest.files || manifest.complete;
  const PromptsFile prompts(folder.prompts(), index.design);
  index.ForEachScoring([&](const SetId& id) {
    const Cell& cell = *std::ranges::find(index.design.cells, id.input, &Cell::input);
    const PromptsFile::Record& record = prompts.Find(index.PromptOf(id).prompt.id, cell);
    if (!scores_are_ours || !record.logprobs || record.tokens != index.PromptOf(id).tokens) return;
    restore(index.Key(id), {.samples = {{.token_model_logprobs = *record.logprobs}}});
  });
  writer.Flush();
  return restored;
}

// For a file that may be damaged: whether any line that can be read is of a set that `store` lacks.
bool NamesSetsOutsideStore(const fs::path& samples, const SetIndex& index,
                           const StoreReader& store) {
  const KeyFinder keys(index);
  bool outside = false;
  ForEachLine(samples, [&](std::string_view line, size_t /*number*/) {
    Json json = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    const bool readable = json.is_object() && json["cell"].is_string() &&
                          json["prompt_id"].is_string() && json["repeat"].is_number_unsigned();
    if (!readable) return;
    const auto key = keys.Find(json["cell"], json["prompt_id"], json["repeat"]);
    if (key && !store.Has(*key)) outside = true;
  });
  return outside;
}

StoreReader RestoreLostSets(const ResultsFolder& folder, const std::optional<Manifest>& manifest,
                            const SetIndex& index, int threads) {
  StoreReader store(folder.sets());
  if (DescribeMissingSets(index, store).empty()) return store;

  const std::string damage = manifest ? FindDamageInSampleFiles(folder, *manifest)
                                      : folder.manifest().string() + " is missing or damaged";
  if (damage.empty()) {
    const size_t restored = RestoreSets(folder, *manifest, index, store, threads);
    if (restored == 0) return store;
    Notify(fmt::format("{} is damaged: it had lost {}, which samples.jsonl has restored",
                       folder.sets().string(), Count(restored, "set")));
    return StoreReader(folder.sets());
  }
  if (NamesSetsOutsideStore(folder.samples(), index, store)) {
    Refuse(
        "{}; and {} has samples that the store lacks. Restore the folder from a copy, or move that "
        "file elsewhere and run the experiment again",
        damage, folder.samples().string());
  }
  return store;
}

// The store has the samples and the prompts, but not what a user may have added to their files.
// `ours` are the hashes that the file may have if nothing was.
void KeepIfChanged(const ResultsFolder& folder, const fs::path& file, const Strings& ours) {
  if (!fs::exists(file)) return;
  const std::string hash = HashLines(file);
  const fs::path copy =
      folder.changed() / fmt::format("{}-{:.12}.jsonl", file.stem().string(), hash);
  if (std::ranges::count(ours, hash) > 0 || fs::exists(copy)) return;
  fs::create_directories(copy.parent_path());
  CopyFile(file, copy);
  Notify(fmt::format("{} may be damaged or edited. It is written anew, and kept as {}",
                     file.string(), copy.string()));
}

// Where no manifest has their hashes, the two files are held to what the store gives.
void KeepUnlessAsInStore(const ResultsFolder& folder, const SetIndex& index,
                         const StoreReader& store, int threads) {
  const auto sets = [&](const SetVisitor& visit) { ReadStoredSets(index, store, threads, visit); };
  KeepIfChanged(folder, folder.samples(), {HashSampleLines(index.design, sets, threads)});
  KeepIfChanged(folder, folder.prompts(), {HashPromptLines(index, store)});
}

}  // namespace

std::optional<SetIndex> LoadCurrentIndex(const ResultsFolder& folder) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  fs::path path = IndexPathOfExperimentFile(folder);
  // An edit to experiment.yaml changes its hash, and none of the samples.
  if (!fs::exists(path) && manifest) path = folder.IndexPath(manifest->experiment);
  if (!fs::exists(path)) return std::nullopt;

  std::optional<SetIndex> index = SetIndex::Load(path);
  // The first release's index has no checksum, but should agree with the manifest, unless that is
  // about another index.
  const bool unchecked = index && IsFromFirstRelease(*index);
  const bool contradicted = unchecked && manifest && !manifest->HasSetsOf(*index) &&
                            !FindIndexOfSamples(folder, manifest);
  if (!index || contradicted) {
    Refuse("{} is damaged; run the experiment again into this folder to write it anew",
           path.string());
  }
  return index;
}

void KeepPromptsIfChanged(const ResultsFolder& folder) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  if (!manifest || !manifest->files) return;
  KeepIfChanged(folder, folder.prompts(), {manifest->files->prompts_hash});
}

StoreReader SecureSamples(const ResultsFolder& folder, const SetIndex* known, int threads) {
  if (!fs::exists(folder.samples()) || fs::is_empty(folder.samples())) {
    KeepPromptsIfChanged(folder);
    return StoreReader(folder.sets());
  }
  const std::optional<Manifest> manifest = FindManifest(folder);
  std::optional<SetIndex> found;
  const SetIndex* index = known;
  if (known == nullptr || !manifest || !manifest->HasSetsOf(*known)) {
    found = FindIndexOfSamples(folder, manifest);
    if (!found) {
      Refuse(
          "{} may be the only copy of its samples: the store is missing or damaged, and they are "
          "not those of this experiment, model and program. Choose another folder with --out, or "
          "move that file elsewhere. Running the experiment that made them rebuilds the store",
          folder.samples().string());
    }
    index = &*found;
  }
  StoreReader store = RestoreLostSets(folder, manifest, *index, threads);
  if (manifest && manifest->files) {
    const SampleFiles& files = *manifest->files;
    KeepIfChanged(folder, folder.samples(), {files.samples_hash, files.next_samples_hash});
    KeepIfChanged(folder, folder.prompts(), {files.prompts_hash});
  } else {
    KeepUnlessAsInStore(folder, *index, store, threads);
  }
  return store;
}

}  // namespace decodelab
