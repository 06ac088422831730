// The forward pass over a rectangle of sequences, with past_key_values: what `export` writes.
#pragma once

namespace decodelab {

// It goes with kLayerScript, which has the other shapes:
//   B  sequences in the batch    T  new tokens in each    P  cached tokens in each
constexpr const char* kSequenceScript = R"(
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
    x = self.embed(input_ids, positions)  # [B, T, C]

    present: List[Tuple[Tensor, Tensor]] = []
    for i in range(self.layers):
        frequencies = torch.tensor(self.rotary_frequencies[i], device=x.device).float()
        q, k, v = self.queries_keys_values(x, self.rotation(positions, frequencies, i), i)
        k = k.transpose(1, 2)  # [B, K, T, D]
        v = v.transpose(1, 2)
        if past_key_values is not None and past > 0:
            k = torch.cat([past_key_values[i][0], k], 2)  # [B, K, P + T, D]
            v = torch.cat([past_key_values[i][1], v], 2)
        present.append((k, v))
        x = self.finish_layer(x, self.attend(q.transpose(1, 2), k, v, positions, i), i)
    return self.norm(x, self.final_gain, self.final_bias), present

def project_hidden(self, hidden: Tensor) -> Tensor:
    # The output layer: [..., C] to logits [..., V].
    return self.product(hidden, self.output_weight())

def log_probs(self, input_ids: Tensor) -> Tensor:
    # The log-probability of each token after the first: [B, T] to [B, T - 1].
    hidden, _ = self.forward_hidden(input_ids, None)
    scores = torch.log_softmax(self.project_hidden(hidden[:, :-1]), -1)  # [B, T - 1, V]
    return scores.gather(2, input_ids[:, 1:].unsqueeze(2)).squeeze(2)

def attend(self, q: Tensor, k: Tensor, v: Tensor, positions: Tensor, i: int) -> Tensor:
    # q is [B, H, T, D], and k and v are [B, K, P + T, D]. Returns [B, T, H D].
    key_positions = torch.arange(k.size(2), device=k.device)  # [P + T]
    visible = key_positions <= positions.unsqueeze(1)  # [T, P + T]
    if self.windows[i] > 0:
        visible = visible & (key_positions > positions.unsqueeze(1) - self.windows[i])
    h = torch.scaled_dot_product_attention(  # [B, H, T, D]
        q, k, v, visible, scale=self.attention_scales[i], enable_gqa=self.kv_heads < self.heads)
    return h.transpose(1, 2).flatten(2)

def look_up(self, tokens: Tensor) -> Tensor:
    return torch.embedding(self.embedding_weight, tokens).type_as(self.final_gain)

def product(self, x: Tensor, weight: Tensor) -> Tensor:
    # [..., inputs] by [outputs, inputs] gives [..., outputs].
    if weight.dtype == x.dtype:
        return torch.linear(x, weight)
    # A 16-bit matrix is widened a few rows at a time, so that no whole copy of it is ever held.
    outputs: List[Tensor] = []
    for rows in weight.split(max(1, self.widened_at_once // weight.size(1))):
        outputs.append(torch.linear(x, rows.type_as(x)))
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, -1)

def add_product(self, stream: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return stream + self.product(x, weight)
)";

}  // namespace decodelab
