// The layers of every Architecture in TorchScript, without their attention.
#pragma once

namespace decodelab {

// The shapes in the comments below:
//   L  layers                      H  heads of the queries
//   C  width of the stream         K  heads of the keys and values, which divides H
//   V  tokens in the vocabulary    D  size of a head
//   I  width of the MLP's middle   T  positions, which is the last of the dimensions "..."
//
// The parameters of the layers are stacked. Each norm has a gain and a bias of one shape. If the
// MLP has a gate, up_weight has the gate's outputs and then its own.
//   embedding_weight, head_weight  [V, C]        qkv_weight            [L, (H + 2 K) D, C]
//   position_weight                [context, C]  attention_out_weight  [L, C, H D]
//   final_gain                     [C]           up_weight             [L, I or 2 I, C]
//   before_attention_gain...       [L, C]        down_weight           [L, C, I]
//   query_gain, key_gain           [L, D], or else [L, H D] and [L, K D]
//
// A parameter that the architecture lacks is None, and the compiler drops the code that needs it.
// The script that this one is joined to says what a matrix is, and defines `look_up`, `product` and
// `add_product`. The last may write over its first argument.
constexpr const char* kLayerScript = R"(
def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
    # tokens is [...], and positions [T]. Returns the stream, [..., C]. The gains are float32, and so
    # is the stream, whatever the type of the matrices.
    x = self.look_up(tokens) * self.embedding_scale
    if self.position_weight is not None:
        x = x + torch.embedding(self.position_weight, positions)
    return x

def output_weight(self):
    if self.head_weight is not None:
        return self.head_weight
    else:
        return self.embedding_weight

def rotation(self, positions: Tensor, frequencies: Tensor, i: int) -> Tuple[Tensor, Tensor]:
    # The two columns of each rotation's matrix, each [T, 1, 2, n], for n frequencies. The angles are
    # float32 products, as in transformers. The rounding shows at long positions.
    angles = positions.float().view(-1, 1, 1) * frequencies
    cos = (angles.cos() * self.rotary_amplitudes[i]).type_as(self.final_gain)
    sin = (angles.sin() * self.rotary_amplitudes[i]).type_as(self.final_gain)
    return torch.stack([cos, sin], 2), torch.stack([-sin, cos], 2)

def queries_keys_values(self, x: Tensor, rotation: Tuple[Tensor, Tensor], i: int
                        ) -> Tuple[Tensor, Tensor, Tensor]:
    # The stream to the queries [..., H, D], and the keys and values, each [..., K, D].
    if self.before_attention_gain is not None:
        x = self.norm(x, self.before_attention_gain[i], self.before_attention_bias[i])
    qkv = self.biased(self.product(x, self.qkv_weight[i]), self.qkv_bias, i)
    qkv = qkv.unflatten(-1, [-1, self.head_size])  # [..., H + 2 K, D]
    qk, v = qkv.split([self.heads + self.kv_heads, self.kv_heads], -2)
    if self.query_gain is not None:
        q, k = qk.split([self.heads, self.kv_heads], -2)
        qk = torch.cat([self.norm_in_groups(q, self.query_gain[i], self.query_bias[i]),
                        self.norm_in_groups(k, self.key_gain[i], self.key_bias[i])], -2)
    q, k = self.rotate(qk, rotation).split([self.heads, self.kv_heads], -2)
    return q, k, v

def rotate(self, x: Tensor, rotation: Tuple[Tensor, Tensor]) -> Tensor:
    # x is [..., heads, D]. Element j of a head turns with element j + n.
    of_first, of_second = rotation
    n = of_first.size(3)
    if n == 0:
        return x
    first, second, rest = x.split([n, n, self.head_size - 2 * n], -1)
    turned = torch.addcmul(first.unsqueeze(-2) * of_first, second.unsqueeze(-2), of_second)
    return turned.flatten(-2) if rest.size(-1) == 0 else torch.cat([turned.flatten(-2), rest], -1)

def finish_layer(self, x: Tensor, attended: Tensor, i: int) -> Tensor:
    # The stream after the layer, from that before it and the heads' outputs, [..., H D].
    if self.parallel:
        inner = self.open_mlp(x, i)
        x = self.add_attention(x, attended, i)
    else:
        x = self.add_attention(x, attended, i)
        inner = self.open_mlp(x, i)
    return self.add_mlp(x, inner, i)

def add_attention(self, x: Tensor, attended: Tensor, i: int) -> Tensor:
    if self.attention_out_bias is None and self.after_attention_gain is None:
        return self.add_product(x, attended, self.attention_out_weight[i])
    h = self.biased(self.product(attended, self.attention_out_weight[i]), self.attention_out_bias, i)
    if self.after_attention_gain is not None:
        h = self.norm(h, self.after_attention_gain[i], self.after_attention_bias[i])
    return x + h

def open_mlp(self, x: Tensor, i: int) -> Tensor:
    # The stream to the MLP's middle layer, [..., I].
    if self.before_mlp_gain is not None:
        x = self.norm(x, self.before_mlp_gain[i], self.before_mlp_bias[i])
    h = self.biased(self.product(x, self.up_weight[i]), self.up_bias, i)
    if not self.gated:
        return self.activate(h)
    gate, up = h.chunk(2, -1)
    return self.activate(gate) * up

def add_mlp(self, x: Tensor, inner: Tensor, i: int) -> Tensor:
    if self.down_bias is None and self.after_mlp_gain is None:
        return self.add_product(x, inner, self.down_weight[i])
    h = self.biased(self.product(inner, self.down_weight[i]), self.down_bias, i)
    if self.after_mlp_gain is not None:
        h = self.norm(h, self.after_mlp_gain[i], self.after_mlp_bias[i])
    return x + h

def biased(self, x: Tensor, biases: Optional[Tensor], i: int) -> Tensor:
    return x if biases is None else x + biases[i]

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
        return torch.rms_norm(x, gain.size(), gain, self.epsilon)
    return torch.layer_norm(x, gain.size(), gain, bias, self.epsilon)

def norm_in_groups(self, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    # x is [..., heads, D]. A group is as long as the gain: one head, or all of them.
    return self.norm(x.flatten(-2).unflatten(-1, [-1, gain.size(0)]), gain, bias).view_as(x)
)";

}  // namespace decodelab
