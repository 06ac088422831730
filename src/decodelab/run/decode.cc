#include "decodelab/run/decode.h"

#include <fmt/chrono.h>
#include <malloc.h>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/experiment/yaml_to_json.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/queues.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/store.h"
#include "decodelab/run/prompt_order.h"

namespace decodelab {
namespace {

// Such as "tuned", or "tuned and portable".
std::string Backends(std::span<const ModelSource* const> models) {
  std::string names = models[0]->backend();
  for (const ModelSource* model : models) {
    if (names.find(model->backend()) == std::string::npos) names += " and " + model->backend();
  }
  return names;
}

// Names the build, the backend and the processor. Sets of different origins agree only to rounding.
std::string Origin(const Plan& plan, size_t model, const LoadedModel& loaded) {
  const std::optional<GpuInfo> gpu = plan.JointInfo(model).gpu;
  const Resources& resources = loaded.resources();
  return fmt::format("decodelab {} ({:.10}), {}{}{} on {}, {}, {}", Version(), Commit(),
                     Backends(plan.ContextsOf(model)), resources.kv_cache ? "" : " without a cache",
                     loaded.failed_self_check() ? kAfterFailedCheck : "",
                     gpu ? gpu->name : resources.device, CpuName(), VectorTarget());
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
  const std::vector<const ModelSource*>& models = plan.pool.models();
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
                  {"backend", Backends(models)},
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
  for (const ModelSource* model : models) {
    const std::string name = plan.experiment.paths.NameOf(plan.pool.EntryOf(*model).name);
    if (!model->way().empty()) {
      invocation["ways"].push_back({{"model", name}, {"runs", model->way()}});
    }
  }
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

// Where one model's work goes.
struct Writers {
  Writers(const ResultsFolder& folder, const std::string& origin, const std::string& experiment)
      : origin(origin),
        sets(folder.sets(), origin),
        sequences(folder.sequences(), origin, experiment + '-') {}

  std::string origin;
  StoreWriter sets;
  StoreWriter sequences;
};

// The sequences of one set, in a store of their own.
class StoredSequences : public SequenceKeeper {
 public:
  StoredSequences(const Hash128& set, const StoreReader& earlier, Writers& writers)
      : set_(set), earlier_(earlier), writers_(writers) {}

  void Keep(size_t index, const SetResult& sequence) override {
    if (CurrentCaller() != nullptr) CurrentCaller()->SaveReads();
    writers_.sequences.Add(Key(index), sequence);
  }

  // A set has one origin, so a sequence of another is made again. So is one whose file has gone, as
  // it does when another process finishes the experiment.
  [[nodiscard]] std::optional<SetResult> Find(size_t index) const override {
    const Hash128 key = Key(index);
    if (!earlier_.Has(key) || earlier_.Origin(key) != writers_.origin) return std::nullopt;
    try {
      return earlier_.Read(key);
    } catch (const UserError&) {
      return std::nullopt;
    }
  }

 private:
  [[nodiscard]] Hash128 Key(size_t index) const { return {set_[0], Chain(set_[1], index)}; }

  Hash128 set_;
  const StoreReader& earlier_;
  Writers& writers_;
};

// One invocation's use of the folder.
class Decoding {
 public:
  Decoding(const Prepared& prepared, const RunRequest& request, OtherExperiment other)
      : prepared_(prepared),
        request_(request),
        other_(other),
        store_(OpenStore(prepared, request)) {
    store_.WarnOfDamage();
  }

  void Run(const Execution& given) {
    const SetIndex& index = prepared_.plan.set_index;
    Execution execution = given;
    execution.wanted = [&](const SetId& id) {
      return given.wanted(id) && !store_.Has(index.Key(id));
    };
    execution.on_start = [&] { Start(); };
    execution.on_model = [&](size_t model, const LoadedModel& loaded) {
      StartModel(given, model, loaded);
      given.on_model(model, loaded);
    };
    execution.on_set = [&](const SetId& id, SetResult set) {
      writers_.value().sets.Add(index.Key(id), set);
      if (given.on_set) given.on_set(id, std::move(set));
    };
    execution.on_batch = [&] {
      writers_.value().sets.FlushIfDue();
      writers_.value().sequences.FlushIfDue();
    };
    execution.after_model = [&](size_t model, const LoadedModel& loaded, const WorkDone& work) {
      Flush();
      writers_.reset();
      given.after_model(model, loaded, work);
    };
    execution.keeper_of = [&](const SetId& id) {
      return std::make_shared<StoredSequences>(index.Key(id), sequences_.value(), writers_.value());
    };
    execution.Run(done_);
    const FileLock lock = prepared_.folder.Lock();
    for (const fs::path& queue : queues_) fs::remove(queue);
  }

  void Flush() {
    if (!writers_) return;
    writers_->sets.Flush();
    writers_->sequences.Flush();
  }

  void Record() const {
    if (!has_claimed_) return;
    const Json invocation = Invocation(prepared_.plan, request_, done_, clock_.seconds());
    const FileLock lock = prepared_.folder.Lock();
    RecordInvocation(prepared_.folder, invocation);
    if (!request_.shard) ListInvocationsInManifest(prepared_.folder);
  }

  [[nodiscard]] const WorkDone& done() const { return done_; }

 private:
  void Start() {
    const ResultsFolder& folder = prepared_.folder;
    const FileLock lock = folder.Lock();
    sequences_.emplace(folder.sequences());
    const bool is_of_other = fs::exists(folder.experiment()) &&
                             HashSavedExperiment(folder) != prepared_.plan.set_index.experiment;
    if (is_of_other && other_ == OtherExperiment::kLeave) return;
    prepared_.Claim();
    if (!request_.shard && !fs::exists(folder.manifest())) {
      WriteManifest(folder, prepared_.plan.set_index, std::nullopt, /*complete=*/false);
    }
    has_claimed_ = true;
  }

  void StartModel(const Execution& given, size_t model, const LoadedModel& loaded) {
    const Plan& plan = prepared_.plan;
    writers_.emplace(prepared_.folder, Origin(plan, model, loaded), plan.set_index.experiment);
    std::vector<PromptId> order = OrderPrompts(plan, given.shard, model);
    std::erase_if(order, [&](const PromptId& id) { return !given.wanted({id.input, id.prompt}); });
    const FileLock lock = prepared_.folder.Lock();
    queues_.push_back(SaveQueue(prepared_.folder, plan.set_index, order));
  }

  const Prepared& prepared_;
  const RunRequest& request_;
  OtherExperiment other_;
  Stopwatch clock_;
  StoreReader store_;
  std::optional<StoreReader> sequences_;
  std::optional<Writers> writers_;
  std::vector<fs::path> queues_;
  bool has_claimed_ = false;
  WorkDone done_;
};

}  // namespace

WorkDone DecodeIntoFolder(const Prepared& prepared, const RunRequest& request,
                          const Execution& given, OtherExperiment other) {
  Decoding decoding(prepared, request, other);
  try {
    decoding.Run(given);
  } catch (const Interrupted&) {
    decoding.Flush();
    decoding.Record();
    throw;
  } catch (const SetsTooLarge& error) {
    decoding.Record();
    Refuse("{}. What has ended is saved, and will not be made again", error.what());
  } catch (...) {
    decoding.Flush();
    throw;
  }
  malloc_trim(0);  // This lets the analysis use the memory that decoding held.
  decoding.Record();
  return decoding.done();
}

}  // namespace decodelab
