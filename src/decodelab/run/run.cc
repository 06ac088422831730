#include "decodelab/run/run.h"

#include <fmt/chrono.h>
#include <malloc.h>

#include "decodelab/base/strings.h"
#include "decodelab/kernels/logit_math.h"
#include "decodelab/run/execute.h"
#include "decodelab/store/samples_file.h"
#include "decodelab/store/store.h"
#include "decodelab/system/build.h"
#include "decodelab/system/machine.h"
#include "decodelab/tables/analyze.h"

namespace decodelab {
namespace {

// Sets of different origins agree only to rounding.
std::string Origin(const ModelSource& model, const Resources& resources) {
  return fmt::format("decodelab {} ({:.10}), {}{} on {}, {}, {}", Version(), Commit(),
                     model.backend(), resources.kv_cache ? "" : " without a cache",
                     resources.device, CpuName(), VectorTarget());
}

Json Invocation(const Plan& plan, const RunRequest& request, const WorkDone& done, double seconds) {
  const Resources& resources = plan.resources;
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return {{"ended", fmt::format("{:%FT%TZ}", now)},
          {"file", request.file.string()},
          {"overrides", request.overrides},
          {"experiment", fmt::format("{:.32}", Hasher().Bytes(plan.experiment.saved_yaml).Hex())},
          {"shard", request.shard
                        ? Json(fmt::format("{}/{}", request.shard->index, request.shard->count))
                        : Json()},
          {"version", Version()},
          {"commit", Commit()},
          {"device", resources.device},
          {"backend", plan.models[0]->backend()},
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
}

// Makes the top of the folder describe this experiment, with nothing derived from another.
void Claim(const ResultsFolder& folder, const Plan& plan) {
  folder.WriteManifest(plan.set_index, false);
  folder.RemoveSamples();
  folder.Describe(plan.experiment, plan.set_index);
}

void Decode(const Prepared& prepared, const RunRequest& request, WorkDone& done, bool& started) {
  const auto& [folder, plan] = std::tie(prepared.folder, prepared.plan);
  const StoreReader stored(folder.sets());
  std::optional<StoreWriter> writer;
  const auto flush = [&] {
    if (writer) writer->Flush();
  };
  Execution execution{plan, request.shard.value_or(Shard())};
  execution.wanted = [&](const SetId& id) { return !stored.Has(plan.set_index.Key(id)); };
  execution.on_start = [&] {
    const FileLock lock = folder.Lock();
    request.shard ? folder.Describe(plan.experiment, plan.set_index) : Claim(folder, plan);
    started = true;
  };
  execution.on_model = [&](const ModelSource& model) {
    flush();
    writer.emplace(folder.sets(), Origin(model, plan.resources));
  };
  execution.on_set = [&](const SetId& id, const SetResult& set) {
    if (writer) writer->Add(plan.set_index.Key(id), set);
  };
  execution.on_batch = [&] {
    if (writer) writer->FlushIfDue();
  };
  try {
    execution.Run(done);
  } catch (...) {
    flush();
    throw;
  }
  flush();
}

}  // namespace

Prepared::Prepared(const RunRequest& request, const Keys& keys)
    : Prepared(LoadExperiment(request.file, request.overrides, keys,
                              ResolveResources(request.resources).memory_bytes),
               request, keys) {}

Prepared::Prepared(Experiment experiment, const RunRequest& request, const Keys& keys)
    : folder(request.out.empty() ? fs::path("results") / experiment.name : request.out),
      plan(std::move(experiment), keys.registry(), request.resources) {
  plan.Fingerprint();
}

std::string Run(const Prepared& prepared, const RunRequest& request, const Keys& keys) {
  const auto& [folder, plan] = std::tie(prepared.folder, prepared.plan);
  const Stopwatch clock;
  WorkDone done;
  bool started = false;
  const auto record = [&] {
    folder.RecordInvocation(Invocation(plan, request, done, clock.seconds()));
  };
  try {
    Decode(prepared, request, done, started);
  } catch (const Interrupted&) {
    if (started) record();
    if (started && !request.shard) {
      const FileLock lock = folder.Lock();
      Claim(folder, plan);
    }
    throw;
  }
  malloc_trim(0);
  record();
  if (request.shard) {
    return fmt::format(
        "Shard {}/{} is done, with {} model rows. When all are: decodelab analyze {}\n",
        request.shard->index, request.shard->count, done.model_rows,
        Printable(ShellQuote(folder.path().string())));
  }

  const FileLock lock = folder.Lock();
  Claim(folder, plan);  // Again, as another process may have been here meanwhile.
  const AnalyzeRequest analyze{keys, plan.resources, request.report};
  const bool complete = WriteSamples(folder, plan.set_index, plan.resources.threads);
  const std::string text =
      AnalyzeSamples(folder, plan.set_index.design, plan.experiment.analysis, analyze);
  folder.WriteManifest(plan.set_index, complete);
  return text + Report(folder, plan.experiment.analysis, analyze);
}

}  // namespace decodelab
