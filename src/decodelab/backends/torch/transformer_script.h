// The forward pass of every Architecture, in TorchScript.
#pragma once

namespace decodelab {

// The shapes in the comments below:
//   B  sequences in the batch      C  width of the stream
//   T  new tokens in each          H  heads of the queries
//   P  cached tokens in each       K  heads of the keys and values, which divides H
//   L  layers                      D  size of a head
//   V  tokens in the vocabulary    I  width of the MLP's middle layer
//
// The parameters of the layers are stacked. Each matrix has a bias for every output, which is zeros
// if the checkpoint has none, and each norm has a gain and a bias of one shape.
//   embedding_weight, head_weight  [V, C]        qkv_weight              [L, (H + 2 K) D, C]
//   position_weight                [context, C]  attention_out_weight    [L, C, H D]
//   final_gain                     [C]           gate_weight, up_weight  [L, I, C]
//   before_attention_gain...       [L, C]        down_weight             [L, C, I]
//   query_gain, key_gain           [L, D], or else [L, H D] and [L, K D]
//
// A parameter that the architecture lacks is None, and the compiler drops the code that needs it.
constexpr const char* kTransformerScript = R"(
def forward(self, input_ids: Tensor,
            past_key_values: Optional[List[Tuple[Tensor, Tensor]]] = None
            ) -> Tuple[Tensor, List[Tuple[Tensor, Tensor]]]:
    # input_ids is [B, T]. past_key_values has a key and a value for each layer, each [B, K, P, D].
    # Returns the logits [B, T, V], and the keys and values, each [B, K, P + T, D].
    hidden, present = self.forward_hidden(input_ids, past_key_values)
    return self.project_hidden(hidden), present

def forward_hidden(self, input_ids: Tensor,
                   past_key_values: Optional[List[Tuple[Tensor, Tensor]]] = None
                   ) -> Tuple[Tensor, List[Tuple[Tensor, Tensor]]]:
    # As forward, but the first result is the final hidden state, [B, T, C].
    past = 0
    if past_key_values is not None and len(past_key_values) > 0:
        past = past_key_values[0][0].size(2)
    positions = torch.arange(past, past + input_ids.size(1), device=input_ids.device)  # [T]

    # The gains are float32, and so is all the arithmetic, whatever the type of the matrices.
    x = torch.embedding(self.embedding_weight, input_ids).type_as(self.final_gain)  # [B, T, C]
    x = x * self.embedding_scale
    if self.position_weight is not None:
        x = x + torch.embedding(self.position_weight, positions)

    present: List[Tuple[Tensor, Tensor]] = []
    for i in range(self.layers):
        h = x
        if self.before_attention_gain is not None:
            h = self.norm(h, self.before_attention_gain[i], self.before_attention_bias[i])
        q, k, v = self.queries_keys_values(h, positions, i)
        if past_key_values is not None and past > 0:
            k = torch.cat([past_key_values[i][0], k], 2)  # [B, K, P + T, D]
            v = torch.cat([past_key_values[i][1], v], 2)  # [B, K, P + T, D]
        present.append((k, v))
        h = self.attend(q, k, v, positions, i)  # [B, T, C]
        if self.after_attention_gain is not None:
            h = self.norm(h, self.after_attention_gain[i], self.after_attention_bias[i])
        y = x + h

        h = x if self.parallel else y
        if self.before_mlp_gain is not None:
            h = self.norm(h, self.before_mlp_gain[i], self.before_mlp_bias[i])
        h = self.mlp(h, i)  # [B, T, C]
        if self.after_mlp_gain is not None:
            h = self.norm(h, self.after_mlp_gain[i], self.after_mlp_bias[i])
        x = y + h
    return self.norm(x, self.final_gain, self.final_bias), present

def project_hidden(self, hidden: Tensor) -> Tensor:
    # The output layer: [..., C] to logits [..., V].
    if self.head_weight is not None:
        return self.product(hidden, self.head_weight)
    else:
        return self.product(hidden, self.embedding_weight)

def log_probs(self, input_ids: Tensor) -> Tensor:
    # The log-probability of each token after the first: [B, T] to [B, T - 1].
    hidden, _ = self.forward_hidden(input_ids, None)
    scores = torch.log_softmax(self.project_hidden(hidden[:, :-1]), -1)  # [B, T - 1, V]
    return scores.gather(2, input_ids[:, 1:].unsqueeze(2)).squeeze(2)

def queries_keys_values(self, x: Tensor, positions: Tensor, i: int
                        ) -> Tuple[Tensor, Tensor, Tensor]:
    # [B, T, C] to the queries [B, H, T, D], and the keys and values, each [B, K, T, D].
    qkv = self.product(x, self.qkv_weight[i]) + self.qkv_bias[i]  # [B, T, (H + 2 K) D]
    key_width = self.kv_heads * self.head_size
    q, k, v = qkv.split([self.heads * self.head_size, key_width, key_width], 2)
    if self.query_gain is not None:
        q = self.norm_in_groups(q, self.query_gain[i], self.query_bias[i])
        k = self.norm_in_groups(k, self.key_gain[i], self.key_bias[i])
    q = q.unflatten(2, [self.heads, self.head_size]).transpose(1, 2)
    k = k.unflatten(2, [self.kv_heads, self.head_size]).transpose(1, 2)
    v = v.unflatten(2, [self.kv_heads, self.head_size]).transpose(1, 2)
    if len(self.rotary_frequencies[i]) > 0:
        # The angles are float32 products, as in transformers. The rounding shows at long positions.
        frequencies = torch.tensor(self.rotary_frequencies[i], device=x.device).float()  # [n]
        angles = positions.float().unsqueeze(1) * frequencies  # [T, n]
        cos = (angles.cos() * self.rotary_amplitudes[i]).type_as(x)
        sin = (angles.sin() * self.rotary_amplitudes[i]).type_as(x)
        q = self.rotate(q, cos, sin)
        k = self.rotate(k, cos, sin)
    return q, k, v

def rotate(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    # x is [B, heads, T, D], and the others [T, n]. Element j of a head turns with element j + n.
    n = cos.size(1)
    first, second, rest = x.split([n, n, self.head_size - 2 * n], 3)
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], 3)

def attend(self, q: Tensor, k: Tensor, v: Tensor, positions: Tensor, i: int) -> Tensor:
    # q is [B, H, T, D], and k and v are [B, K, P + T, D]. Returns [B, T, C].
    key_positions = torch.arange(k.size(2), device=k.device)  # [P + T]
    visible = key_positions <= positions.unsqueeze(1)  # [T, P + T]
    if self.windows[i] > 0:
        visible = visible & (key_positions > positions.unsqueeze(1) - self.windows[i])
    h = torch.scaled_dot_product_attention(  # [B, H, T, D]
        q, k, v, visible, scale=self.attention_scales[i], enable_gqa=self.kv_heads < self.heads)
    h = h.transpose(1, 2).flatten(2)  # [B, T, H D]
    return self.product(h, self.attention_out_weight[i]) + self.attention_out_bias[i]

def mlp(self, x: Tensor, i: int) -> Tensor:
    # [B, T, C] to [B, T, C].
    h = self.product(x, self.up_weight[i]) + self.up_bias[i]  # [B, T, I]
    if self.gate_weight is not None:
        h = self.activate(self.product(x, self.gate_weight[i]) + self.gate_bias[i]) * h
    else:
        h = self.activate(h)
    return self.product(h, self.down_weight[i]) + self.down_bias[i]

def activate(self, x: Tensor) -> Tensor:
    if self.activation == "silu":
        return torch.silu(x)
    if self.activation == "gelu_tanh":
        return torch.gelu(x, approximate="tanh")
    if self.activation == "gelu_erf":
        return torch.gelu(x)
    if self.activation == "relu":
        return torch.relu(x)
    return x

def norm(self, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    # Over the last dimension of x, which is that of the gain.
    if self.rms_norm:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.epsilon) * gain
    return torch.layer_norm(x, gain.size(), gain, bias, self.epsilon)

def norm_in_groups(self, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    # x is [B, T, heads D]. A group is as long as the gain: one head, or all of them.
    return self.norm(x.unflatten(2, [-1, gain.size(0)]), gain, bias).flatten(2)

def product(self, x: Tensor, weight: Tensor) -> Tensor:
    # [..., inputs] by [outputs, inputs] gives [..., outputs].
    if weight.dtype == x.dtype:
        return torch.linear(x, weight)
    # A 16-bit matrix is widened a few rows at a time, so that no whole copy of it is ever held.
    outputs: List[Tensor] = []
    for rows in weight.split(max(1, self.widened_at_once // weight.size(1))):
        outputs.append(torch.linear(x, rows.type_as(x)))
    return torch.cat(outputs, -1)
)";

}  // namespace decodelab
