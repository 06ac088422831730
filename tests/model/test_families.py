"""The ten families, against stored values from transformers, and what is refused in them."""

import json

import families
import numpy as np
import pytest
from families import CASES, NEW_TOKENS, PROMPT, write_family
from support import ROOT, Run, call, generate, refused, write, write_safetensors, write_tiny_model

EXPECTED = json.loads((ROOT / "tests/data/families.json").read_text())
GREEDY = "strategy=greedy", f"max_new_tokens={NEW_TOKENS}"


def assert_expected(sample, case):
    assert sample["tokens"] == EXPECTED[case]["tokens"], case
    wanted = pytest.approx(EXPECTED[case]["logprobs"], abs=1e-4)
    assert sample["token_model_logprobs"] == wanted, case


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return families.write_cases(tmp_path_factory.mktemp("families"))


@pytest.mark.parametrize("backend", ["tuned", "portable"])
def test_every_family_and_variant_gives_what_transformers_gave(folders, backend):
    experiment = {"prompts": [PROMPT], "sweep": {"model": [str(folders[case]) for case in CASES]}}
    run = Run(write("e.yaml", experiment), *GREEDY, f"--backend={backend}", "--threads=1")
    assert "warning" not in run.done.err
    for case, sample in zip(CASES, run.samples, strict=True):
        assert_expected(sample, case)


def test_an_export_keeps_the_context_the_end_tokens_the_tokenizer_and_the_chat_template():
    folder = write_family("m", "phi3-longrope")
    tokens = EXPECTED["phi3-longrope"]["tokens"]
    write(folder / "generation_config.json", {"eos_token_id": [259, tokens[2]]})
    write(folder / "added_tokens.json", {"<sep>": 260})
    write(folder / "chat_template.jinja", "{{ messages[0].content }}<sep>")
    call("export", "m.pt", "model=m")

    experiment = {"prompts": [PROMPT, "a<sep>"], "sweep": {"model": ["m", "m.pt"]}}
    run = Run(write("e.yaml", experiment), *GREEDY, "chat=false")
    by_model = [
        [s["tokens"] for s in run.samples if s["model"].endswith(name)] for name in ("m", "m.pt")
    ]
    assert by_model[0] == by_model[1]
    assert by_model[1][0] == tokens[:3]
    assert len({model["tokenizer_hash"] for model in run.manifest["models"]}) == 1
    # LongRoPE limits the context to 64, though max_position_embeddings is 128.
    for model in ("m", "m.pt"):
        refused("generate", "a", f"model={model}", "max_new_tokens=64", saying="context of 64")
    assert call("tokenize", "a", "model=m.pt", "chat=true").out.split() == ["97", "260"]


@pytest.mark.parametrize("backend", ["tuned", "portable"])
def test_shards_of_different_types_run_together(backend):
    """Multiples of 1/64 are exact in every type, so the mixture must equal float32."""
    config = families.configuration("qwen2")
    tensors = {name: np.round(t * 64) / 64 for name, t in families.random_tensors(config).items()}
    write_safetensors(write_family("whole", "qwen2") / "model.safetensors", tensors)
    folder = write_family("mixed", "qwen2")
    (folder / "model.safetensors").unlink()
    types = {name: ["F32", "F16", "BF16"][i % 3] for i, name in enumerate(tensors)}
    types |= {name: "BF16" for name in tensors if ".layers.0." in name}
    for dtype in set(types.values()):
        shard = {name: t for name, t in tensors.items() if types[name] == dtype}
        write_safetensors(folder / f"{dtype}.safetensors", shard, dtype)
    index = {name: f"{dtype}.safetensors" for name, dtype in types.items()}
    write(folder / "model.safetensors.index.json", {"weight_map": index})

    whole, mixed = generate(PROMPT, "model=whole,mixed", *GREEDY, f"--backend={backend}")
    assert mixed["tokens"] == whole["tokens"]
    assert mixed["token_model_logprobs"] == pytest.approx(whole["token_model_logprobs"], abs=1e-5)


def test_the_text_model_of_a_gemma_that_takes_images():
    folder = write_family("m", "gemma3_text")
    config = families.configuration("gemma3_text")
    tensors = {f"language_model.{n}": t for n, t in families.random_tensors(config).items()}
    tensors["vision_tower.patches.weight"] = np.ones((2, 2))
    write_safetensors(folder / "model.safetensors", tensors, "F16")
    write(folder / "config.json", {"model_type": "gemma3", "text_config": config})
    done = call("generate", PROMPT, "model=m", *GREEDY, "--json")
    assert_expected(json.loads(done.out), "gemma3_text")
    assert "warning" not in done.err


@pytest.mark.parametrize("newer", [None, {"full_attention": {"rope_type": "default"}}])
def test_gemmas_scaling_under_the_oldest_key_is_followed_with_a_warning(newer):
    scaling = {"type": "linear", "factor": 8.0}
    write_family("m", "gemma3_text", "F16", rope_scaling=scaling, rope_parameters=newer)
    done = call("generate", PROMPT, "model=m", *GREEDY, "--json")
    assert_expected(json.loads(done.out), "gemma3_text")
    assert "rename it to `rope_type`" in done.err


def test_weights_of_a_layer_that_the_configuration_leaves_out_are_refused():
    write_family("m", "llama", mlp_bias=False)
    refused("generate", "a", "model=m", saying=["no place for", "mlp.down_proj.bias"])


NOT_IMPLEMENTED = [
    *[
        ("llama", {"model_type": name}, f'model_type: "{name}"')
        for name in ("mixtral", "qwen3_moe", "qwen3_5", "gemma2", "gemma4", "bert")
    ],
    ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
    ("llama", {"hidden_act": "relu2"}, 'hidden_act: "relu2"'),
    ("llama", {"is_causal": False}, "is_causal"),
    ("llama", {"per_layer_config": {"0": {"head_dim": 4}}}, "per_layer_config"),
    ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ("llama", {"rope_scaling": {"type": "ntk"}}, 'rope_type: "ntk"'),
    ("llama", {"rope_parameters": {"rope_type": "proportional"}}, 'rope_type: "proportional"'),
    ("qwen3", {"rope_parameters": {"full_attention": {}}}, "rope_parameters"),
    ("qwen3", {"layer_types": ["linear_attention"] * 7}, 'layer_types: "linear_attention"'),
    ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
    ("gemma3_text", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
    ("gemma3_text", {"rope_scaling": {"rope_type": "mrope"}}, 'rope_type: "mrope"'),
    (
        "gemma3_text",
        {"model_type": "gemma3", "text_config": {"is_causal": False}},
        "text_config: is_causal",
    ),
    ("gpt_neox", {"num_key_value_heads": 2}, "num_key_value_heads"),
    ("gpt2", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
]


@pytest.mark.parametrize(("family", "changes", "saying"), NOT_IMPLEMENTED)
def test_what_is_not_implemented_is_refused_by_name(family, changes, saying):
    """There are no weights: the refusal must come before they would be downloaded."""
    write("m/config.json", families.configuration(family, **changes))
    refused(
        "generate",
        "a",
        "model=m",
        "--backend=tuned",
        saying=["config.json", saying, "not implemented"],
    )


@pytest.mark.parametrize(
    ("family", "changes", "saying"),
    [
        ("llama", {"num_key_value_heads": 4}, "multiple of num_key_value_heads"),
        ("llama", {"hidden_size": "48"}, "hidden_size must be a positive integer"),
        ("llama", {"num_hidden_layers": 10**6}, "up to 4096 layers"),
        ("llama", {"head_dim": 11}, "cannot be rotated"),
        ("llama", {"rope_scaling": {"type": "linear"}}, "factor is missing"),
        ("llama", {"rms_norm_eps": -1}, "rms_norm_eps must be a positive number"),
        ("gemma3_text", {"query_pre_attn_scalar": 1e-300}, "range of float32"),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 1e-37}}, "infinite or undefined"),
        ("phi3-longrope", {families.ORIGINAL: 1}, "infinite or undefined"),
        ("qwen3", {"layer_types": ["full_attention"]}, "a list of 7 items"),
        ("qwen3", {"layer_types": ["sliding_attention"] * 7}, "use_sliding_window must be true"),
        ("smollm3", {"no_rope_layers": [2] * 7}, "no_rope_layers must hold 0 and 1"),
        ("phi3", {"rope_scaling": {"type": "su", "short_factor": [1]}}, "short_factor"),
    ],
)
def test_a_configuration_that_makes_no_sense_is_refused(family, changes, saying):
    write("m/config.json", families.configuration(family, **changes))
    refused("generate", "a", "model=m", saying=["config.json", saying])


@pytest.mark.parametrize("dtype", [b'"I16"', b'"U16"'])
def test_quantised_weights_are_refused_even_if_the_configuration_is_silent(dtype):
    weights = write_family("m", "llama", "F16") / "model.safetensors"
    write(weights, weights.read_bytes().replace(b'"F16"', dtype, 1))
    refused("generate", "a", "model=m", saying=["embed_tokens", dtype.decode().strip('"')])


def test_only_gpt2_may_lack_a_model_type(tiny):
    for folder in write_family("llama", "llama"), write_tiny_model("gpt2"):
        config = json.loads((folder / "config.json").read_text())
        del config["model_type"]
        write(folder / "config.json", config)
    refused("generate", "a", "model=llama", saying=["llama/config.json", "model_type is missing"])
    assert call("generate", "a", "model=gpt2").out == call("generate", "a", f"model={tiny}").out
