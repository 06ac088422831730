// The forward pass over the prefix tree: the portable backend. The operators that it calls do not
// depend on the number of rows, and none of them waits for the device.
#pragma once

namespace decodelab {

// It goes with kLayerScript, which has the other shapes. The batch has B rows. matrix.h has its
// matrices, and tree_attention.h its plans and pools.
constexpr const char* kTreeScript = R"(
def forward_tree(self, tokens: Tensor, positions: Tensor, pools: List[Tensor],
                 plans: Dict[int, TreePlan]) -> Tensor:
    # tokens and positions are [B]. There is a pool for each layer, and a plan for each size of
    # window. Returns the final hidden vectors, [B, C].
    x = self.embed(tokens, positions)  # [B, C]
    rotations: Dict[int, Tuple[Tensor, Tensor]] = {}
    for i in range(self.layers):
        rotary = self.first_layer_with_same_rotary[i]
        if rotary not in rotations:
            rotations[rotary] = self.rotation(positions, self.frequency_tensors[i], i)
        q, k, v = self.queries_keys_values(x, rotations[rotary], i)
        attended = decodelab.tree_attention(q, k, v, pools[i], plans[self.windows[i]],
                                            self.attention_scales[i])
        x = self.finish_layer(x, attended.flatten(1), i)
    return self.norm(x, self.final_gain, self.final_bias)

def project_tree(self, hidden: Tensor, logits: Tensor) -> None:
    # The output layer, from [B, C] into [B, V].
    self.output_weight().store_product(hidden, logits)

def look_up(self, tokens: Tensor) -> Tensor:
    return self.embedding_weight.look_up(tokens)

def product(self, x: Tensor, weight: Matrix) -> Tensor:
    return weight.product(x)

def add_product(self, stream: Tensor, x: Tensor, weight: Matrix) -> Tensor:
    weight.add_product(x, stream)
    return stream
)";

}  // namespace decodelab
