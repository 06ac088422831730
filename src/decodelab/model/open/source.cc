#include "decodelab/model/open/source.h"

#include <algorithm>
#include <optional>

#include "decodelab/api/options.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/base/values.h"
#include "decodelab/model/backends/cpu/tuned.h"
#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch_backend.h"
#include "decodelab/model/open/checkpoint.h"
#include "decodelab/model/open/end_tokens.h"
#include "decodelab/model/open/transformers_source.h"

namespace decodelab {
namespace {

Precision PrecisionOn(const Resources& resources, const std::string& name) {
  CheckValue(option::kPrecision, name);
  if (name == "int16" && (resources.backend == "portable" || resources.device != "cpu")) {
    Refuse(
        "precision=int16 runs only on the tuned backend, on the CPU; leave out --backend portable "
        "and --device, or use precision=bfloat16");
  }
  if (name == "bfloat16" && resources.backend == "tuned") {
    Refuse(
        "precision=bfloat16 runs only on the portable backend; leave out --backend tuned, or set "
        "precision to float32 or int16");
  }
  if (name == "int16") return Precision::kInt16;
  return name == "bfloat16" ? Precision::kBfloat16 : Precision::kFloat32;
}

NumberType CacheType(const Precisions& precisions) {
  CheckValue(option::kKvPrecision, precisions.cache);
  if (precisions.cache == "float16") return NumberType::kFloat16;
  const bool follows_products = precisions.cache == "auto" && precisions.products == "bfloat16";
  return follows_products ? NumberType::kBfloat16 : NumberType::kFloat32;
}

// Opens LibTorch in any case, so that its lack is refused while planning.
std::optional<GpuInfo> GpuOf(const Resources& resources) {
  const TorchBackend& torch = Torch();
  if (resources.device == "cpu") return std::nullopt;
  GpuInfo gpu = torch.FindGpu(resources.device);
  if (resources.device_memory_bytes > 0) gpu.limit_bytes = resources.device_memory_bytes;
  return gpu;
}

class CheckpointSource : public ModelSource {
 public:
  CheckpointSource(const std::string& model, const std::string& tokenizer, Resources resources,
                   const Precisions& precisions)
      : resources_(std::move(resources)),
        precision_(PrecisionOn(resources_, precisions.products)),
        kv_type_(CacheType(precisions)),
        gpu_(tuned() ? std::nullopt : GpuOf(resources_)),
        repository_(model, resources_),
        checkpoint_(repository_),
        tokenizer_files_(tokenizer.empty() ? repository_.ReadTokenizerFiles()
                                           : ReadTokenizerFiles(tokenizer, resources_)),
        tokenizer_(ParseTokenizer(tokenizer_files_, TokenizerName(model, tokenizer))) {
    std::map<std::string, std::string> files{{"config.json", checkpoint_.config_text}};
    if (const auto path = repository_.FindOptional("generation_config.json")) {
      files["generation_config.json"] = ReadFile(*path);
    }
    configs_ = ParseModelConfigs(files, model);
    const size_t vocabulary = checkpoint_.info.vocabulary;
    FitTokenizer(tokenizer_, tokenizer, model, vocabulary, resources_);
    checkpoint_.info.end_tokens = EndTokens(configs_, tokenizer_, vocabulary);
    if (tuned()) {
      info_ = TunedInfo(checkpoint_, precision_, kv_type_);
    } else {
      info_ = checkpoint_.info;
      info_.gpu = gpu_;
      SetPortableMemory(checkpoint_.architecture, checkpoint_.weights, precision_, kv_type_, info_);
    }
  }

  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const Tokenizer& tokenizer() const override { return tokenizer_; }
  [[nodiscard]] const TokenizerFiles& tokenizer_files() const override { return tokenizer_files_; }
  [[nodiscard]] std::string backend() const override { return tuned() ? "tuned" : "portable"; }
  [[nodiscard]] std::string revision() const override { return repository_.commit(); }

  [[nodiscard]] std::string HashWeights() const override {
    const std::string hash = checkpoint_.Hash(configs_.config, resources_.threads);
    return WithEndTokens(hash, info_.end_tokens, configs_.config, tokenizer_);
  }

  [[nodiscard]] std::shared_ptr<const Model> Load() const override {
    return tuned() ? LoadTuned(checkpoint_, precision_, kv_type_, resources_.threads)
                   : Torch().LoadPortable(portable(), resources_);
  }

  // The context and the end tokens are written as they were worked out, since whoever opens the
  // archive knows nothing of its family.
  void Export(const fs::path& path) const override {
    Json config = configs_.config;
    config["n_positions"] = info_.context;
    EmbeddedFiles files = tokenizer_files_;
    files["config.json"] = DumpJson(config, 2);
    files["generation_config.json"] = DumpJson({{"eos_token_id", info_.end_tokens}});
    Torch().Export(portable(), files, path);
  }

 private:
  [[nodiscard]] bool tuned() const {
    return resources_.backend != "portable" && resources_.device == "cpu" &&
           precision_ != Precision::kBfloat16;
  }
  [[nodiscard]] PortableModel portable() const {
    return {checkpoint_.architecture, checkpoint_.weights, info_, precision_, kv_type_};
  }

  Resources resources_;
  Precision precision_;
  NumberType kv_type_;
  std::optional<GpuInfo> gpu_;  // Found first, so that its lack is refused before any download.
  Repository repository_;
  Checkpoint checkpoint_;
  TokenizerFiles tokenizer_files_;
  Tokenizer tokenizer_;
  ModelConfigs configs_;
  ModelInfo info_;
};

// A TorchScript file. Its vocabulary and the size of its cache are found only by running it, so the
// constructor loads it once for those and frees it, and Load loads it again.
class ScriptSource : public ModelSource {
 public:
  ScriptSource(std::string path, const std::string& tokenizer, Resources resources)
      : path_(std::move(path)),
        resources_(std::move(resources)),
        opened_(OpenTokenizer(TokenizerName(path_, tokenizer), resources_)) {
    known_.gpu = GpuOf(resources_);
    configs_ = ParseModelConfigs(ReadScriptFiles(path_), path_);
    known_.context = ReadingJson(path_ + "/config.json", [&] {
      const Json& config = configs_.config;
      return config.value("n_positions", config.value("max_position_embeddings", 0U));
    });
    info_ = Torch().LoadScript(path_, known_, resources_)->info();
    FitTokenizer(opened_.tokenizer, tokenizer, path_, info_.vocabulary, resources_);
    known_.end_tokens = EndTokens(configs_, opened_.tokenizer, info_.vocabulary);
    info_.end_tokens = known_.end_tokens;
  }

  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const Tokenizer& tokenizer() const override { return opened_.tokenizer; }
  [[nodiscard]] const TokenizerFiles& tokenizer_files() const override { return opened_.files; }
  [[nodiscard]] std::string backend() const override { return "portable"; }
  [[nodiscard]] std::string revision() const override { return ""; }
  [[nodiscard]] std::string HashWeights() const override {
    return WithEndTokens(Hasher().File(path_).Hex(), info_.end_tokens, configs_.config,
                         opened_.tokenizer);
  }
  [[nodiscard]] std::shared_ptr<const Model> Load() const override {
    return Torch().LoadScript(path_, known_, resources_);
  }
  void Export(const fs::path& /*path*/) const override {
    Refuse("{} is TorchScript already; `export` takes a checkpoint as `model`", path_);
  }

 private:
  std::string path_;
  Resources resources_;
  OpenedTokenizer opened_;
  ModelConfigs configs_;
  ModelInfo known_;  // What comes from the archive's files, and not from running its module.
  ModelInfo info_;
};

std::unique_ptr<ModelSource> OpenScript(const std::string& path, const std::string& tokenizer,
                                        const Resources& resources, const Precisions& precisions) {
  if (precisions.products != option::kPrecision.fallback) {
    Refuse("precision={} needs a checkpoint; {} computes as its own code says", precisions.products,
           path);
  }
  if (precisions.cache != option::kKvPrecision.fallback) {
    Refuse(
        "kv_precision={} needs a checkpoint; {} keeps the keys and values that its own code gives",
        precisions.cache, path);
  }
  if (resources.backend == "tuned" || resources.backend == "transformers") {
    Refuse("--backend {} runs checkpoints, not TorchScript; leave it out for {}", resources.backend,
           path);
  }
  if (resources.device == "auto") {
    Refuse("--device auto is for transformers, not TorchScript; use --device cuda for {}", path);
  }
  return std::make_unique<ScriptSource>(path, tokenizer, resources);
}

}  // namespace

std::unique_ptr<ModelSource> OpenModel(const std::string& model, const std::string& tokenizer,
                                       const Resources& resources, const Precisions& precisions,
                                       ModelUse use) {
  if (IsScriptFile(model)) return OpenScript(model, tokenizer, resources, precisions);
  const bool is_own_backend = resources.backend == "tuned" || resources.backend == "portable";
  std::string cause = "--backend transformers was given";
  if (model.starts_with(kInMemory)) {
    cause = model.substr(kInMemory.size()) + " is a model in memory";
  } else if (resources.device == "auto") {
    cause = "--device auto was given";
  } else if (resources.backend != "transformers") {
    try {
      Resources own = resources;
      if (use == ModelUse::kCheckForGpu) own.backend = "portable";
      return std::make_unique<CheckpointSource>(model, tokenizer, own, precisions);
    } catch (const Unimplemented& error) {
      cause = error.what();
    }
  }
  if (use == ModelUse::kExport) Refuse("{}. `export` takes only what our own backends run", cause);
  if (is_own_backend) {
    Refuse("{}. Leave out --backend {}, so that transformers runs it", cause, resources.backend);
  }
  CheckValue(option::kPrecision, precisions.products);
  CheckValue(option::kKvPrecision, precisions.cache);
  if (precisions.products == "int16") {
    Refuse("{}. It runs in transformers, which has no precision=int16; use float32 or bfloat16",
           cause);
  }
  return OpenInTransformers(ImportTransformers(cause), model, tokenizer, resources, precisions,
                            use);
}

Resources ResolveResources(Resources resources) {
  static const Pattern kDevice(R"(^(cpu|auto|cuda(:(0|[1-9]\d?))?)\z)", "device");
  if (!kDevice.FoundIn(RepairUtf8(resources.device))) {
    Refuse("--device must be cpu, cuda, cuda:N or auto, not '{}'", resources.device);
  }
  if (!resources.backend.empty() && resources.backend != "tuned" &&
      resources.backend != "portable" && resources.backend != "transformers") {
    Refuse("--backend must be tuned, portable or transformers, not '{}'", resources.backend);
  }
  if (resources.backend == "portable" && resources.device == "auto") {
    Refuse("--device auto is for transformers; with --backend portable, use --device cuda");
  }
  if (resources.backend == "tuned" && resources.device != "cpu") {
    Refuse("--backend tuned runs on the CPU only; leave it out with --device {}", resources.device);
  }
  if (resources.device_memory_bytes > 0 && resources.device == "cpu") {
    Refuse("--device-memory is that of a GPU; add --device cuda, or use --memory");
  }
  if (resources.threads < 0 || resources.threads > 1024) {
    Refuse("--threads must be from 1 to 1024, not {}", resources.threads);
  }
  if (resources.batch_rows < 0 || resources.batch_rows > 65536) {
    Refuse("--batch-rows must be from 1 to 65536, not {}", resources.batch_rows);
  }
  if (resources.threads == 0) resources.threads = UsableCpus();
  if (resources.memory_bytes <= 0) resources.memory_bytes = UsableMemory() / 2;
  return resources;
}

}  // namespace decodelab
