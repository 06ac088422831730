#include <fmt/ranges.h>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/host.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/process.h"
#include "decodelab/base/system/terminal.h"
#include "decodelab/base/values.h"
#include "decodelab/cli/command.h"
#include "decodelab/cli/sbatch.h"
#include "decodelab/results/store/manifest.h"

namespace decodelab {
namespace {

// It names a file of frozen source, which src/python/decodelab/__main__.py reads.
constexpr const char* kFrozenPluginsVariable = "DECODELAB_FROZEN_PLUGINS";

// With these, the tokens of one batch are chosen in the time that a GPU takes for the next.
constexpr int kCoresForGpu = 8;

// The memory to ask for beside a GPU. It is twice what the run needs, since --memory is half of a
// job's by default. The run needs room for CUDA's libraries, the logits and the tree of a full
// cache, and then for the prompts and the largest set.
int64_t HostBytesForGpu(const Plan& plan) {
  constexpr int64_t kBesideData = int64_t{8} << 30;
  constexpr size_t kGibibyte = size_t{1} << 30;
  int64_t data = 0;
  for (const MemoryNeeds& needs : plan.needs) {
    data = std::max(data, needs.held_bytes + needs.most.bytes);
  }
  return static_cast<int64_t>(CeilDiv(2 * (kBesideData + data), kGibibyte) * kGibibyte);
}

struct SlurmJob {
  Strings sbatch;
  std::string script;
};

std::string ShellLine(const Strings& words) {
  Strings quoted;
  for (const std::string& word : words) quoted.push_back(ShellQuote(word));
  return fmt::format("{}", fmt::join(quoted, " "));
}

void AppendWords(Strings& words, const Strings& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// The two jobs of one experiment. Options go to sbatch as arguments, since #SBATCH lines cannot
// quote every path.
class SlurmJobs {
 public:
  // `frozen_plugins` is empty if there are none.
  SlurmJobs(const Arguments& arguments, const Plan& plan, fs::path folder, fs::path frozen_plugins,
            int shards)
      : arguments_(arguments),
        experiment_(plan.experiment),
        host_bytes_for_gpu_(HostBytesForGpu(plan)),
        folder_(std::move(folder)),
        frozen_plugins_(std::move(frozen_plugins)),
        shards_(shards),
        passed_on_(arguments.passed_on),
        array_(fmt::format("0-{}", shards - 1)) {
    passed_on_.RemoveSwitch("quiet", 'Q');  // It would hide the ids of the jobs.
    const std::optional<std::string> array = passed_on_.Take("array", 'a');
    if (!array) return;
    const size_t throttle = std::min(array->find('%'), array->size());
    if (throttle > 0 && array->substr(0, throttle) != array_) {
      Warn(fmt::format(
          "--shards {} makes the array {}, so of --array={} only a limit after % is used", shards,
          array_, *array));
    }
    array_ += array->substr(throttle);
  }

  [[nodiscard]] SlurmJob Shards(const fs::path& file) const {
    SbatchOptions options = passed_on_;
    Strings own{"--array=" + array_};
    const Resources resources = arguments_.resources();
    const bool on_gpu = resources.device != "cpu";
    if (on_gpu && !arguments_.Has("threads") && !options.AsksForCores()) {
      own.push_back(fmt::format("--cpus-per-task={}", kCoresForGpu));
    }
    if ((on_gpu || arguments_.Has("memory")) && !options.AsksForMemory()) {
      const int64_t bytes = arguments_.Has("memory") ? resources.memory_bytes : host_bytes_for_gpu_;
      own.push_back("--mem=" + SlurmSize(bytes));
    }
    if (!on_gpu && options.AsksForGpus() && experiment_.plugins.empty()) {
      Warn("the jobs ask for a GPU, but would run on the CPU; add --device cuda to use it");
    }
    if (on_gpu && !options.AsksForGpus()) {
      const Strings device = Split(resources.device, ':');
      const int last_gpu = device.size() > 1 ? std::stoi(device[1]) : 0;
      // sbatch reads only the last --gres.
      const std::optional<std::string> others = options.Take("gres", '\0');
      own.push_back(fmt::format("--gres={}gpu:{}", others ? *others + ',' : "", last_gpu + 1));
    }
    Strings sbatch = Sbatch(experiment_.name, "shard-%a", options);
    AppendWords(sbatch, own);
    const std::string shard = fmt::format(" --shard \"$SLURM_ARRAY_TASK_ID/{}\"", shards_);
    return {sbatch, Script({"run", file, "--out", folder_}, {}, shard)};
  }

  [[nodiscard]] SlurmJob Analysis(const SubmittedJob& shards) const {
    SbatchOptions options = passed_on_;
    // Only a judge or a plug-in could use a GPU there.
    const bool has_models =
        !experiment_.analysis.task.judge.empty() || !experiment_.plugins.empty();
    if (!has_models || !options.AsksForGpus()) options.RemoveGpus();
    // A job can depend only on those of its own cluster.
    if (!shards.cluster.empty()) options.Take("clusters", 'M');
    Strings sbatch = Sbatch(experiment_.name + "-analyze", "analyze", options);
    if (!shards.cluster.empty()) sbatch.push_back("--clusters=" + shards.cluster);
    // The analysis runs even if a shard fails, so that it can say what is missing.
    sbatch.push_back("--dependency=afterany:" + shards.id);
    if (arguments_.Has("wait")) sbatch.emplace_back("--wait");

    Strings command{"analyze", folder_};
    if (!experiment_.plugins.empty()) {
      command.push_back("plugins=" + ShowValue(experiment_.plugins));
    }
    // The analysis gets --memory and --device only if its own job asks Slurm for them.
    Strings left_out;
    if (!options.AsksForMemory()) left_out.emplace_back("memory");
    if (!options.AsksForGpus()) left_out.insert(left_out.end(), {"device", "device-memory"});
    return {sbatch, Script(command, left_out, "")};
  }

 private:
  static std::string SlurmSize(int64_t bytes) {
    const size_t mebibytes = CeilDiv(static_cast<size_t>(bytes), size_t{1} << 20);
    return mebibytes % 1024 == 0 ? fmt::format("{}G", mebibytes / 1024)
                                 : fmt::format("{}M", mebibytes);
  }

  [[nodiscard]] Strings Sbatch(const std::string& name, const std::string& log,
                               const SbatchOptions& options) const {
    std::string logs;
    for (const char c : (folder_ / "logs").string()) logs.append(c == '%' ? 2 : 1, c);
    Strings sbatch{"sbatch",    "--parsable",         "--job-name=" + name,
                   "--requeue", "--open-mode=append", fmt::format("--output={}/{}.log", logs, log)};
    if (arguments_.Has("threads") && !options.AsksForCores()) {
      sbatch.push_back("--cpus-per-task=" + arguments_.Text("threads"));
    }
    AppendWords(sbatch, options.words());
    return sbatch;
  }

  [[nodiscard]] std::string Script(const Strings& command, const Strings& flags_left_out,
                                   const std::string& unquoted_tail) const {
    Strings words = ProgramCommand();
    AppendWords(words, command);
    for (const Flag& flag : Flags()) {
      const bool is_about_report = flag.name == "no-report" || flag.name == "all-figures";
      if (!arguments_.Has(flag.name) || !(flag.common || is_about_report)) continue;
      if (std::ranges::count(flags_left_out, flag.name) > 0) continue;
      words.push_back("--" + flag.name +
                      (flag.value.empty() ? "" : "=" + arguments_.Text(flag.name)));
    }
    // The nodes build nothing: what they need was built here.
    std::string script = fmt::format("#!/bin/sh\nunset {}\n", kBuildPartVariable);
    if (!frozen_plugins_.empty()) {
      script += fmt::format("export {}={}\n", kFrozenPluginsVariable,
                            ShellQuote(frozen_plugins_.string()));
    }
    return fmt::format("{}exec {}{}\n", script, ShellLine(words), unquoted_tail);
  }

  const Arguments& arguments_;
  const Experiment& experiment_;
  int64_t host_bytes_for_gpu_;
  fs::path folder_;
  fs::path frozen_plugins_;
  int shards_;
  SbatchOptions passed_on_;
  std::string array_;
};

// Adds the job to `submitted`, even if its wait is interrupted. Returns whether sbatch succeeded.
bool SubmitJob(const SlurmJob& job, std::vector<SubmittedJob>& submitted) {
  const std::optional<ProcessResult> result = RunProcessUntilInterrupted(job.sbatch, job.script);
  if (!result) {
    Refuse("cannot run sbatch; submit from a Slurm login node, or see the scripts with --dry-run");
  }
  const SubmittedJob queued(result->output);
  if (!queued.id.empty()) submitted.push_back(queued);
  ThrowIfInterrupted();
  if (queued.id.empty()) {
    Refuse("sbatch refused the job, for the reason above; its arguments follow --");
  }
  return result->status == 0;
}

std::string DescribeQueuedJobs(const std::vector<SubmittedJob>& jobs) {
  Strings scancel{"scancel"};
  if (!jobs[0].cluster.empty()) scancel.push_back("--clusters=" + jobs[0].cluster);
  for (const SubmittedJob& job : jobs) scancel.push_back(job.id);
  return fmt::format("The jobs go on in Slurm. To stop them: {}", Printable(ShellLine(scancel)));
}

int SubmitAndWait(const SlurmJobs& jobs, const fs::path& file, const fs::path& folder, int shards,
                  bool wait) {
  std::vector<SubmittedJob> submitted;
  bool succeeded = false;
  try {
    SubmitJob(jobs.Shards(file), submitted);
    Print(fmt::format("Submitted {} as job {}; logs go to {}\n", Count(shards, "shard"),
                      submitted[0].id, Printable((folder / "logs").string())));
    succeeded = SubmitJob(jobs.Analysis(submitted[0]), submitted);
  } catch (const Interrupted&) {
    if (submitted.empty()) throw;
    std::fputs(fmt::format("Interrupted. {}\n", DescribeQueuedJobs(submitted)).c_str(), stderr);
    return 130;
  } catch (const UserError& error) {
    if (submitted.empty()) throw;
    Refuse("the analysis: {}. When the shards have ended, run `analyze {}` yourself. {}",
           error.what(), Printable(ShellQuote(folder.string())), DescribeQueuedJobs(submitted));
  }
  if (!wait) {
    Print(fmt::format("Job {} will analyse them.\n", submitted[1].id));
    return 0;
  }
  if (!succeeded || !ReadManifest(ResultsFolder(folder)).complete) {
    throw std::runtime_error(fmt::format("some jobs failed; see {}, then submit again to resume",
                                         (folder / "logs").string()));
  }
  Print(fmt::format("{}\nResults: {}\n", Wrap(ReadFile(folder / "findings.txt")),
                    Printable(folder.string())));
  return 0;
}

int Submit(const Arguments& arguments) {
  const int shards = arguments.Positive("shards", 100000);
  if (shards == 0) Refuse("--shards N is missing; it says how many jobs to split the prompts over");
  RunRequest request = arguments.Request();
  // The nodes may have a GPU, and more memory, than the machine that submits. How much of the
  // host's memory a run on a GPU needs is known only there.
  const bool on_gpu = request.resources.device != "cpu";
  if (request.resources.device == "auto") {
    request.resources.backend = "transformers";
    if (!SbatchOptions(arguments.passed_on).AsksForGpus()) {
      Refuse(
          "--device auto uses all the GPUs of a job; ask for some, as with `-- --gpus-per-node=2`");
    }
  }
  request.model_use = on_gpu ? ModelUse::kCheckForGpu : ModelUse::kCheck;
  request.resources.device = "cpu";
  request.resources.device_memory_bytes = 0;
  if (on_gpu || !arguments.Has("memory")) request.resources.memory_bytes = int64_t{1} << 50;
  const Prepared prepared(request, arguments.keys);
  const Experiment& experiment = prepared.plan.experiment;
  const fs::path folder = fs::absolute(prepared.folder.path());
  // Jobs read copies, so that later edits and invocations cannot change what is queued.
  const fs::path frozen =
      folder / fmt::format(".submitted-{:.12}.yaml", prepared.plan.set_index.experiment);
  std::string plugin_sources;
  fs::path frozen_plugins;
  if (!experiment.plugins.empty()) {
    plugin_sources = ThisHost().freeze_plugins();
    frozen_plugins = fs::absolute(prepared.folder.plugins()) /
                     fmt::format("{:.16}.json", Hasher().Bytes(plugin_sources).Hex());
  }

  const SlurmJobs jobs(arguments, prepared.plan, folder, frozen_plugins, shards);
  if (arguments.Has("dry-run")) {
    for (const SlurmJob& job : {jobs.Shards(frozen), jobs.Analysis(SubmittedJob("ARRAY_JOB_ID"))}) {
      Print(
          fmt::format("# {}\n{}\n", Printable(ShellLine(job.sbatch)), Printable(job.script, true)));
    }
    return 0;
  }
  {
    const FileLock lock = prepared.folder.Lock();
    prepared.Claim();
    fs::create_directories(folder / "logs");
    WriteFile(frozen, experiment.saved_yaml);
    if (!frozen_plugins.empty()) {
      fs::create_directories(frozen_plugins.parent_path());
      WriteFile(frozen_plugins, plugin_sources);
    }
  }
  return SubmitAndWait(jobs, frozen, folder, shards, arguments.Has("wait"));
}

}  // namespace

Command SubmitCommand() {
  return {.name = "submit",
          .usage = "FILE --shards N [key=value...] [-- sbatch arguments]",
          .summary = "Runs an experiment as a Slurm job array, then analyses it.",
          .examples = {"experiments/facts.yaml --shards 8 --dry-run -- --time=30"},
          .flags = {"shards", "out", "wait", "dry-run", "no-report", "all-figures"},
          .run = Submit,
          .passes_on = true,
          .plugins = Command::kFromExperiment};
}

}  // namespace decodelab
