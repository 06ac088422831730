#include <fmt/ranges.h>

#include "decodelab/base/strings.h"
#include "decodelab/cli/command.h"
#include "decodelab/store/manifest.h"
#include "decodelab/system/build.h"
#include "decodelab/system/process.h"
#include "decodelab/system/terminal.h"

namespace decodelab {
namespace {

struct SlurmJob {
  Strings sbatch;
  std::string script;
};

std::string ShellLine(const Strings& words) {
  Strings quoted;
  for (const std::string& word : words) quoted.push_back(ShellQuote(word));
  return fmt::format("{}", fmt::join(quoted, " "));
}

// Options go to sbatch as arguments: #SBATCH lines cannot quote every path.
SlurmJob MakeJob(const Arguments& arguments, const fs::path& folder, const std::string& name,
                 const std::string& log, const Strings& own_options, Strings command,
                 const std::string& unquoted_tail) {
  std::string logs;
  for (const char c : (folder / "logs").string()) logs.append(c == '%' ? 2 : 1, c);
  SlurmJob job{{"sbatch", "--parsable", "--job-name=" + name, "--requeue", "--open-mode=append",
                fmt::format("--output={}/{}.log", logs, log)},
               ""};
  if (arguments.Has("threads")) {
    job.sbatch.push_back("--cpus-per-task=" + arguments.Text("threads"));
  }
  job.sbatch.insert(job.sbatch.end(), arguments.passed_on.begin(), arguments.passed_on.end());
  job.sbatch.insert(job.sbatch.end(), own_options.begin(), own_options.end());

  command.insert(command.begin(), ExecutablePath());
  for (const Flag& flag : Flags()) {
    if (!arguments.Has(flag.name) || !(flag.common || flag.name == "no-report")) continue;
    command.push_back("--" + flag.name +
                      (flag.value.empty() ? "" : "=" + arguments.Text(flag.name)));
  }
  job.script = fmt::format("#!/bin/sh\nexec {}{}\n", ShellLine(command), unquoted_tail);
  return job;
}

// The job's id, and whether sbatch succeeded.
std::pair<std::string, bool> Sbatch(const SlurmJob& job) {
  const std::optional<ProcessResult> result = RunProcess(job.sbatch, job.script);
  if (!result) {
    Refuse("cannot run sbatch; submit from a Slurm login node, or see the scripts with --dry-run");
  }
  const std::string id = Split(Trim(result->output), ';')[0];
  if (id.empty()) Refuse("sbatch refused the job, for the reason above; its arguments follow --");
  return {id, result->status == 0};
}

int Submit(const Arguments& arguments) {
  const int shards = arguments.Positive("shards", 100000);
  if (shards == 0) Refuse("--shards N is missing; it says how many jobs to split the prompts over");
  RunRequest request = arguments.Request();
  // The nodes may have a GPU, and more memory, than the machine that submits.
  request.resources.device = "cpu";
  if (!arguments.Has("memory")) request.resources.memory_bytes = int64_t{1} << 50;
  const Prepared prepared(request, arguments.keys);
  const Experiment& experiment = prepared.plan.experiment;
  const fs::path folder = fs::absolute(prepared.folder.path());
  // Jobs read a copy, so that later edits and invocations cannot change what is queued.
  const fs::path frozen =
      folder / fmt::format(".submitted-{:.12}.yaml", prepared.plan.set_index.experiment);

  const SlurmJob array =
      MakeJob(arguments, folder, experiment.name, "shard-%a",
              {fmt::format("--array=0-{}", shards - 1)}, {"run", frozen, "--out", folder},
              fmt::format(" --shard \"$SLURM_ARRAY_TASK_ID/{}\"", shards));
  const auto analysis = [&](const std::string& array_id) {
    // After a failure too, to say what is missing.
    Strings options{"--dependency=afterany:" + array_id};
    if (arguments.Has("wait")) options.emplace_back("--wait");
    return MakeJob(arguments, folder, experiment.name + "-analyze", "analyze", options,
                   {"analyze", folder}, "");
  };
  if (arguments.Has("dry-run")) {
    for (const SlurmJob& job : {array, analysis("ARRAY_JOB_ID")}) {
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
  }
  const std::string array_id = Sbatch(array).first;
  Print(fmt::format("Submitted {} as job {}; logs go to {}\n", Count(shards, "shard"), array_id,
                    Printable((folder / "logs").string())));
  const auto [analysis_id, succeeded] = Sbatch(analysis(array_id));
  if (!arguments.Has("wait")) {
    Print(fmt::format("Job {} will analyse them.\n", analysis_id));
    return 0;
  }
  if (!succeeded || !ReadManifest(prepared.folder).complete) {
    throw std::runtime_error(fmt::format("some jobs failed; see {}, then submit again to resume",
                                         (folder / "logs").string()));
  }
  Print(fmt::format("{}\nResults: {}\n", Wrap(ReadFile(folder / "findings.txt")),
                    Printable(folder.string())));
  return 0;
}

}  // namespace

Command SubmitCommand() {
  return {"submit",
          "FILE --shards N [key=value...] [-- sbatch arguments]",
          "Runs an experiment as a Slurm job array, then analyses it.",
          {"shards", "out", "wait", "dry-run", "no-report"},
          Submit,
          true};
}

}  // namespace decodelab
