// The layers of every Architecture in TorchScript, without their attention.
#pragma once

namespace decodelab {

// The shapes in the comments below:
//   L  layers                      H  heads of the queries
//   C  width of the stream         K  heads of the keys and values, which divides H
//   V  tokens in the vocabulary    D  size of a head
//   I  width of the MLP's middle   T  positions, which is the last of the dimensions "..."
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
// The script that this one is joined to defines `product`.
constexpr const char* kLayerScript = R"(
def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
    # tokens is [...], and positions [T]. Returns the stream, [..., C]. The gains are float32, and so
    # is the stream, whatever the type of the matrices.
    x = torch.embedding(self.embedding_weight, tokens).type_as(self.final_gain)
    x = x * self.embedding_scale
    if self.position_weight is not None:
        x = x + torch.embedding(self.position_weight, positions)
    return x

def output_weight(self) -> Tensor:
    if self.head_weight is not None:
        return self.head_weight
    else:
        return self.embedding_weight

def rotation(self, positions: Tensor, frequencies: Tensor, i: int) -> Tuple[Tensor, Tensor]:
    # The cosines and sines, each [T, 1, n], for n frequencies. The angles are float32 products, as
    # in transformers. The rounding shows at long positions.
    angles = positions.float().view(-1, 1, 1) * frequencies
    cos = angles.cos() * self.rotary_amplitudes[i]
    sin = angles.sin() * self.rotary_amplitudes[i]
    return cos.type_as(self.final_gain), sin.type_as(self.final_gain)

def queries_keys_values(self, x: Tensor, rotation: Tuple[Tensor, Tensor], i: int
                        ) -> Tuple[Tensor, Tensor, Tensor]:
    # The stream to the queries [..., H, D], and the keys and values, each [..., K, D].
    if self.before_attention_gain is not None:
        x = self.norm(x, self.before_attention_gain[i], self.before_attention_bias[i])
    qkv = self.product(x, self.qkv_weight[i]) + self.qkv_bias[i]  # [..., (H + 2 K) D]
    key_width = self.kv_heads * self.head_size
    q, k, v = qkv.split([self.heads * self.head_size, key_width, key_width], -1)
    if self.query_gain is not None:
        q = self.norm_in_groups(q, self.query_gain[i], self.query_bias[i])
        k = self.norm_in_groups(k, self.key_gain[i], self.key_bias[i])
    q = self.rotate(q.unflatten(-1, [self.heads, self.head_size]), rotation)
    k = self.rotate(k.unflatten(-1, [self.kv_heads, self.head_size]), rotation)
    return q, k, v.unflatten(-1, [self.kv_heads, self.head_size])

def rotate(self, x: Tensor, rotation: Tuple[Tensor, Tensor]) -> Tensor:
    # x is [..., heads, D]. Element j of a head turns with element j + n.
    cos, sin = rotation
    n = cos.size(2)
    if n == 0:
        return x
    first, second, rest = x.split([n, n, self.head_size - 2 * n], -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], -1)

def finish_layer(self, x: Tensor, attended: Tensor, i: int) -> Tensor:
    # The stream after the layer, from that before it and the heads' outputs, [..., H D].
    h = self.product(attended, self.attention_out_weight[i]) + self.attention_out_bias[i]
    if self.after_attention_gain is not None:
        h = self.norm(h, self.after_attention_gain[i], self.after_attention_bias[i])
    y = x + h

    h = x if self.parallel else y
    if self.before_mlp_gain is not None:
        h = self.norm(h, self.before_mlp_gain[i], self.before_mlp_bias[i])
    h = self.mlp(h, i)
    if self.after_mlp_gain is not None:
        h = self.norm(h, self.after_mlp_gain[i], self.after_mlp_bias[i])
    return y + h

def mlp(self, x: Tensor, i: int) -> Tensor:
    # [..., C] to [..., C].
    h = self.product(x, self.up_weight[i]) + self.up_bias[i]  # [..., I]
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
    # x is [..., heads D]. A group is as long as the gain: one head, or all of them.
    return self.norm(x.unflatten(-1, [-1, gain.size(0)]), gain, bias).flatten(-2)

def widened_product(self, x: Tensor, weight: Tensor) -> Tensor:
    # [..., inputs] by [outputs, inputs] gives [..., outputs].
    if weight.dtype == x.dtype:
        return torch.linear(x, weight)
    # A 16-bit matrix is widened a few rows at a time, so that no whole copy of it is ever held.
    outputs: List[Tensor] = []
    for rows in weight.split(max(1, self.widened_at_once // weight.size(1))):
        outputs.append(torch.linear(x, rows.type_as(x)))
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, -1)
)";

}  // namespace decodelab
