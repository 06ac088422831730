#include "decodelab/model/tensor_layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/log.h"

namespace decodelab {
namespace {

// transformers puts these before a name, according to the class that saved it.
std::string WithoutPrefixes(std::string_view name) {
  for (const std::string_view prefix :
       {"model.", "language_model.", "model.", "transformer.", "gpt_neox."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

// These are Gemma's image encoder, and the masks and tables that older checkpoints store although
// they can be computed.
bool PlaysNoPartInText(const std::string& name) {
  constexpr std::array kEndings{".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq"};
  return std::ranges::any_of(kEndings, [&](const char* end) { return name.ends_with(end); }) ||
         name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.");
}

class WeightFinder {
 public:
  WeightFinder(const Architecture& architecture, const TensorLayout& layout,
               const TensorIndex& tensors, const std::string& origin)
      : architecture_(architecture), layout_(layout), origin_(origin) {
    for (const auto& [name, tensor] : tensors) tensors_[WithoutPrefixes(name)] = &tensor;
  }

  StoredWeights Find() {
    StoredWeights weights;
    FindEmbeddingAndHead(weights);
    if (architecture_.learned_positions) {
      weights.positions =
          Tensor(layout_.positions + ".weight", {architecture_.context, architecture_.width});
    }
    for (size_t i = 0; i < architecture_.layers.size(); ++i) {
      weights.layers.push_back(Layer(fmt::format("{}.{}.", layout_.layers, i)));
    }
    weights.final_norm = Norm(layout_.final_norm, architecture_.width);
    return weights;
  }

  // The model is still whole without a value head, or layers that the configuration cuts off, so
  // those get a warning. An unused weight inside a layer that runs is refused.
  void CheckUnused() const {
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : tensors_) {
      if (used_.contains(name) || PlaysNoPartInText(name)) continue;
      if (name.find("lora_") != std::string::npos || IsWeightOfLayer(name)) {
        Refuse(
            "config.json has no place for the tensor {} in {}, and the model would be another "
            "without it. Use the configuration that was saved with these weights, or merge an "
            "adapter with peft's merge_and_unload",
            tensor->name, origin_);
      }
      unused.push_back(tensor->name);
    }
    if (unused.empty()) return;
    Warn(fmt::format(
        "config.json has no place for {} of the tensors in {}, such as {}, so the model runs "
        "without them; check that the configuration was saved with these weights",
        unused.size(), origin_, unused[0]));
  }

 private:
  [[nodiscard]] bool IsWeightOfLayer(const std::string& name) const {
    if (!name.ends_with(".weight") && !name.ends_with(".bias")) return false;
    for (size_t i = 0; i < architecture_.layers.size(); ++i) {
      if (name.starts_with(fmt::format("{}.{}.", layout_.layers, i))) return true;
    }
    return false;
  }

  // A stored output matrix is used even if the configuration ties it, as in transformers.
  void FindEmbeddingAndHead(StoredWeights& weights) {
    const auto stored = [&](const std::string& name) {
      return tensors_.contains(name + ".weight");
    };
    const auto by_token = [&](const std::string& name) {
      const StoredTensor tensor =
          Tensor(name + ".weight", {architecture_.vocabulary, architecture_.width});
      return StoredLinear{architecture_.width, {{tensor, {}, 0, architecture_.vocabulary}}};
    };
    const std::string head = stored("embed_out") ? "embed_out" : "lm_head";
    if (layout_.tied && stored(head) && !stored(layout_.embedding)) {
      weights.embedding = by_token(head);
      return;
    }
    weights.embedding = by_token(layout_.embedding);
    if (!layout_.tied || stored(head)) weights.head = by_token(head);
  }

  StoredLayer Layer(const std::string& prefix) {
    const Architecture& a = architecture_;
    StoredLayer layer;
    if (a.norm_before) {
      layer.before_attention = Norm(prefix + layout_.before_attention, a.width);
      layer.before_mlp = Norm(prefix + layout_.before_mlp, a.width);
    }
    if (a.norm_after) {
      layer.after_attention = Norm(prefix + layout_.after_attention, a.width);
      layer.after_mlp = Norm(prefix + layout_.after_mlp, a.width);
    }
    if (a.query_key_norm != QueryKeyNorm::kNone) {
      const bool per_head = a.query_key_norm == QueryKeyNorm::kPerHead;
      layer.query_norm =
          Norm(prefix + layout_.query_norm, per_head ? a.head_size : a.query_width());
      layer.key_norm = Norm(prefix + layout_.key_norm, per_head ? a.head_size : a.key_width());
    }
    layer.qkv = Qkv(prefix);
    layer.attention_out = Linear(prefix + layout_.attention_out, a.query_width(), a.width,
                                 layout_.attention_out_bias);
    if (layout_.fused_gate_up.empty()) {
      if (a.gated) layer.gate = Linear(prefix + layout_.gate, a.width, a.inner, layout_.mlp_bias);
      layer.up = Linear(prefix + layout_.up, a.width, a.inner, layout_.mlp_bias);
    } else {
      const StoredLinear fused =
          Linear(prefix + layout_.fused_gate_up, a.width, 2 * a.inner, layout_.mlp_bias);
      layer.gate = StoredLinear{a.width, {Slice(fused, 0, a.inner)}};
      layer.up = StoredLinear{a.width, {Slice(fused, a.inner, a.inner)}};
    }
    layer.down = Linear(prefix + layout_.down, a.inner, a.width, layout_.mlp_bias);
    return layer;
  }

  StoredLinear Qkv(const std::string& prefix) {
    const Architecture& a = architecture_;
    const auto linear = [&](const std::string& name, size_t outputs) {
      return Linear(prefix + name, a.width, outputs, layout_.qkv_bias);
    };
    if (layout_.fused_qkv.empty()) {
      return {a.width,
              {linear(layout_.query, a.query_width()).parts[0],
               linear(layout_.key, a.key_width()).parts[0],
               linear(layout_.value, a.key_width()).parts[0]}};
    }
    StoredLinear fused = linear(layout_.fused_qkv, a.qkv_width());
    if (!layout_.qkv_by_head) return fused;
    StoredLinear sorted{a.width, {}};
    for (size_t role = 0; role < 3; ++role) {
      for (size_t head = 0; head < a.heads; ++head) {
        sorted.parts.push_back(Slice(fused, (3 * head + role) * a.head_size, a.head_size));
      }
    }
    return sorted;
  }

  static StoredOutputs Slice(const StoredLinear& whole, size_t first, size_t count) {
    return {whole.parts[0].weight, whole.parts[0].bias, first, count};
  }

  StoredLinear Linear(const std::string& name, size_t inputs, size_t outputs, bool has_bias) {
    std::vector<size_t> shape{outputs, inputs};
    if (layout_.transposed) std::ranges::reverse(shape);
    StoredOutputs all{Tensor(name + ".weight", shape), {}, 0, outputs};
    if (has_bias) all.bias = Tensor(name + ".bias", {outputs});
    return {inputs, {all}, layout_.transposed};
  }

  StoredNorm Norm(const std::string& name, size_t size) {
    StoredNorm norm{Tensor(name + ".weight", {size}), {}, layout_.gain_offset};
    if (architecture_.norm == NormKind::kLayer) norm.bias = Tensor(name + ".bias", {size});
    return norm;
  }

  StoredTensor Tensor(const std::string& name, const std::vector<size_t>& shape) {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) RefuseMissing(name);
    const StoredTensor& tensor = *found->second;
    if (tensor.shape != shape) {
      Refuse(
          "{}: {} has the shape {}, but config.json calls for {}; use the configuration that was "
          "saved with it",
          tensor.file->path().string(), name, tensor.shape, shape);
    }
    static_cast<void>(tensor.type());  // Refuses a type that weights cannot have.
    used_.insert(name);
    return tensor;
  }

  [[noreturn]] void RefuseMissing(const std::string& name) const {
    const std::string ending = "." + name;
    for (const auto& [stored, tensor] : tensors_) {
      if (!stored.ends_with(ending) || PlaysNoPartInText(stored)) continue;
      Refuse(
          "the safetensors in {} have {} where config.json calls for {}; save the model itself, "
          "not a wrapper such as torch.compile's or DistributedDataParallel's",
          origin_, tensor->name, name);
    }
    Refuse(
        "the safetensors in {} have no tensor {}, which config.json calls for; save the whole "
        "model again",
        origin_, name);
  }

  const Architecture& architecture_;
  const TensorLayout& layout_;
  const std::string& origin_;
  std::map<std::string, const StoredTensor*> tensors_;
  std::set<std::string> used_;
};

}  // namespace

StoredWeights FindWeights(const Architecture& architecture, const TensorLayout& layout,
                          const TensorIndex& tensors, const std::string& origin) {
  WeightFinder finder(architecture, layout, tensors, origin);
  StoredWeights weights = finder.Find();
  finder.CheckUnused();
  return weights;
}

}  // namespace decodelab
