#include "decodelab/results/store/import.h"

#include <algorithm>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/stored_sets.h"

namespace decodelab {
namespace {

// The manifest of a folder that has lost its index, once the exported files are known to fit it.
Manifest ManifestToRebuildFrom(const ResultsFolder& folder) {
  const std::string no_index =
      fmt::format("the index of this experiment is missing from {}, or experiment.yaml was edited",
                  folder.indexes().string());
  if (!fs::exists(folder.manifest())) {
    Refuse(
        "there is no manifest.json, and {}; run the experiment again, which keeps its finished "
        "work",
        no_index);
  }
  Manifest manifest = ReadManifest(folder);
  const std::string damage = FindDamageInSampleFiles(folder, manifest);
  if (!damage.empty()) {
    Refuse(
        "{}, and {}. Run the experiment again, or restore the folder from a copy; `analyze FILE` "
        "reads samples as they are",
        damage, no_index);
  }
  const std::vector<Cell>& cells = manifest.design.cells;
  const auto has_no_input = [&](const Cell& cell) { return cell.input >= cells.size(); };
  if (manifest.models.empty() || std::ranges::any_of(cells, has_no_input)) {
    Refuse("{} is damaged, and {}; restore it from a copy", folder.manifest().string(), no_index);
  }
  if (!manifest.complete) {
    Warn(
        fmt::format("samples.jsonl is incomplete, and no shard can be merged into it, since {}; "
                    "run the experiment again",
                    no_index));
  }
  return manifest;
}

// The manifest does not link cells to models, but lists the models in the order of their cells.
std::vector<Input> InputsWithoutPrompts(const Manifest& manifest) {
  const std::vector<size_t> models = manifest.design.ModelNumbers();
  std::vector<Input> inputs;
  for (size_t c = 0; c < models.size(); ++c) {
    const size_t input = manifest.design.cells[c].input;
    inputs.resize(std::max(inputs.size(), input + 1));
    inputs[input].model = std::min(models[c], manifest.models.size() - 1);
  }
  return inputs;
}

// prompts.jsonl does not always say which swept list a prompt is in, so these are the ids of all
// lists. Ids that are numbers come first, in order. An id that equals its position in the list is
// then seen to be a default one.
Strings IdsOfAllLists(const PromptsFile& prompts, const Design& design) {
  Strings ids = prompts.ids();
  if (std::ranges::count(design.columns, option::kPrompts.name) == 0) return ids;
  std::unordered_map<std::string, size_t> places;
  for (size_t place = 1; place <= ids.size(); ++place) places[std::to_string(place)] = place;
  std::ranges::stable_sort(
      ids, {}, [&](const std::string& id) { return places.contains(id) ? places[id] : SIZE_MAX; });
  return ids;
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
size_t ImportSets(const ResultsFolder& folder, const Manifest& manifest, const SetIndex& index,
                  const StoreReader& store, int threads) {
  const bool one_origin = manifest.files && manifest.files->origins.size() == 1;
  StoreWriter writer(folder.sets(), one_origin ? manifest.files->origins[0] : "");
  size_t imported = 0;
  const auto add = [&](const Hash128& key, const SetResult& set) {
    if (store.Has(key)) return;
    writer.Add(key, set);
    ++imported;
  };

  const KeyFinder keys(index);
  ReadSampleFiles(folder, manifest, threads, [&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      const auto key = keys.Find(index.design.cells[set.cell].label, set.prompt_id, set.repeat);
      if (!key) {
        Refuse("{} is damaged: the experiment has no repeat {} of prompt '{}'",
               folder.samples().string(), set.repeat, set.prompt_id);
      }
      add(*key, set.result);
    }
  });

  // In an unfinished folder of format 1, token_model_logprobs in prompts.jsonl may have come from
  // the user's own record, and not from the model. It is then not imported.
  const bool scores_are_ours = manifest.files || manifest.complete;
  const PromptsFile prompts(folder.prompts(), index.design);
  index.ForEachScoring([&](const SetId& id) {
    const Cell& cell = *std::ranges::find(index.design.cells, id.input, &Cell::input);
    const PromptsFile::Record& record = prompts.Find(index.PromptOf(id).prompt.id, cell);
    const bool is_this_prompt = record.input.tokens == index.PromptOf(id).tokens;
    if (!scores_are_ours || !record.logprobs || !is_this_prompt) return;
    add(index.Key(id), {.samples = {{.token_model_logprobs = *record.logprobs}}});
  });
  writer.Flush();
  return imported;
}

// Whether any line that can still be read in a damaged file is of a set that `store` lacks.
bool NamesSetsOutsideStore(const fs::path& samples, const SetIndex& index,
                           const StoreReader& store) {
  const KeyFinder keys(index);
  bool outside = false;
  ForEachLine(samples, [&](std::string_view line, size_t /*number*/) {
    Json json = TryParseJson(line);
    const bool readable = json.is_object() && json["cell"].is_string() &&
                          json["prompt_id"].is_string() && json["repeat"].is_number_unsigned();
    if (!readable) return;
    const auto key = keys.Find(json["cell"], json["prompt_id"], json["repeat"]);
    if (key && !store.Has(*key)) outside = true;
  });
  return outside;
}

StoreReader ImportLostSets(const ResultsFolder& folder, const std::optional<Manifest>& manifest,
                           const SetIndex& index, int threads) {
  StoreReader store(folder.sets());
  if (UnfinishedPrompts(index, store).empty()) return store;

  const std::string damage = manifest ? FindDamageInSampleFiles(folder, *manifest)
                                      : folder.manifest().string() + " is missing or damaged";
  if (damage.empty()) {
    const size_t imported = ImportSets(folder, *manifest, index, store, threads);
    if (imported == 0) return store;
    if (!index.is_rebuilt()) {  // A folder is often shared without its store, which is no damage.
      Notify(fmt::format("{} is damaged: it had lost {}, which samples.jsonl has restored",
                         folder.sets().string(), Count(imported, "set")));
    }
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
// `ours` are the hashes that the file may have if it is unchanged.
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

}  // namespace

SetIndex RebuildIndex(const ResultsFolder& folder, int threads) {
  const Manifest manifest = ManifestToRebuildFrom(folder);
  const Design& design = manifest.design;
  const PromptsFile prompts(folder.prompts(), design);
  SetIndex index{.experiment = HashSavedExperiment(folder),
                 .prompts_hash = manifest.prompts_hash,
                 .models = manifest.models,
                 .others = manifest.others,
                 .inputs = InputsWithoutPrompts(manifest),
                 .design = design,
                 .planning_warnings = manifest.warnings};
  std::vector<std::unordered_map<std::string, size_t>> places(index.inputs.size());
  const auto add_prompt = [&](const std::string& id, const Cell& cell) {
    std::vector<InputPrompt>& list = index.inputs[cell.input].prompts;
    const auto [place, is_new] = places[cell.input].try_emplace(id, list.size());
    if (is_new) list.push_back(prompts.Find(id, cell).input);
    return place->second;
  };
  // Only a complete samples.jsonl names all the prompts of each input, in their order.
  if (!manifest.complete) {
    const Strings ids = IdsOfAllLists(prompts, design);
    for (const Cell& cell : design.cells) {
      for (const std::string& id : ids) add_prompt(id, cell);
    }
  }
  const auto read_and_list_sets = [&](const SetVisitor& visit) {
    ReadSampleFiles(folder, manifest, threads, [&](std::span<SavedSet> sets) {
      for (const SavedSet& set : sets) {
        const Cell& cell = design.cells[set.cell];
        const size_t prompt = add_prompt(set.prompt_id, cell);
        index.rebuilt_sets.push_back({cell.input, prompt, set.cell, set.repeat});
      }
      visit(sets);
    });
  };
  // This hash leaves out the marks, so the sets are imported once however often they are marked.
  index.rebuilt_from = HashSampleLines(design, read_and_list_sets, threads);
  return index;
}

void KeepPromptsIfChanged(const ResultsFolder& folder) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  if (!manifest || !manifest->files) return;
  KeepIfChanged(folder, folder.prompts(), {manifest->files->prompts_hash});
}

StoreReader SecureSamples(const ResultsFolder& folder, const SetIndex* known, int threads) {
  // An empty file has nothing to lose. A rebuilt index still needs the manifest's empty sets.
  const bool is_rebuilt = known != nullptr && known->is_rebuilt();
  if (!fs::exists(folder.samples()) || (fs::is_empty(folder.samples()) && !is_rebuilt)) {
    KeepPromptsIfChanged(folder);
    return StoreReader(folder.sets());
  }
  const std::optional<Manifest> manifest = FindManifest(folder);
  std::optional<SetIndex> found;
  if (known == nullptr || !manifest || !manifest->HasSetsOf(*known)) {
    found = manifest ? FindIndexOf(folder, *manifest)
                     : SetIndex::Load(folder.IndexPath(HashSavedExperiment(folder)));
    if (!found) {
      Refuse(
          "{} may be the only copy of its samples: the store is missing or damaged, and they are "
          "not those of this experiment, model and program. Choose another folder with --out, or "
          "move that file elsewhere. Running the experiment that made them rebuilds the store",
          folder.samples().string());
    }
  }
  const SetIndex& index = found ? *found : *known;
  StoreReader store = ImportLostSets(folder, manifest, index, threads);
  if (manifest && manifest->files) {
    const SampleFiles& files = *manifest->files;
    KeepIfChanged(folder, folder.samples(), {files.samples_hash, files.next_samples_hash});
    KeepIfChanged(folder, folder.prompts(), {files.prompts_hash});
  } else if (!is_rebuilt) {
    // No manifest has the files' hashes, so they are compared with what the store would export.
    const SetSource sets = StoredSets(index, store, threads);
    KeepIfChanged(folder, folder.samples(), {HashSampleLines(index.design, sets, threads)});
    KeepIfChanged(folder, folder.prompts(), {HashPromptLines(index, store)});
  }
  return store;
}

}  // namespace decodelab
