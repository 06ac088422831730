// A TorchScript file as a model that runs by sequences.
#include <ATen/ATen.h>

#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/sequences.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/script.h"

namespace decodelab {
namespace {

// What the caches of one runner share.
struct ScriptRun {
  ScriptRun(const Script& script, int threads)
      : script(script), threads(threads), idle_memory(script.device()) {}

  const Script& script;
  TorchThreads threads;
  WholeFloat32 whole_float32;
  IdleMemory idle_memory;
};

void CopyToHost(const at::Tensor& from, std::span<float> to) {
  at::from_blob(to.data(), from.sizes(), at::kFloat).copy_(from);
}

// A module takes no mask, so all its rows have one length.
class ScriptCache : public SequenceCache {
 public:
  explicit ScriptCache(std::shared_ptr<ScriptRun> run, std::vector<at::Tensor> past = {})
      : run_(std::move(run)), past_(std::move(past)) {}

  void Feed(const ModelPass& pass) override {
    CallingTorch([&] {
      run_->idle_memory.KeepBelow(pass.idle_gpu_bytes);  // The past is a larger tensor each time.
      const at::Tensor ids = at::tensor(pass.tokens, at::kInt).to(at::kLong).view({pass.rows, -1});
      ScriptOutput output = run_->script.Run(ids, past_);
      past_ = std::move(output.cache);
      WriteOutputs(output, pass);
    });
  }

  void Select(std::span<const int64_t> rows) override {
    CallingTorch([&] {
      const at::Tensor indices = at::tensor(at::IntArrayRef(rows.data(), rows.size()));
      for (at::Tensor& part : past_) part = part.index_select(0, indices.to(part.device()));
    });
  }
  [[nodiscard]] std::unique_ptr<SequenceCache> Copy(std::span<const int64_t> rows) override {
    auto copy = std::make_unique<ScriptCache>(run_, past_);
    copy->Select(rows);
    return copy;
  }
  void Crop(int64_t begin, int64_t end) override {
    CallingTorch([&] {
      for (at::Tensor& part : past_) part = part.slice(2, begin, end).contiguous();
    });
  }
  void Join(std::vector<std::unique_ptr<SequenceCache>> others) override {
    for (size_t i = 0; i < past_.size(); ++i) {
      std::vector<at::Tensor> parts{past_[i]};
      for (const auto& other : others) {
        parts.push_back(std::move(dynamic_cast<ScriptCache&>(*other).past_[i]));
      }
      past_[i] = CallingTorch([&] { return at::cat(parts); });
    }
  }

 private:
  void WriteOutputs(const ScriptOutput& output, const ModelPass& pass) const {
    if (!pass.hidden.empty()) CopyToHost(output.head, pass.hidden);
    if (!pass.extras.empty()) {
      std::vector<at::Tensor> extras;
      for (const auto& [name, extra] : output.extras) extras.push_back(extra.to(at::kFloat));
      CopyToHost(at::stack(extras, 2), pass.extras);
    }
    if (pass.read == 0) return;
    const at::Tensor logits =
        run_->script.Logits(output.head.narrow(1, -pass.read, pass.read)).flatten(0, 1);
    const int64_t vocabulary = logits.size(1);
    at::from_blob(pass.logits.data(), {std::ssize(pass.logits) / vocabulary, vocabulary},
                  at::kFloat)
        .index_copy_(0, at::tensor(pass.destinations, at::kLong), logits);
  }

  std::shared_ptr<ScriptRun> run_;
  std::vector<at::Tensor> past_;  // As ScriptOutput::cache.
};

class ScriptModel : public Model {
 public:
  ScriptModel(ModelInfo info, Script script, int threads)
      : Model(std::move(info)), script_(std::move(script)), threads_(threads) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*thread_pool*/) const override {
    const auto run = std::make_shared<ScriptRun>(script_, threads_);
    return NewSequenceRunner(info(), [run] { return std::make_unique<ScriptCache>(run); });
  }

 private:
  Script script_;
  int threads_;
};

}  // namespace

std::unique_ptr<Model> AdaptScript(const Script& script, ModelInfo info,
                                   const Resources& resources) {
  const TorchThreads for_probing(resources.threads);
  const ScriptOutput sample = script.Probe();
  info.vocabulary = script.Logits(sample.head).size(2);
  info.hidden_size = script.split() ? sample.head.size(2) : 0;
  for (const auto& [name, unused] : sample.extras) info.extras.push_back(name);

  constexpr int64_t kModuleBytes = 196 << 20;  // The tensors that a module makes within a pass.
  MemoryCost needs{.fixed_bytes = kModuleBytes};
  for (const c10::IValue& attribute : script.module().attributes()) {
    if (!attribute.isTensor()) continue;
    needs.fixed_bytes += static_cast<int64_t>(attribute.toTensor().nbytes());
  }
  for (const at::Tensor& part : sample.cache) {
    needs.position_bytes += part.size(1) * part.size(3) * part.element_size();
  }
  // A score and a weight for each head. The heads of the queries are not known, and may be more.
  constexpr int64_t kPairBytesOfHead = 16;
  const bool has_cache = script.cached() && resources.kv_cache;
  const SequenceTraits traits{
      .has_cache = has_cache,
      .crops = has_cache,
      .token_bytes = 2 * (sample.head.size(2) * sample.head.element_size() + needs.position_bytes),
      .pair_bytes = has_cache ? kPairBytesOfHead * sample.cache[0].size(1) : 0};
  SetSequenceMemory(needs, /*state_bytes=*/0, traits, info);
  return std::make_unique<ScriptModel>(std::move(info), script, resources.threads);
}

}  // namespace decodelab
