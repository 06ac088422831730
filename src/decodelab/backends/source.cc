#include "decodelab/backends/source.h"

#include "decodelab/backends/torch_backend.h"
#include "decodelab/backends/tuned/tuned.h"
#include "decodelab/base/arithmetic.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/system/machine.h"

namespace decodelab {
namespace {

EmbeddedFiles ReadScriptFiles(const std::string& path) {
  RefuseLfsPointer(path);
  return Torch().ReadEmbedded(path);
}

TokenizerFiles ReadTokenizer(const std::string& name, const Resources& resources) {
  return IsScriptFile(name) ? ReadScriptFiles(name)
                            : Repository(name, resources).ReadTokenizerFiles();
}

// Those that the configuration names, or else the tokenizer's end-of-text token.
std::vector<Token> EndTokens(const Json& config, const Tokenizer& tokenizer) {
  if (const auto it = config.find("eos_token_id"); it != config.end() && !it->is_null()) {
    if (it->is_array()) return it->get<std::vector<Token>>();
    return {it->get<Token>()};
  }
  const auto& pieces = tokenizer.pieces();
  const auto end = std::ranges::find(pieces, "<|endoftext|>");
  if (end == pieces.end()) return {};
  return {static_cast<Token>(end - pieces.begin())};
}

class CheckpointSource : public ModelSource {
 public:
  CheckpointSource(const std::string& model, const std::string& tokenizer, Resources resources)
      : resources_(std::move(resources)),
        repository_(model, resources_),
        checkpoint_(repository_),
        tokenizer_files_(tokenizer.empty() ? repository_.ReadTokenizerFiles()
                                           : ReadTokenizer(tokenizer, resources_)),
        tokenizer_(ParseTokenizer(tokenizer_files_, tokenizer.empty() ? model : tokenizer)) {
    const std::string place = model + "/config.json";
    checkpoint_.info.end_tokens = ReadingJson(
        place, [&] { return EndTokens(ParseJson(checkpoint_.config_text, place), tokenizer_); });
    info_ = TunedInfo(checkpoint_);
    if (!tuned()) {
      Torch().CheckDevice(resources_.device);
      info_.fixed_bytes += kTorchLibraryBytes + kTorchBatchBytes;
      info_.position_bytes += 1024;
      info_.one_runner = true;
    }
  }

  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const Tokenizer& tokenizer() const override { return tokenizer_; }
  [[nodiscard]] const TokenizerFiles& tokenizer_files() const override { return tokenizer_files_; }
  [[nodiscard]] std::string backend() const override { return tuned() ? "tuned" : "portable"; }
  [[nodiscard]] std::string revision() const override { return repository_.commit(); }

  // Each file is cut into chunks that are hashed in parallel, and those hashes are hashed in order.
  [[nodiscard]] std::string HashWeights() const override {
    constexpr uint64_t kChunkBytes = 1 << 20;
    Hasher hasher;
    hasher.Field(checkpoint_.config_text);
    for (const fs::path& path : checkpoint_.files) {
      const InputFile file(path);
      std::vector<Hash128> hashes(CeilDiv(file.size(), kChunkBytes));
      ParallelFor(resources_.threads, hashes.size(), [&](size_t i) {
        const uint64_t at = i * kChunkBytes;
        const std::string chunk = file.Read(at, std::min(kChunkBytes, file.size() - at));
        hashes[i] = Hasher().Bytes(chunk).Short();
      });
      for (const Hash128& hash : hashes) hasher.Number(hash[0]).Number(hash[1]);
    }
    return hasher.Hex();
  }

  [[nodiscard]] std::shared_ptr<const Model> Load() const override {
    return tuned() ? LoadTuned(checkpoint_, resources_.threads)
                   : Torch().LoadPortable(Gpt2(), resources_);
  }

  void Export(const fs::path& path) const override {
    EmbeddedFiles files = tokenizer_files_;
    files["config.json"] = checkpoint_.config_text;
    Torch().Export(Gpt2(), files, path);
  }

 private:
  [[nodiscard]] Gpt2Checkpoint Gpt2() const {
    Repository repository = repository_;
    Gpt2Checkpoint checkpoint(repository);
    checkpoint.info.end_tokens = checkpoint_.info.end_tokens;
    return checkpoint;
  }
  [[nodiscard]] bool tuned() const {
    return resources_.backend != "portable" && resources_.device == "cpu";
  }

  Resources resources_;
  Repository repository_;
  Checkpoint checkpoint_;
  TokenizerFiles tokenizer_files_;
  Tokenizer tokenizer_;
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
        tokenizer_(ParseTokenizer(tokenizer_files_, tokenizer.empty() ? path_ : tokenizer)) {
    if (resources_.backend == "tuned") {
      Refuse("--backend tuned runs GPT-2 checkpoints only; leave it out for {}", path_);
    }
    Torch().CheckDevice(resources_.device);
    EmbeddedFiles files = ReadScriptFiles(path_);
    files.try_emplace("config.json", "{}");  // An archive need not have one.
    const std::string place = path_ + "/config.json";
    const Json config = ParseJson(files.at("config.json"), place);
    ReadingJson(place, [&] {
      known_.end_tokens = EndTokens(config, tokenizer_);
      known_.context = config.value("n_positions", config.value("max_position_embeddings", 0U));
    });
    info_ = Torch().LoadScript(path_, known_, resources_)->info();
  }

  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const Tokenizer& tokenizer() const override { return tokenizer_; }
  [[nodiscard]] const TokenizerFiles& tokenizer_files() const override { return tokenizer_files_; }
  [[nodiscard]] std::string backend() const override { return "portable"; }
  [[nodiscard]] std::string HashWeights() const override { return Hasher().File(path_).Hex(); }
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
  ModelInfo known_;  // What the archive's files say, before the module has been run.
  ModelInfo info_;
};

}  // namespace

bool IsScriptFile(const std::string& model) {
  return model.ends_with(".pt") && !fs::is_directory(model);
}

std::unique_ptr<ModelSource> OpenModel(const std::string& model, const std::string& tokenizer,
                                       const Resources& resources) {
  if (IsScriptFile(model)) return std::make_unique<ScriptSource>(model, tokenizer, resources);
  return std::make_unique<CheckpointSource>(model, tokenizer, resources);
}

TokenizerFiles OpenTokenizerFiles(const std::string& model, const std::string& tokenizer,
                                  const Resources& resources) {
  return ReadTokenizer(tokenizer.empty() ? model : tokenizer, resources);
}

Tokenizer OpenTokenizer(const std::string& model, const std::string& tokenizer,
                        const Resources& resources) {
  const std::string& name = tokenizer.empty() ? model : tokenizer;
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
