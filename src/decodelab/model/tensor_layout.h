// How a family names and arranges its tensors. Only the loader sees this.
#pragma once

#include <cstdint>
#include <string>

#include "decodelab/model/architecture.h"
#include "decodelab/model/stored_weights.h"

namespace decodelab {

// The defaults are Llama's. A name leaves out its ".weight" or ".bias", and a prefix such as
// "model." that is there only when a checkpoint was saved with its output matrix.
struct TensorLayout {
  std::string embedding = "embed_tokens";
  std::string positions;
  std::string final_norm = "norm";
  std::string layers = "layers";  // The names below follow this and the layer's number.

  std::string before_attention = "input_layernorm";
  std::string query = "self_attn.q_proj";
  std::string key = "self_attn.k_proj";
  std::string value = "self_attn.v_proj";
  std::string query_norm = "self_attn.q_norm";
  std::string key_norm = "self_attn.k_norm";
  std::string attention_out = "self_attn.o_proj";
  std::string after_attention;
  std::string before_mlp = "post_attention_layernorm";
  std::string gate = "mlp.gate_proj";
  std::string up = "mlp.up_proj";
  std::string down = "mlp.down_proj";
  std::string after_mlp;

  // If it is named, this one matrix has all the queries, then the keys, then the values.
  std::string fused_qkv;
  bool qkv_by_head = false;  // If set, it has head 0's query, key and value, then head 1's.
  // If it is named, this one matrix has `gate` and then `up`.
  std::string fused_gate_up;

  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool transposed = false;  // The matrices of the layers are [inputs, outputs].
  bool tied = false;        // Either the embedding or the output matrix may stand for both.
  float gain_offset = 0;    // Is added to the gains of the norms.
};

// Finds each weight among `tensors` and checks its shape and type. It warns of tensors that are
// left over. `origin` names the checkpoint in messages.
StoredWeights FindWeights(const Architecture& architecture, const TensorLayout& layout,
                          const TensorIndex& tensors, const std::string& origin);

}  // namespace decodelab
