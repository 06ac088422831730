// The adapter that runs a TorchScript file over the prefix tree.
#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/script.h"

namespace decodelab {
namespace {

// This bounds the mask of attention, which has a number for each new token and each position.
constexpr int64_t kLongestChain = 512;

class ScriptRunner : public ModelRunner {
 public:
  ScriptRunner(const Script& script, const ScriptOutput& sample, int threads)
      : script_(script), sample_(sample), threads_(threads), idle_memory_(script.device()) {}

  // A module takes a batch of equal lengths, so chains with the same past and length run together.
  // Those with the shortest past go first, since the others may continue them.
  void Compute(std::span<const Slot> slots) override {
    held_.resize(capacity());
    std::map<std::pair<int64_t, int64_t>, std::vector<std::vector<Slot>>> groups;
    const int64_t longest = LongestChain();
    for (const std::vector<Slot>& chain : Chains(slots)) {
      for (int64_t at = 0; at < std::ssize(chain); at += longest) {
        const int64_t length = std::min(longest, std::ssize(chain) - at);
        const auto first = chain.begin() + at;
        groups[{entry(*first).position, length}].emplace_back(first, first + length);
      }
    }
    for (const auto& [shape, chains] : groups) {
      const size_t at_once = BatchSize(shape.first, shape.second);
      for (size_t at = 0; at < chains.size(); at += at_once) {
        const auto batch = std::span(chains).subspan(at, std::min(at_once, chains.size() - at));
        CallingTorch([&] { RunChains(batch); });
      }
    }
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    std::vector<at::Tensor> heads;
    for (const Slot slot : slots) heads.push_back(held_[slot].head);
    const at::Tensor logits = CallingTorch([&] {
      // [1, slots, n]: the module was probed with three dimensions.
      return script_.Logits(at::stack(heads).unsqueeze(0).to(sample_.head.scalar_type()));
    });
    std::copy_n(logits.data_ptr<float>(), logits.numel(), out.begin());
  }
  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return View(held_[slot].head);
  }
  [[nodiscard]] std::span<const float> Extras(Slot slot) const override {
    return sample_.extras.empty() ? std::span<const float>() : View(held_[slot].extras);
  }

 private:
  struct Held {
    at::Tensor cache;  // Every layer's key and value in one vector, on the device.
    at::Tensor head;   // This and `extras` are float32 on the CPU.
    at::Tensor extras;
  };

  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(held_)) held_[slot] = {};
  }

  static std::span<const float> View(const at::Tensor& vector) {
    return {vector.data_ptr<float>(), static_cast<size_t>(vector.numel())};
  }

  [[nodiscard]] int64_t PassFloats() const { return limits().pass_bytes / int64_t{sizeof(float)}; }

  // The keys and values of one position.
  [[nodiscard]] int64_t CacheFloats() const {
    int64_t floats = 0;
    for (const at::Tensor& part : sample_.cache) floats += part.size(1) * part.size(3);
    return floats;
  }

  // The outputs for one token that is fed to the module, and our copy of them.
  [[nodiscard]] int64_t FedFloats() const { return 2 * (sample_.head.size(2) + CacheFloats()); }

  // A longer chain is run in pieces. That would save nothing for a module with no cache.
  [[nodiscard]] int64_t LongestChain() const {
    if (!script_.cached()) return std::numeric_limits<int32_t>::max();
    return std::clamp<int64_t>(PassFloats() / FedFloats(), 1, kLongestChain);
  }

  [[nodiscard]] size_t BatchSize(int64_t past, int64_t length) const {
    const int64_t fed = script_.cached() ? length : past + length;
    const int64_t floats = kCopiesOfPast * CacheFloats() * (past + length) + fed * FedFloats();
    return std::max<int64_t>(1, PassFloats() / floats);
  }

  [[nodiscard]] std::vector<at::Tensor> GatherPast(
      std::span<const std::vector<Slot>> chains) const {
    std::vector<at::Tensor> positions;
    for (const std::vector<Slot>& chain : chains) {
      for (const Slot slot : Path(entry(chain[0]).parent)) positions.push_back(held_[slot].cache);
    }
    const int64_t batch = std::ssize(chains);
    const at::Tensor all = at::stack(positions);  // [batch * past, all layers]
    std::vector<at::Tensor> past;                 // Each [batch, heads, past, head size].
    int64_t offset = 0;
    for (const at::Tensor& like : sample_.cache) {
      const int64_t floats = like.size(1) * like.size(3);
      const at::Tensor part = all.narrow(1, offset, floats).to(like.scalar_type());
      past.push_back(
          part.reshape({batch, -1, like.size(1), like.size(3)}).transpose(1, 2).contiguous());
      offset += floats;
    }
    return past;
  }

  void RunChains(std::span<const std::vector<Slot>> chains) {
    idle_memory_.KeepBelow(limits().idle_gpu_bytes);  // The copies of the past grow at each step.
    const int64_t batch = std::ssize(chains);
    const int64_t length = std::ssize(chains[0]);
    std::vector<int64_t> ids;
    for (const std::vector<Slot>& chain : chains) {
      for (const Slot slot : script_.cached() ? chain : Path(chain.back())) {
        ids.push_back(entry(slot).token);
      }
    }
    const bool has_past = script_.cached() && entry(chains[0][0]).position > 0;
    const ScriptOutput output =
        script_.Run(at::tensor(ids, at::kLong).view({batch, -1}),
                    has_past ? GatherPast(chains) : std::vector<at::Tensor>());
    CountRows(std::ssize(ids));

    // Each of these becomes [batch, length, n], for the new positions only.
    const auto newest = [&](const at::Tensor& tensor) { return tensor.narrow(1, -length, length); };
    std::vector<at::Tensor> caches;
    std::vector<at::Tensor> extras;
    caches.reserve(output.cache.size());
    extras.reserve(sample_.extras.size());
    for (const at::Tensor& part : output.cache) {
      caches.push_back(newest(part.transpose(1, 2)).flatten(2));
    }
    for (const auto& [name, unused] : sample_.extras) {
      extras.push_back(newest(output.extras.at(name)).to(at::kCPU, at::kFloat));
    }
    Held all;
    all.head = newest(output.head).to(at::kCPU, at::kFloat);
    if (!caches.empty()) all.cache = at::cat(caches, 2);
    if (!extras.empty()) all.extras = at::stack(extras, 2);
    for (int64_t b = 0; b < batch; ++b) {
      for (int64_t t = 0; t < length; ++t) {
        // A copy, since a view would keep the whole batch alive.
        const auto own = [&](const at::Tensor& tensor) {
          return tensor.defined() ? tensor[b][t].clone(at::MemoryFormat::Contiguous) : tensor;
        };
        held_[chains[b][t]] = {own(all.cache), own(all.head), own(all.extras)};
      }
    }
  }

  const Script& script_;
  const ScriptOutput& sample_;  // For the shapes and types.
  TorchThreads threads_;
  WholeFloat32 whole_float32_;
  IdleMemory idle_memory_;
  std::vector<Held> held_;  // By slot.
};

class ScriptModel : public Model {
 public:
  ScriptModel(ModelInfo info, Script script, ScriptOutput sample, int threads)
      : Model(std::move(info)),
        script_(std::move(script)),
        sample_(std::move(sample)),
        threads_(threads) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*thread_pool*/) const override {
    return std::make_unique<ScriptRunner>(script_, sample_, threads_);
  }

 private:
  Script script_;
  ScriptOutput sample_;
  int threads_;
};

}  // namespace

std::unique_ptr<Model> AdaptScript(const Script& script, ModelInfo info, int threads) {
  const TorchThreads for_probing(threads);
  ScriptOutput sample = script.Probe();
  info.vocabulary = script.Logits(sample.head).size(2);
  info.hidden_size = script.split() ? sample.head.size(2) : 0;
  for (const auto& [name, unused] : sample.extras) info.extras.push_back(name);

  int64_t weight_bytes = 0;
  for (const c10::IValue& attribute : script.module().attributes()) {
    if (attribute.isTensor()) weight_bytes += static_cast<int64_t>(attribute.toTensor().nbytes());
  }
  int64_t cache_bytes = 0;
  for (const at::Tensor& part : sample.cache) {
    cache_bytes += part.size(1) * part.size(3) * part.element_size();
  }
  SetScriptMemory(weight_bytes, cache_bytes, sample.head.size(2), info);
  return std::make_unique<ScriptModel>(std::move(info), script, std::move(sample), threads);
}

}  // namespace decodelab
