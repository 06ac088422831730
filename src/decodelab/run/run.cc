#include "decodelab/run/run.h"

#include <fmt/chrono.h>
#include <malloc.h>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/experiment/yaml_to_json.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"
#include "decodelab/results/metrics/selectors.h"
#include "decodelab/results/store/claim.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/pieces_file.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/store.h"
#include "decodelab/run/analyze/analyze.h"
#include "decodelab/run/execute.h"

namespace decodelab {
namespace {

// Names the build, the backend and the processor. Sets of different origins agree only to rounding.
std::string Origin(const ModelSource& model, const Resources& resources) {
  const std::optional<GpuInfo>& gpu = model.info().gpu;
  return fmt::format("decodelab {} ({:.10}), {}{} on {}, {}, {}", Version(), Commit(),
                     model.backend(), resources.kv_cache ? "" : " without a cache",
                     gpu ? gpu->name : resources.device, CpuName(), VectorTarget());
}

// Such as "tuned", or "tuned and portable".
std::string Backends(const Plan& plan) {
  std::string names = plan.models[0]->backend();
  for (const auto& model : plan.models) {
    if (names.find(model->backend()) == std::string::npos) names += " and " + model->backend();
  }
  return names;
}

Json Invocation(const Plan& plan, const RunRequest& request, const WorkDone& done, double seconds) {
  const Resources& resources = plan.resources;
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  Json shard;
  if (request.shard) shard = fmt::format("{}/{}", request.shard->index, request.shard->count);
  Strings overrides = request.overrides;
  for (const Yaml& keyword : request.keywords.items) {
    overrides.push_back(keyword.key + '=' + Abbreviate(DumpJson(YamlToJson(keyword))));
  }
  Strings prompt_sets;
  for (const auto& [label, prompts] : plan.experiment.prompt_sets) prompt_sets.push_back(label);
  // A Slurm job is given absolute paths, which are not the user's words.
  const bool lies_in_folder =
      request.file.is_absolute() && request.file.parent_path() == request.out;
  const fs::path file = lies_in_folder ? request.file.filename() : request.file;
  Json invocation{{"ended", fmt::format("{:%FT%TZ}", now)},
                  {"file", file.string()},
                  {"overrides", overrides},
                  {"prompts", prompt_sets},
                  {"experiment", plan.set_index.experiment},
                  {"shard", shard},
                  {"version", Version()},
                  {"commit", Commit()},
                  {"device", resources.device},
                  {"backend", Backends(plan)},
                  {"cpu", fmt::format("{} ({})", CpuName(), VectorTarget())},
                  {"threads", resources.threads},
                  {"memory_bytes", resources.memory_bytes},
                  {"batch_rows", plan.budgets[0].batch_rows},
                  {"kv_cache", resources.kv_cache},
                  {"work",
                   {{"model_rows", done.model_rows},
                    {"generated_tokens", done.generated_tokens},
                    {"seconds", seconds},
                    {"peak_memory_bytes", PeakMemory()}}}};
  if (const std::optional<GpuInfo>& gpu = plan.models[0]->info().gpu) {
    invocation["gpu"] = gpu->name;
    invocation["device_memory_bytes"] = gpu->limit_bytes;
  }
  return invocation;
}

// Imports what the store has lost, so that it is not decoded again. A shard leaves that to the
// analysis, since many may start at once.
StoreReader OpenStore(const Prepared& prepared, const RunRequest& request) {
  const ResultsFolder& folder = prepared.folder;
  if (request.shard || !fs::exists(folder.samples())) return StoreReader(folder.sets());
  const FileLock lock = folder.Lock();
  return SecureSamples(folder, &prepared.plan.set_index, prepared.plan.resources.threads);
}

// Decodes the sets that the store lacks. `started` is set once the folder has been claimed.
void Decode(const Prepared& prepared, const RunRequest& request, WorkDone& done, bool& started) {
  const ResultsFolder& folder = prepared.folder;
  const Plan& plan = prepared.plan;
  const StoreReader store = OpenStore(prepared, request);
  store.WarnOfDamage();
  std::optional<StoreWriter> writer;
  const auto flush = [&] {
    if (writer) writer->Flush();
  };

  Execution execution{plan, request.shard.value_or(Shard())};
  execution.wanted = [&](const SetId& id) { return !store.Has(plan.set_index.Key(id)); };
  execution.on_start = [&] {
    const FileLock lock = folder.Lock();
    prepared.Claim();
    if (!request.shard && !fs::exists(folder.manifest())) {
      WriteManifest(folder, plan.set_index, std::nullopt, /*complete=*/false);
    }
    started = true;
  };
  execution.on_model = [&](const ModelSource& model) {
    flush();
    writer.emplace(folder.sets(), Origin(model, plan.resources));
  };
  execution.on_set = [&](const SetId& id, const SetResult& set) {
    writer.value().Add(plan.set_index.Key(id), set);
  };
  execution.on_batch = [&] { writer.value().FlushIfDue(); };
  try {
    execution.Run(done);
  } catch (...) {
    flush();
    throw;
  }
  flush();
}

// Refuses a judge that cannot be found or read, before anything is decoded.
void CheckJudge(const Plan& plan) {
  const std::string& name = plan.experiment.analysis.task.judge;
  if (name.empty()) return;
  At("judge", [&] { return OpenModel(name, "", plan.resources); });
}

void WarnIfMbrMayRefuse(const TaskPlan& task) {
  const size_t largest = std::ranges::max(task.cells, {}, &CellTask::size).size;
  if (largest <= kMostTextsForMbr ||
      std::ranges::count(task.selectors, "mbr", &Selector::name) == 0) {
    return;
  }
  Notify(fmt::format(
      "mbr will stop the analysis if a set has more than {} distinct texts, and `samples` is {}",
      kMostTextsForMbr, largest));
}

template <class F>
auto Collecting(Warnings& warnings, F function) {
  const WarningScope scope(&warnings);
  return function();
}

// A run of a saved experiment, as in a Slurm job, does not read the files that it was made from. So
// it takes over the warnings about them from its index. Any other experiment inherits none.
Strings InheritedWarnings(const Experiment& experiment, const std::string& hash) {
  if (experiment.file.empty() || ReadFile(experiment.file) != experiment.saved_yaml) return {};
  return LoadReadingWarnings(experiment.file.parent_path() / "store/layouts" / (hash + ".jsonl"));
}

// Adds the warnings to the index, and names each path as the user wrote it, since the index goes
// into results that are shared.
void CompleteIndex(SetIndex& index, const Experiment& experiment, const Warnings& planning) {
  const auto shortened = [&](const Warnings& warnings) {
    Strings texts;
    for (const std::string& warning : warnings) texts.push_back(experiment.paths.Shorten(warning));
    return texts;
  };
  for (ModelEntry& model : index.models) model.name = experiment.paths.NameOf(model.name);
  index.reading_warnings = InheritedWarnings(experiment, index.experiment);
  if (index.reading_warnings.empty()) index.reading_warnings = shortened(experiment.warnings);
  index.planning_warnings = shortened(planning);
}

}  // namespace

Prepared::Prepared(const RunRequest& request, const Keys& keys)
    : Prepared(LoadExperiment(request, keys), request, keys) {}

Prepared::Prepared(Experiment experiment, const RunRequest& request, const Keys& keys)
    : folder(request.out.empty() ? fs::path("results") / experiment.name : request.out),
      plan(Collecting(
          planning_warnings,
          [&] { return Plan(std::move(experiment), keys.registry(), request.resources); })),
      task(Collecting(task_warnings,
                      [&] {
                        return PlanTask(plan.set_index.design, plan.set_index.Prompts(), nullptr,
                                        plan.experiment.analysis, keys.registry());
                      })),
      folder_was_named_(!request.out.empty()) {
  CheckFolderIsFree();
  const WarningScope scope(&planning_warnings);
  CheckJudge(plan);
  WarnIfMbrMayRefuse(task);
  if (CurrentCaller() != nullptr) CurrentCaller()->KeepReadsIn(folder.store());
  plan.Fingerprint();
  CompleteIndex(plan.set_index, plan.experiment, planning_warnings);
}

void Prepared::CheckFolderIsFree() const {
  if (folder_was_named_) return;
  RefuseIfTaken(folder, plan.experiment.file, HashExperiment(plan.experiment.saved_yaml));
}

void Prepared::Claim() const {
  CheckFolderIsFree();  // Again, since two runs may have started together.
  ClaimFolder(folder, plan.experiment, plan.set_index, plan.resources.threads);
  for (size_t m = 0; m < plan.models.size(); ++m) {
    SavePieces(folder, plan.set_index.models[m], plan.models[m]->tokenizer().pieces());
  }
}

std::string Run(const Prepared& prepared, const RunRequest& request, const Keys& keys) {
  const ResultsFolder& folder = prepared.folder;
  const Plan& plan = prepared.plan;
  const Stopwatch clock;
  WorkDone done;
  bool started = false;
  try {
    Decode(prepared, request, done, started);
  } catch (const Interrupted&) {
    if (!started) throw;
    const FileLock lock = folder.Lock();
    RecordInvocation(folder, Invocation(plan, request, done, clock.seconds()));
    if (!request.shard) ListInvocationsInManifest(folder);
    throw;
  }
  malloc_trim(0);  // This lets the analysis use the memory that decoding held.

  const Json invocation = Invocation(plan, request, done, clock.seconds());
  const FileLock lock = folder.Lock();
  RecordInvocation(folder, invocation);
  if (request.shard) {
    return fmt::format(
        "Shard {}/{} is done, with {} model rows. When all are: decodelab analyze {}\n",
        request.shard->index, request.shard->count, done.model_rows,
        Printable(ShellQuote(folder.path().string())));
  }
  prepared.Claim();  // Again, as another process may have been here meanwhile.
  const StoreReader store = SecureSamples(folder, &plan.set_index, plan.resources.threads);
  // These warnings have been shown already, and are collected for the findings.
  Warnings warnings = prepared.task_warnings;
  for (const std::string& warning : plan.set_index.AllWarnings()) warnings.insert(warning);
  const WarningScope scope(&warnings);
  return AnalyzeStore(folder, plan.set_index, store, prepared.task, plan.experiment.analysis,
                      {.keys = keys,
                       .resources = plan.resources,
                       .report = request.report,
                       .all_figures = request.all_figures,
                       .paths = plan.experiment.paths});
}

}  // namespace decodelab
