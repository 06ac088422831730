#include "decodelab/run/run.h"

#include "decodelab/base/strings.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/results/metrics/selectors.h"
#include "decodelab/results/store/claim.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/pieces_file.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/run/analyze/analyze.h"
#include "decodelab/run/decode.h"

namespace decodelab {
namespace {

// Refuses a judge that cannot be found or read, before anything is decoded.
void CheckJudge(const Plan& plan) {
  const std::string& name = plan.experiment.analysis.task.judge;
  if (name.empty()) return;
  At("judge", [&] { return OpenModel(name, "", plan.resources, {}, ModelUse::kCheck); });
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
  for (ModelEntry& model : index.others) model.name = experiment.paths.NameOf(model.name);
  index.reading_warnings = InheritedWarnings(experiment, index.experiment);
  if (index.reading_warnings.empty()) index.reading_warnings = shortened(experiment.warnings);
  index.planning_warnings = shortened(planning);
}

}  // namespace

Prepared::Prepared(const RunRequest& request, const Keys& keys)
    : Prepared(LoadExperiment(request, keys), request, keys) {}

Prepared::Prepared(Experiment experiment, const RunRequest& request, const Keys& keys)
    : folder(request.out.empty() ? fs::path("results") / experiment.name : request.out),
      plan(Collecting(planning_warnings,
                      [&] {
                        return Plan(std::move(experiment), keys.registry(), request.resources,
                                    request.model_use);
                      })),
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
  const WorkDone done = DecodeIntoFolder(prepared, request, {plan, request.shard.value_or(Shard())},
                                         OtherExperiment::kReplace);
  if (request.shard) {
    return fmt::format(
        "Shard {}/{} is done, with {} model rows. When all are: decodelab analyze {}\n",
        request.shard->index, request.shard->count, done.model_rows,
        Printable(ShellQuote(folder.path().string())));
  }
  const FileLock lock = folder.Lock();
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
