#include "decodelab/backends/torch/gpt2_module.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

namespace decodelab {
namespace {

// The shapes in the comments below:
//   B  sequences in the batch      C  width of the hidden state (n_embd)
//   T  new tokens in each          H  heads (n_head)
//   P  cached tokens in each       D  size of a head, C / H
//   L  layers (n_layer)            I  width of the MLP (n_inner)
//   V  tokens in the vocabulary
//
// Parameters have the checkpoint's names, with '_' for '.'. Those of the layers are stacked:
//   wte_weight, lm_head_weight  [V, C]            attn_c_attn_weight  [L, C, 3 C]
//   wpe_weight                  [n_positions, C]  attn_c_proj_weight  [L, C, C]
//   ln_1_weight, ln_2_weight    [L, C]            mlp_c_fc_weight     [L, C, I]
//   ln_f_weight                 [C]               mlp_c_proj_weight   [L, I, C]
constexpr const char* kGpt2Source = R"(
def norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.layer_norm(x, [x.size(-1)], weight, bias, self.layer_norm_epsilon)

def forward_hidden(self, input_ids: Tensor,
                   past_key_values: Optional[List[Tuple[Tensor, Tensor]]] = None
                   ) -> Tuple[Tensor, List[Tuple[Tensor, Tensor]]]:
    # input_ids is [B, T]. past_key_values has a key and a value for each layer, each [B, H, P, D].
    # Returns the final hidden state [B, T, C], and the keys and values, each [B, H, P + T, D].
    batch = input_ids.size(0)
    length = input_ids.size(1)
    past = 0
    if past_key_values is not None:
        if len(past_key_values) > 0:
            past = past_key_values[0][0].size(2)
    positions = torch.arange(past + length, device=input_ids.device)  # [P + T]
    causal_mask = positions.unsqueeze(0) <= positions[past:].unsqueeze(1)  # [T, P + T]
    x = torch.embedding(self.wte_weight, input_ids)  # [B, T, C]
    x = x + torch.embedding(self.wpe_weight, positions[past:])

    present: List[Tuple[Tensor, Tensor]] = []
    for i in range(self.n_layer):
        # Attention.
        h = self.norm(x, self.ln_1_weight[i], self.ln_1_bias[i])  # [B, T, C]
        h = torch.matmul(h, self.attn_c_attn_weight[i]) + self.attn_c_attn_bias[i]  # [B, T, 3 C]
        h = h.view(batch, length, 3, self.n_head, -1)  # [B, T, 3, H, D]
        q, k, v = h.permute(2, 0, 3, 1, 4).unbind(0)  # Each [B, H, T, D]
        if past_key_values is not None and past > 0:
            k = torch.cat([past_key_values[i][0], k], 2)  # [B, H, P + T, D]
            v = torch.cat([past_key_values[i][1], v], 2)  # [B, H, P + T, D]
        present.append((k, v))
        h = torch.scaled_dot_product_attention(q, k, v, causal_mask)  # [B, H, T, D]
        h = h.transpose(1, 2).reshape(batch, length, -1)  # [B, T, C]
        h = torch.matmul(h, self.attn_c_proj_weight[i]) + self.attn_c_proj_bias[i]  # [B, T, C]
        x = x + h

        # The MLP.
        h = self.norm(x, self.ln_2_weight[i], self.ln_2_bias[i])  # [B, T, C]
        h = torch.matmul(h, self.mlp_c_fc_weight[i]) + self.mlp_c_fc_bias[i]  # [B, T, I]
        h = torch.gelu(h, approximate="tanh")
        h = torch.matmul(h, self.mlp_c_proj_weight[i]) + self.mlp_c_proj_bias[i]  # [B, T, C]
        x = x + h
    return self.norm(x, self.ln_f_weight, self.ln_f_bias), present

def forward(self, input_ids: Tensor,
            past_key_values: Optional[List[Tuple[Tensor, Tensor]]] = None
            ) -> Tuple[Tensor, List[Tuple[Tensor, Tensor]]]:
    # As forward_hidden, but the first result is the logits, [B, T, V].
    hidden, present = self.forward_hidden(input_ids, past_key_values)
    return self.project_hidden(hidden), present

def log_probs(self, input_ids: Tensor) -> Tensor:
    # The log-probability of each token after the first: [B, T] to [B, T - 1].
    hidden, _ = self.forward_hidden(input_ids, None)
    scores = torch.log_softmax(self.project_hidden(hidden[:, :-1]), -1)  # [B, T - 1, V]
    return scores.gather(2, input_ids[:, 1:].unsqueeze(2)).squeeze(2)
)";

// The output layer, from hidden states [..., C] to logits [..., V].
std::string ProjectHiddenSource(const Gpt2Checkpoint& checkpoint) {
  const char* weight = checkpoint.tied() ? "wte_weight" : "lm_head_weight";
  return fmt::format(
      "def project_hidden(self, hidden: Tensor) -> Tensor:\n"
      "    return torch.linear(hidden, self.{})\n",
      weight);
}

// An uninitialised tensor with the dimensions `leading`, and then those of `stored`.
at::Tensor EmptyLike(const StoredTensor& stored, std::vector<int64_t> leading = {}) {
  for (const size_t extent : stored.shape) leading.push_back(static_cast<int64_t>(extent));
  return at::empty(leading);
}

void ReadInto(const StoredTensor& stored, const at::Tensor& tensor) {
  stored.Read(0, {tensor.data_ptr<float>(), stored.size});
}

}  // namespace

torch::jit::Module BuildGpt2Module(const Gpt2Checkpoint& checkpoint) {
  torch::jit::Module module("__torch__.decodelab.GPT2");
  const auto layers = static_cast<int64_t>(checkpoint.layers);
  const auto add_integer = [&](const char* name, size_t value) {
    module.register_attribute(name, c10::IntType::get(), static_cast<int64_t>(value));
  };
  module.register_attribute("training", c10::BoolType::get(), false);
  module.register_attribute("layer_norm_epsilon", c10::FloatType::get(), checkpoint.epsilon);
  add_integer("n_layer", checkpoint.layers);
  add_integer("n_head", checkpoint.heads);
  add_integer("n_positions", checkpoint.info.context);

  const auto add = [&](std::string name, const at::Tensor& tensor) {
    std::ranges::replace(name, '.', '_');
    module.register_parameter(name, tensor, /*is_buffer=*/false);
  };
  std::vector<std::string> unstacked{"wte.weight", "wpe.weight", "ln_f.weight", "ln_f.bias"};
  if (!checkpoint.tied()) unstacked.emplace_back("lm_head.weight");
  for (const std::string& name : unstacked) {
    const at::Tensor tensor = EmptyLike(checkpoint.tensor(name));
    ReadInto(checkpoint.tensor(name), tensor);
    add(name, tensor);
  }
  for (const std::string part :
       {"ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"}) {
    for (const std::string& name : {part + ".weight", part + ".bias"}) {
      const at::Tensor stacked = EmptyLike(checkpoint.tensor(0, name), {layers});
      for (int64_t i = 0; i < layers; ++i) ReadInto(checkpoint.tensor(i, name), stacked[i]);
      add(name, stacked);
    }
  }

  module.define(ProjectHiddenSource(checkpoint) + kGpt2Source);
  return module;
}

}  // namespace decodelab
