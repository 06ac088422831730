"""Tiny random models of the families that transformers runs, with windows and chunks of a few tokens."""

import torch
import transformers
from support import write_tiny_model

VOCABULARY = 272
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": 259,
}
GROUPED = {"num_key_value_heads": 2}
HEADS = GROUPED | {"head_dim": 12}
WINDOW = {"sliding_window": 5}
ALTERNATING = WINDOW | {"layer_types": ["sliding_attention", "full_attention"] * 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "head_dim": 16,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}

ON_TREE = {
    "llama": HEADS,
    "qwen2_moe": GROUPED
    | EXPERTS
    | ALTERNATING
    | {"use_sliding_window": True, "shared_expert_intermediate_size": 16},
    "qwen3_moe": HEADS | EXPERTS,
    "mixtral": HEADS | LOCAL_EXPERTS | WINDOW,
    "olmoe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2},
    "gpt_oss": HEADS | LOCAL_EXPERTS | ALTERNATING | {"max_position_embeddings": 131072},
    "gemma": HEADS,
    "gemma2": HEADS
    | ALTERNATING
    | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 5.0, "query_pre_attn_scalar": 7},
    "gemma4_text": GROUPED
    | ALTERNATING
    | {"head_dim": 8, "global_head_dim": 24, "num_kv_shared_layers": 2}
    | {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 8},
    "olmo3": GROUPED | ALTERNATING,
    "granite": GROUPED
    | {"attention_multiplier": 0.2, "logits_scaling": 2.0, "residual_multiplier": 0.7},
    "cohere2": HEADS | ALTERNATING | {"logit_scale": 0.5, "head_dim": 8},
    "glm4": HEADS,
    "phi": GROUPED,
    "starcoder2": GROUPED | WINDOW,
    "ministral": HEADS | ALTERNATING,
    "deepseek_v3": {"num_key_value_heads": 4, "q_lora_rank": 16, "kv_lora_rank": 16}
    | {"qk_rope_head_dim": 8, "qk_nope_head_dim": 12, "v_head_dim": 10}
    | {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    | {"n_group": 2, "topk_group": 1, "first_k_dense_replace": 1},
    "gptj": {"rotary_dim": 4},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 24},
}
# The tree would get each of these wrong, with no error.
BY_SEQUENCES = {
    "llama4_text": HEADS
    | {"num_local_experts": 4, "intermediate_size_mlp": 48}
    | {"attention_chunk_size": 7, "floor_scale": 4},
    "bloom": {},
    "falcon": {"alibi": True, "multi_query": False},
    "qwen3_5_text": GROUPED | DELTA_NET,
    "qwen3_next": GROUPED | DELTA_NET | EXPERTS | {"shared_expert_intermediate_size": 16},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"] * 2},
    "mamba": {"state_size": 4, "intermediate_size": 64},
    "mamba2": {"num_heads": 4, "head_dim": 16, "n_groups": 2, "state_size": 4, "chunk_size": 8},
}
FAMILIES = ON_TREE | BY_SEQUENCES


def tiny_model(family, seed=0, **changes):
    config = transformers.AutoConfig.for_model(family, **COMMON | FAMILIES[family] | changes)
    torch.manual_seed(seed)
    return with_large_weights(transformers.AutoModelForCausalLM.from_config(config))


def with_large_weights(model):
    """So that every part of it moves the logits."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
            else:
                parameter.normal_(std=0.2)
    return model.eval()


def save(model, folder):
    """With the tokenizer of the tiny GPT-2, in which most bytes are one token."""
    write_tiny_model(folder)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder)
    return folder


def logprobs(model, prompt, tokens):
    """By the plain forward pass over the whole text."""
    with torch.no_grad():
        logits = model(torch.tensor([prompt + tokens[:-1]]), use_cache=False).logits
    rows = logits[0, -len(tokens) :].double().log_softmax(-1)
    return rows[range(len(tokens)), tokens].tolist()
