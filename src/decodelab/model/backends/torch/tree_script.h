// The forward pass over the prefix tree: the portable backend. The operators that it calls do not
// depend on the number of rows, and none of them waits for the device.
#pragma once

namespace decodelab {

// It goes with kLayerScript, which has the other shapes. model/backends/tree_passes.h explains the
// groups.
//   B  rows in the batch                G  groups         S  keys of each group
//   N  places in the cache's pools      R  members of each group
//   F  heads of the queries that share one head of the keys, H / K
constexpr const char* kTreeScript = R"(
def forward_tree(self, tokens: Tensor, positions: Tensor, places: Tensor,
                 members: Tensor, member_of: Tensor,
                 key_places: Tensor, key_positions: Tensor,
                 first_descendant: Tensor, last_descendant: Tensor,
                 pools: List[Tensor], hidden_pool: Tensor) -> None:
    # tokens, positions, places and member_of are [B], members is [G, R], and the next four [G, S].
    # Each row's keys and values go to its place in each layer's pool, [N, 2, K, D], and its final
    # hidden state to that in hidden_pool, [N, C].
    x = self.embed(tokens, positions)  # [B, C]
    rotations: Dict[int, Tuple[Tensor, Tensor]] = {}
    masks: Dict[int, Tensor] = {}
    for i in range(self.layers):
        rotary = self.first_layer_with_same_rotary[i]
        if rotary not in rotations:
            rotations[rotary] = self.rotation(positions, self.frequency_tensors[i], i)
        window = self.windows[i]
        if window not in masks:
            masks[window] = self.tree_mask(members, positions, key_positions, first_descendant,
                                           last_descendant, window)

        q, k, v = self.queries_keys_values(x, rotations[rotary], i)
        pools[i].index_copy_(0, places, torch.stack([k, v], 1).type_as(pools[i]))
        attended = self.attend_in_groups(q, pools[i], members, key_places, masks[window], i)
        x = self.finish_layer(x, attended.index_select(0, member_of), i)
    hidden_pool.index_copy_(0, places, self.norm(x, self.final_gain, self.final_bias))

def project_tree(self, hidden_pool: Tensor, places: Tensor, logits: Tensor) -> None:
    # The output layer of the rows at `places`, [B], into logits, [B, V].
    hidden = hidden_pool.index_select(0, places)
    weight = self.output_weight()
    at_once = max(1, self.widened_at_once // (64 * weight.size(1))) * 64
    for first in range(0, weight.size(0), at_once):
        logits[:, first:first + at_once] = self.product(hidden, weight[first:first + at_once])

def tree_mask(self, members: Tensor, positions: Tensor, key_positions: Tensor,
              first_descendant: Tensor, last_descendant: Tensor, window: int) -> Tensor:
    # What is added to the scores, [G, 1, R F, S]: 0 for an ancestor inside the window.
    shared_heads = self.heads // self.kv_heads
    rows = members.unsqueeze(2).expand(-1, -1, shared_heads).flatten(1).unsqueeze(2)  # [G, R F, 1]
    unseen = (rows < first_descendant.unsqueeze(1)) | (rows > last_descendant.unsqueeze(1))
    if window > 0:
        unseen = unseen | (key_positions.unsqueeze(1) <= positions.take(rows) - window)
    mask = torch.zeros_like(unseen, dtype=self.final_gain.dtype)
    return mask.masked_fill_(unseen, float("-inf")).unsqueeze(1)

def attend_in_groups(self, q: Tensor, pool: Tensor, members: Tensor, key_places: Tensor,
                     mask: Tensor, i: int) -> Tensor:
    # q is [B, H, D]. Returns [G R, H D]. The heads that share keys are laid out as further rows,
    # since a GPU's fused attention does not take both a mask and shared keys.
    groups, size = members.size(0), members.size(1)
    gathered = pool.index_select(0, key_places.flatten()).type_as(q).unflatten(0, [groups, -1])
    k = gathered.select(2, 0).transpose(1, 2)  # [G, K, S, D]
    v = gathered.select(2, 1).transpose(1, 2)
    q = q.index_select(0, members.flatten()).view(groups, size, self.kv_heads, -1, self.head_size)
    q = q.transpose(1, 2).flatten(2, 3)  # [G, K, R F, D]
    h = torch.scaled_dot_product_attention(q, k, v, mask, scale=self.attention_scales[i])
    return h.unflatten(2, [size, -1]).transpose(1, 2).reshape(groups * size, -1)

def product(self, x: Tensor, weight: Tensor) -> Tensor:
    # In bfloat16 the result is still float32: logits near 100 would be half a nat apart. A device
    # with no such operator widens the rounded operands, which gives the same products.
    if self.rounded_type != x.dtype:
        rounded = x.to(self.rounded_type)
        if self.multiplies_bfloat16:
            return torch.mm(rounded, weight.t(), x.dtype)
        x = rounded.type_as(x)
    return self.widened_product(x, weight)
)";

}  // namespace decodelab
