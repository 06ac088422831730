"""Awkward random checkpoints of every family, made without transformers.

Their gains and biases are random, heads are not width / heads wide, keys have fewer heads than
queries, and windows are shorter than the text. Each vocabulary has rows that no token names.
"""

import zlib
from pathlib import Path

import numpy as np
from support import write, write_safetensors, write_tiny_model

PROMPT = "A quick brown fox jumps over a lazy dog, and runs"  # One token for each byte.
NEW_TOKENS = 8
VOCABULARY, WIDTH, INNER, LAYERS, HEADS, CONTEXT = 270, 48, 52, 7, 6, 128

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "max_position_embeddings": CONTEXT,
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": 259,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 12, "rope_theta": 300.0}
ORIGINAL = "original_max_position_embeddings"
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 32}
ALTERNATING = ["sliding_attention", "full_attention"] * 3 + ["sliding_attention"]

# The rotary settings are spelled as in older files.
FAMILIES = {
    "gpt2": {
        "vocab_size": VOCABULARY,
        "n_embd": WIDTH,
        "n_inner": INNER,
        "n_layer": LAYERS,
        "n_head": HEADS,
        "n_positions": CONTEXT,
        "bos_token_id": 259,
        "eos_token_id": 259,
    },
    "llama": GROUPED | {"attention_bias": True, "mlp_bias": True, "rms_norm_eps": 0.01},
    "mistral": GROUPED | {"sliding_window": 5},
    "qwen2": GROUPED | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 3},
    "qwen3": GROUPED | {"attention_bias": True, "tie_word_embeddings": True},
    "smollm3": GROUPED | {"use_sliding_window": True, "sliding_window": 5},
    "phi3": GROUPED | {"partial_rotary_factor": 0.5, "sliding_window": 7},
    "olmo2": GROUPED | {"attention_bias": True},
    "gemma3_text": GROUPED
    | {
        "sliding_window": 5,
        "query_pre_attn_scalar": 7,
        "rope_local_base_freq": 40.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gpt_neox": SIZES | {"rotary_pct": 0.5, "rotary_emb_base": 300},
    "ministral": GROUPED | {"sliding_window": 5, "layer_types": ALTERNATING},
    "olmo3": GROUPED | {"sliding_window": 5, "rope_theta": 500000.0, "rope_scaling": YARN},
}

ABSENT = object()  # A key that is left out, which is not the same as null.
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {"short_factor": [1.0, 1.5, 2.5], "long_factor": [2.0, 4.0, 8.0]}

# Changes to a family's configuration. Each changes what the model computes.
VARIANTS = {
    "gpt2-gelu": {"activation_function": "gelu"},
    "gpt2-relu": {"activation_function": "relu"},
    "gpt2-unscaled": {"scale_attn_weights": False},
    "gpt2-scaled_by_layer": {"scale_attn_by_inverse_layer_idx": True},
    "gpt2-aliases": {
        "num_attention_heads": 4,
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": CONTEXT,
    }
    | dict.fromkeys(["n_head", "n_embd", "n_layer", "n_positions"], ABSENT),
    "llama-defaults": dict.fromkeys(
        ["num_key_value_heads", "head_dim", "rope_theta", "rms_norm_eps"], ABSENT
    )
    | {"attention_bias": ABSENT, "mlp_bias": ABSENT},
    "llama-linear": {"rope_scaling": {"type": "linear", "factor": 2.0}},
    "llama-dynamic": {"rope_scaling": {"type": "dynamic", "factor": 2.0}, "rope_theta": 50.0},
    "llama-llama3": {"rope_scaling": LLAMA3 | {ORIGINAL: 64}},
    "llama-original_context_on_top": {"rope_scaling": LLAMA3 | {ORIGINAL: 64}, ORIGINAL: 20},
    "mistral-no_window": {"sliding_window": None},
    "mistral-layer_types": {"layer_types": ALTERNATING},
    "qwen2-window_not_used": {"use_sliding_window": ABSENT},
    "qwen2-yarn": {"rope_scaling": YARN},
    "qwen3-yarn_in_full": {
        "rope_scaling": YARN
        | {"beta_fast": 4.0, "beta_slow": 0.5, "truncate": False}
        | {"mscale": 2.0, "mscale_all_dim": 0.5}
    },
    "qwen3-layer_types": {
        "use_sliding_window": True,
        "sliding_window": 4,
        "layer_types": ALTERNATING,
        "head_dim": ABSENT,
    },
    "smollm3-no_rope_layers": {"no_rope_layers": [0, 1, 1, 0, 0, 1, 1], "rope_theta": ABSENT},
    "phi3-longrope": {
        "rope_scaling": {"type": "longrope"} | LONGROPE,
        ORIGINAL: 64,
        "head_dim": ABSENT,
        "partial_rotary_factor": 0.75,
    },
    "phi3-su": {
        "rope_scaling": {"type": "su", "attention_factor": 1.5} | LONGROPE,
        ORIGINAL: 64,
        "head_dim": ABSENT,
        "partial_rotary_factor": 0.75,
        "sliding_window": ABSENT,
    },
    "gemma3_text-defaults": {"sliding_window_pattern": 2, "attention_bias": True}
    | dict.fromkeys(
        ["rope_theta", "rope_scaling", "rope_local_base_freq", "query_pre_attn_scalar"], ABSENT
    ),
    "olmo3-two_rotations": {
        "layer_types": ALTERNATING,
        "rope_parameters": {
            "full_attention": YARN | {"rope_theta": 300.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 40.0},
        },
    }
    | dict.fromkeys(["rope_theta", "rope_scaling"], ABSENT),
    "gpt_neox-sequential": {"use_parallel_residual": False, "attention_bias": False},
    "gpt_neox-defaults": {"rotary_pct": ABSENT, "rotary_emb_base": ABSENT},
}
CASES = [*FAMILIES, *VARIANTS]


def family_of(case):
    return case.split("-")[0]


def configuration(case, **changes):
    family = family_of(case)
    config = {"model_type": family} | FAMILIES[family] | VARIANTS.get(case, {}) | changes
    return {key: value for key, value in config.items() if value is not ABSENT}


def gpt2_shapes():
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    parts = {
        "ln_1": (WIDTH,),
        "ln_2": (WIDTH,),
        "attn.c_attn": (WIDTH, 3 * WIDTH),
        "attn.c_proj": (WIDTH, WIDTH),
        "mlp.c_fc": (WIDTH, INNER),
        "mlp.c_proj": (INNER, WIDTH),
    }
    named = {f"h.{i}.{part}": shape for i in range(LAYERS) for part, shape in parts.items()}
    for name, shape in (named | {"ln_f": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {f"transformer.{name}": shape for name, shape in shapes.items()}


def gpt_neox_shapes(config):
    shapes = {
        "gpt_neox.embed_in.weight": (VOCABULARY, WIDTH),
        "embed_out.weight": (VOCABULARY, WIDTH),
    }
    parts = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "attention.query_key_value": (3 * WIDTH, WIDTH),
        "attention.dense": (WIDTH, WIDTH),
        "mlp.dense_h_to_4h": (INNER, WIDTH),
        "mlp.dense_4h_to_h": (WIDTH, INNER),
    }
    named = {f"layers.{i}.{part}": shape for i in range(LAYERS) for part, shape in parts.items()}
    for name, shape in (named | {"final_layer_norm": (WIDTH,)}).items():
        shapes[f"gpt_neox.{name}.weight"] = shape
        if ".attention." not in name or config.get("attention_bias", True):
            shapes[f"gpt_neox.{name}.bias"] = shape[:1]
    return shapes


def llama_like_shapes(config):
    family = config["model_type"]
    head = config.get("head_dim", 128 if family == "qwen3" else WIDTH // HEADS)
    queries, keys = HEADS * head, config.get("num_key_value_heads", HEADS) * head

    projections = {"q_proj": (queries, WIDTH), "k_proj": (keys, WIDTH), "v_proj": (keys, WIDTH)}
    mlp = {"gate_proj": (INNER, WIDTH), "up_proj": (INNER, WIDTH)}
    if family == "phi3":
        projections = {"qkv_proj": (queries + 2 * keys, WIDTH)}
        mlp = {"gate_up_proj": (2 * INNER, WIDTH)}
    attention_bias = config.get("attention_bias")
    matrices = [
        ("self_attn", projections, attention_bias or family == "qwen2"),
        ("self_attn", {"o_proj": (WIDTH, queries)}, attention_bias),
        ("mlp", mlp | {"down_proj": (WIDTH, INNER)}, config.get("mlp_bias")),
    ]
    layer = {}
    for owner, parts, has_bias in matrices:
        for part, shape in parts.items():
            layer[f"{owner}.{part}.weight"] = shape
            if has_bias:
                layer[f"{owner}.{part}.bias"] = shape[:1]

    norms = {
        "olmo2": ["post_attention", "post_feedforward"],
        "olmo3": ["post_attention", "post_feedforward"],
        "gemma3_text": ["input", "post_attention", "pre_feedforward", "post_feedforward"],
    }
    for norm in norms.get(family, ["input", "post_attention"]):
        layer[f"{norm}_layernorm.weight"] = (WIDTH,)
    if family in ("qwen3", "gemma3_text"):
        layer |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    if family in ("olmo2", "olmo3"):
        layer |= {"self_attn.q_norm.weight": (queries,), "self_attn.k_norm.weight": (keys,)}

    shapes = {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "model.norm.weight": (WIDTH,)}
    shapes |= {f"model.layers.{i}.{name}": s for i in range(LAYERS) for name, s in layer.items()}
    if not config.get("tie_word_embeddings", family in ("smollm3", "gemma3_text")):
        shapes["lm_head.weight"] = (VOCABULARY, WIDTH)
    return shapes


def random_tensors(config):
    """A tensor depends on its name alone, so that a variant has its family's weights."""
    family = config["model_type"]
    if family == "gpt2":
        shapes = gpt2_shapes()
    elif family == "gpt_neox":
        shapes = gpt_neox_shapes(config)
    else:
        shapes = llama_like_shapes(config)
    tensors = {}
    for name, shape in shapes.items():
        random = np.random.default_rng(zlib.crc32(name.encode()))
        tensors[name] = random.uniform(-0.3, 0.3, shape)
        is_gain = len(shape) == 1 and name.endswith(".weight")
        if is_gain and family != "gemma3_text":  # Gemma adds the 1 itself.
            tensors[name] += 1
    return tensors


def write_family(folder, case, dtype="F32", **changes):
    """With the tokenizer of the tiny GPT-2. `changes` go into config.json alone."""
    folder = write_tiny_model(Path(folder))
    write(folder / "config.json", configuration(case, **changes))
    write_safetensors(folder / "model.safetensors", random_tensors(configuration(case)), dtype)
    return folder


# Long branches and beams, which outgrow the windows of `write_long_family` and fill the context.
LONG_TREES = {
    "prompts": [PROMPT[:length] for length in (5, 36, 37)],
    "samples": 5,
    "beam_width": 5,
    "max_new_tokens": 90,
    "stop_at_eos": False,
    "sweep": {"strategy": ["ancestral", "stochastic_beam", "beam"]},
}


def write_long_family(folder, family):
    """Its window, if it has one, is long enough to be read in place."""
    window = {"sliding_window": 70} if "sliding_window" in FAMILIES[family] else {}
    return write_family(folder, family, **window)


def write_cases(folder):
    """Every case by name, in the three types of number by turns."""
    types = ["F32", "BF16", "F16"]
    return {
        case: write_family(folder / case, case, types[list(FAMILIES).index(family_of(case)) % 3])
        for case in CASES
    }
