#include "decodelab/model/open/source.h"

#include <algorithm>
#include <optional>

#include "decodelab/api/options.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/base/values.h"
#include "decodelab/model/backends/cpu/tuned.h"
#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch_backend.h"
#include "decodelab/model/open/checkpoint.h"
#include "decodelab/model/open/end_tokens.h"

namespace decodelab {
namespace {

EmbeddedFiles ReadScriptFiles(const std::string& path) {
  RefuseLfsPointer(path);
  return Torch().ReadEmbedded(path);
}

TokenizerFiles ReadTokenizer(const std::string& name, const Resources& resources) {
  if (IsScriptFile(name)) return ReadScriptFiles(name);
  // A tokenizer.json stands for its folder, since the files beside it are part of the tokenizer.
  const bool is_file = fs::path(name).filename() == "tokenizer.json" && fs::is_regular_file(name);
  const std::string folder_or_id = is_file ? fs::absolute(name).parent_path().string() : name;
  return Repository(folder_or_id, resources).ReadTokenizerFiles();
}

// The tokenizer of `model` itself. A user often names another because that one is missing or
// cannot be read, so that is no error here.
std::optional<Tokenizer> OwnTokenizer(const std::string& model, const Resources& resources) {
  try {
    return OpenTokenizer(model, "", resources);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

void WarnOfTokenizerSize(const Tokenizer& tokenizer, const std::string& name,
                         const std::string& model, size_t vocabulary) {
  // Models pad their rows to a round number, and Gemma 3 1B has no row for its image token.
  constexpr size_t kMostPaddedRows = 1024;
  constexpr size_t kMostTokensWithoutRows = 1;
  const size_t tokens = tokenizer.pieces().size();
  const bool too_few = tokens + kMostPaddedRows < vocabulary;
  const bool too_many = tokens > vocabulary + kMostTokensWithoutRows;
  if (!too_few && !too_many) return;
  Warn(fmt::format(
      "the tokenizer of {} has {} tokens, but {} has a vocabulary of {}, so {}; set `tokenizer` to "
      "the one that the model was trained with",
      name, tokens, model, vocabulary,
      too_few ? "some of its output has no text" : "it cannot read some text"));
}

// Refuses a tokenizer whose ids mean something else than in the model's `own`. Sizes do not show
// that: GPT-2's tokenizer is just the size for Pythia.
void RefuseOtherTokens(const Tokenizer& tokenizer, const std::string& name, const Tokenizer& own,
                       const std::string& model) {
  const auto& used_pieces = tokenizer.pieces();
  const auto& own_pieces = own.pieces();
  const size_t shared = std::min(used_pieces.size(), own_pieces.size());
  size_t differing = 0;
  for (size_t i = 0; i < shared; ++i) {
    if (used_pieces[i] != own_pieces[i]) ++differing;
  }
  // A chat model often renames a few of its base model's reserved tokens.
  if (differing <= shared / 100) return;
  Refuse(
      "the tokenizer of {} does not fit {}: {} of {} ids stand for other text than in the model's "
      "own tokenizer; leave `tokenizer` out to use that, or remove the model's own if it is the "
      "wrong one",
      name, model, differing, shared);
}

// Checks that `tokenizer` was made for `model`, and lets it decode all that the model can emit.
// `name` is empty for the model's own.
void FitTokenizer(Tokenizer& tokenizer, const std::string& name, const std::string& model,
                  size_t vocabulary, const Resources& resources) {
  tokenizer.AllowIdsBelow(vocabulary);
  WarnOfTokenizerSize(tokenizer, TokenizerName(model, name), model, vocabulary);
  if (name.empty() || name == model) return;
  if (const std::optional<Tokenizer> own = OwnTokenizer(model, resources)) {
    RefuseOtherTokens(tokenizer, name, *own, model);
  }
}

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
        repository_(model, resources_),
        checkpoint_(repository_),
        tokenizer_files_(tokenizer.empty() ? repository_.ReadTokenizerFiles()
                                           : ReadTokenizer(tokenizer, resources_)),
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
      info_.gpu = GpuOf(resources_);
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
        tokenizer_files_(OpenTokenizerFiles(path_, tokenizer, resources_)),
        tokenizer_(ParseTokenizer(tokenizer_files_, TokenizerName(path_, tokenizer))) {
    if (resources_.backend == "tuned") {
      Refuse("--backend tuned runs checkpoints, not TorchScript; leave it out for {}", path_);
    }
    known_.gpu = GpuOf(resources_);
    configs_ = ParseModelConfigs(ReadScriptFiles(path_), path_);
    known_.context = ReadingJson(path_ + "/config.json", [&] {
      const Json& config = configs_.config;
      return config.value("n_positions", config.value("max_position_embeddings", 0U));
    });
    info_ = Torch().LoadScript(path_, known_, resources_)->info();
    FitTokenizer(tokenizer_, tokenizer, path_, info_.vocabulary, resources_);
    known_.end_tokens = EndTokens(configs_, tokenizer_, info_.vocabulary);
    info_.end_tokens = known_.end_tokens;
  }

  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const Tokenizer& tokenizer() const override { return tokenizer_; }
  [[nodiscard]] const TokenizerFiles& tokenizer_files() const override { return tokenizer_files_; }
  [[nodiscard]] std::string backend() const override { return "portable"; }
  [[nodiscard]] std::string revision() const override { return ""; }
  [[nodiscard]] std::string HashWeights() const override {
    return WithEndTokens(Hasher().File(path_).Hex(), info_.end_tokens, configs_.config, tokenizer_);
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
  TokenizerFiles tokenizer_files_;
  Tokenizer tokenizer_;
  ModelConfigs configs_;
  ModelInfo known_;  // What comes from the archive's files, and not from running its module.
  ModelInfo info_;
};

}  // namespace

bool IsScriptFile(const std::string& model) {
  return model.ends_with(".pt") && !fs::is_directory(model);
}

std::string TokenizerName(const std::string& model, const std::string& tokenizer) {
  return tokenizer.empty() ? model : tokenizer;
}

std::unique_ptr<ModelSource> OpenModel(const std::string& model, const std::string& tokenizer,
                                       const Resources& resources, const Precisions& precisions) {
  if (!IsScriptFile(model)) {
    return std::make_unique<CheckpointSource>(model, tokenizer, resources, precisions);
  }
  if (precisions.products != option::kPrecision.fallback) {
    Refuse("precision={} needs a checkpoint; {} computes as its own code says", precisions.products,
           model);
  }
  if (precisions.cache != option::kKvPrecision.fallback) {
    Refuse(
        "kv_precision={} needs a checkpoint; {} keeps the keys and values that its own code gives",
        precisions.cache, model);
  }
  return std::make_unique<ScriptSource>(model, tokenizer, resources);
}

TokenizerFiles OpenTokenizerFiles(const std::string& model, const std::string& tokenizer,
                                  const Resources& resources) {
  return ReadTokenizer(TokenizerName(model, tokenizer), resources);
}

Tokenizer OpenTokenizer(const std::string& model, const std::string& tokenizer,
                        const Resources& resources) {
  const std::string name = TokenizerName(model, tokenizer);
  return ParseTokenizer(ReadTokenizer(name, resources), name);
}

Resources ResolveResources(Resources resources) {
  static const Pattern kDevice(R"(^(cpu|cuda(:(0|[1-9]\d?))?)\z)", "device");
  if (!kDevice.FoundIn(RepairUtf8(resources.device))) {
    Refuse("--device must be cpu, cuda or cuda:N, not '{}'", resources.device);
  }
  if (!resources.backend.empty() && resources.backend != "tuned" &&
      resources.backend != "portable") {
    Refuse("--backend must be tuned or portable, not '{}'", resources.backend);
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
