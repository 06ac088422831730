#include "decodelab/model/open/transformers_source.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/log.h"
#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/open/adapter.h"
#include "decodelab/model/open/checkpoint.h"
#include "decodelab/model/open/end_tokens.h"

namespace decodelab {
namespace {

// Python with torch and transformers, beyond LibTorch itself.
constexpr int64_t kPythonBytes = 320 << 20;
// All of those, and the program, while the weights load.
constexpr int64_t kLoadingBytes = 640 << 20;

// The files of a model that is not in memory.
class PretrainedFiles {
 public:
  // Fetches only the configurations.
  PretrainedFiles(const std::string& model, const Resources& resources) : named_(model, resources) {
    named_.Expect(kAdapterConfig);
    named_.Expect("generation_config.json");
    named_.Expect("config.json");
    if (!named_.Local(kAdapterConfig)) named_.Find("config.json");
    has_adapter_ = named_.FindOptional(kAdapterConfig).has_value();
    // With a whole model beside it, an adapter is applied to that, as transformers does.
    if (has_adapter_ && !(named_.Lists("config.json") && HasWeights(named_))) {
      base_.emplace(BaseOfAdapter(named_), resources);
      base_->Expect("generation_config.json");
    }
    config_ = whole().Require("config.json");
    whole().FindOptional("generation_config.json");
  }

  void FetchWeights() {
    weights_ = FindWeightFiles(whole(), "model.safetensors");
    if (weights_.empty() && HasPickledWeights(whole())) {
      weights_ = FindWeightFiles(whole(), kPickledWeights);
    }
    if (weights_.empty()) whole().RefuseMissing("model.safetensors");
    if (has_adapter_) std::ranges::copy(FindAdapterFiles(named_), std::back_inserter(weights_));
  }

  [[nodiscard]] int64_t WeightFileBytes() const {
    int64_t bytes = 0;
    for (const fs::path& file : weights_) bytes += static_cast<int64_t>(fs::file_size(file));
    return bytes;
  }

  void AddFolders(Json& request) {
    request["folder"] = config_.parent_path().string();
    if (has_adapter_) request["adapter"] = named_.Require(kAdapterConfig).parent_path().string();
  }

  // The same as our own backends give, so that a run resumes on either.
  [[nodiscard]] std::string Hash(int threads) const {
    Hasher hasher;
    hasher.Field(ReadFile(config_));
    HashFiles(weights_, threads, hasher);
    return hasher.Hex();
  }
  [[nodiscard]] std::string commit() const { return named_.commit(); }

 private:
  static bool HasWeights(const Repository& repository) {
    return repository.Lists("model.safetensors") ||
           repository.Lists("model.safetensors.index.json") || HasPickledWeights(repository);
  }
  Repository& whole() { return base_ ? *base_ : named_; }

  Repository named_;
  std::optional<Repository> base_;  // If `named_` is only an adapter.
  bool has_adapter_ = false;
  fs::path config_;
  std::vector<fs::path> weights_;  // With the adapter's files.
};

// Several GPUs count as so many times the one with the least room.
std::optional<GpuInfo> JointGpu(const Strings& devices, const Resources& resources) {
  std::optional<GpuInfo> joint;
  for (const std::string& device : devices) {
    GpuInfo gpu = Torch().FindGpu(device);
    if (resources.device_memory_bytes > 0) gpu.limit_bytes = resources.device_memory_bytes;
    if (!joint || gpu.limit_bytes < joint->limit_bytes) joint = gpu;
  }
  if (!joint || devices.size() == 1) return joint;
  return GpuInfo{fmt::format("{} x {}", devices.size(), joint->name),
                 joint->limit_bytes * std::ssize(devices)};
}

void SetMemoryOfWay(const Json& facts, ModelInfo& info) {
  MemoryCost needs{.fixed_bytes = facts.at("fixed_bytes"),
                   .position_bytes = facts.at("position_bytes")};
  if (facts.contains("tree")) {
    const Json& tree = facts["tree"];
    needs.position_bytes = PlacesFor(needs.position_bytes);
    needs.row_bytes = facts.at("token_bytes");
    SetTreeMemory(needs, {tree.at("heads"), tree.at("kv_heads"), tree.at("head_size")},
                  tree.at("number_bytes"), info);
    info.shares_positions = false;
    return;
  }
  const Json& sequences = facts.at("sequences");
  SetSequenceMemory(needs, sequences.at("state_bytes"),
                    {.has_cache = sequences.at("has_cache"),
                     .takes_several = sequences.at("takes_several"),
                     .crops = sequences.at("crops"),
                     .batches = sequences.at("batches"),
                     .pads = sequences.at("pads"),
                     .follows_generate = sequences.at("follows_generate"),
                     .token_bytes = facts.at("token_bytes"),
                     .pair_bytes = sequences.at("pair_bytes"),
                     .least_bytes_of_several = sequences.at("least_bytes_of_several")},
                    info);
}

class TransformersSource : public ModelSource {
 public:
  TransformersSource(const Transformers& transformers, std::string model,
                     const std::string& tokenizer, Resources resources,
                     const Precisions& precisions, ModelUse use)
      : transformers_(transformers),
        model_(std::move(model)),
        resources_(std::move(resources)),
        request_{{"name", model_},
                 {"device", resources_.device},
                 {"precision", precisions.products},
                 {"kv_precision", precisions.cache},
                 {"kv_cache", resources_.kv_cache}} {
    if (!model_.starts_with(kInMemory)) files_.emplace(model_, resources_).AddFolders(request_);
    const Json described = transformers_.Describe(request_);
    NoteLibraryVersion("transformers", described.at("version"));
    configs_ = {model_, described.at("config"), described.at("generation_config")};
    info_.vocabulary = described.at("vocabulary");
    info_.context = described.at("context");
    ChooseDevices(described.at("devices"));
    const int64_t weight_bytes = described.at("weight_bytes");
    RefuseIfTooLarge(weight_bytes, /*file_bytes=*/0);  // Before they are fetched.

    opened_ = std::make_unique<OpenedTokenizer>(
        OpenTokenizer(TokenizerName(model_, tokenizer), resources_));
    if (files_) {
      files_->FetchWeights();
      RefuseIfTooLarge(weight_bytes, files_->WeightFileBytes());
    } else {
      hash_in_memory_ = transformers_.Hash(model_);  // Before a hook can count our checks.
    }
    if (use == ModelUse::kRun) {
      Examine();
    } else {
      info_.hidden_size = described.at("hidden_size");
      // An adapter may have added tokens.
      info_.vocabulary = std::max(info_.vocabulary, opened_->tokenizer.pieces().size());
      static_cast<void>(Torch());  // So that it is built before any job needs it.
    }
    FitTokenizer(opened_->tokenizer, tokenizer, model_, info_.vocabulary, resources_);
    info_.end_tokens = EndTokens(configs_, opened_->tokenizer, info_.vocabulary);
  }

  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const Tokenizer& tokenizer() const override { return opened_->tokenizer; }
  [[nodiscard]] const TokenizerFiles& tokenizer_files() const override { return opened_->files; }
  [[nodiscard]] std::string backend() const override {
    return info_.sequences ? "transformers (sequences)" : "transformers (tree)";
  }
  [[nodiscard]] std::string way() const override { return way_; }
  [[nodiscard]] std::string revision() const override { return files_ ? files_->commit() : ""; }
  [[nodiscard]] std::string HashWeights() const override {
    const std::string hash = files_ ? files_->Hash(resources_.threads) : hash_in_memory_;
    return WithEndTokens(hash, info_.end_tokens, configs_.config, tokenizer());
  }

  [[nodiscard]] std::shared_ptr<const Model> Load() const override {
    Assert(!way_.empty(), "a model that is run was opened for that");
    return NewTransformersModel(weights_ ? std::exchange(weights_, nullptr) : LoadWeights(), info_,
                                resources_.threads);
  }
  void DropWeights() const override { weights_.reset(); }
  void Export(const fs::path& /*path*/) const override {
    Refuse("{} runs in transformers, and `export` takes only what our own backends run", model_);
  }

 private:
  void ChooseDevices(const Strings& devices) {
    if (devices.empty() && resources_.device == "auto" && files_) {
      Warn("--device auto found no GPU, so the model runs on the CPU");
    }
    info_.gpu = JointGpu(devices, resources_);
    request_["devices"] = devices;
    if (info_.gpu) request_["gpu_bytes"] = info_.gpu->limit_bytes / std::ssize(devices);
  }

  // On a CPU, float32 weights are made while their files are mapped.
  void RefuseIfTooLarge(int64_t weight_bytes, int64_t file_bytes) const {
    const std::string precision = request_["precision"];
    const bool is_float32 = precision == "float32";
    int64_t needed = weight_bytes > 0 ? weight_bytes : file_bytes;
    if (!info_.gpu) needed += kLoadingBytes + (is_float32 ? file_bytes : 0);
    const int64_t limit = info_.gpu ? info_.gpu->limit_bytes : resources_.memory_bytes;
    if (!files_ || needed <= limit) return;
    Refuse(
        "transformers needs {}{} to load {} with precision={}, but the limit is {}; raise {}, {}or "
        "use a smaller model",
        file_bytes == 0 ? "over " : "", FormatBytes(needed), model_, precision, FormatBytes(limit),
        info_.gpu ? "--device-memory, use --device auto" : "--memory",
        is_float32 ? "set precision=bfloat16, " : "");
  }

  [[nodiscard]] std::shared_ptr<const TransformersWeights> LoadWeights() const {
    const std::shared_ptr<void> settings = Torch().HoldSettings(resources_.threads);
    std::shared_ptr<const TransformersWeights> weights = transformers_.Load(request_);
    malloc_trim(0);  // The tensors that have been packed.
    return weights;
  }

  void Examine() {
    weights_ = LoadWeights();
    const std::shared_ptr<void> settings = Torch().HoldSettings(resources_.threads);
    const Json facts = weights_->Examine();
    way_ = facts.at("way");
    info_.vocabulary = facts.at("vocabulary");
    info_.hidden_size = facts.at("hidden_size");
    SetMemoryOfWay(facts, info_);
    if (files_) info_.cost.fixed_bytes += kPythonBytes;
    for (const Json& warning : facts.at("warnings")) Warn(warning.get<std::string>());
  }

  const Transformers& transformers_;
  std::string model_;
  Resources resources_;
  Json request_;
  std::optional<PretrainedFiles> files_;  // Empty for a model in memory.
  std::string hash_in_memory_;
  std::unique_ptr<OpenedTokenizer> opened_;
  ModelConfigs configs_;
  ModelInfo info_;
  std::string way_;
  mutable std::shared_ptr<const TransformersWeights>
      weights_;  // From Examine, until the first Load.
};

}  // namespace

std::unique_ptr<ModelSource> OpenInTransformers(const Transformers& transformers,
                                                const std::string& model,
                                                const std::string& tokenizer,
                                                const Resources& resources,
                                                const Precisions& precisions, ModelUse use) {
  return std::make_unique<TransformersSource>(transformers, model, tokenizer, resources, precisions,
                                              use);
}

}  // namespace decodelab
