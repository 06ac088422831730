"""The transformers backend on tiny random models, against their plain forward pass."""

import pytest
import torch
from peers.any_model import Run
from peers.tiny_families import (
    BY_SEQUENCES,
    COMMON,
    FAMILIES,
    ON_TREE,
    save,
    tiny_model,
    with_large_weights,
)
from support import write_tiny_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import decodelab as dl
from decodelab._transformers.driver import Driver
from decodelab._transformers.ways import examine

# Every sequence outgrows its model's window and chunk. The top two tokens keep `astar` short.
STRATEGIES = {
    "max_new_tokens": 12,
    "min_new_tokens": 12,
    "samples": 3,
    "beam_width": 3,
    "sweep": [
        {"strategy": ["ancestral", "stochastic_beam", "beam"]},
        {"strategy": "astar", "top_k": 2, "max_new_tokens": 6, "min_new_tokens": 6, "power": 2},
        {"strategy": "smc", "power": 2},
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_its_own_logprobs_under_every_strategy(family, tmp_path, recwarn):
    model = tiny_model(family)
    run = Run(
        model=save(model, tmp_path / family), backend="transformers", batch_rows=16, **STRATEGIES
    )
    way = "tree" if family in ON_TREE else "sequences"
    assert run.invocation["backend"] == f"transformers ({way})", run.ways
    assert len({sample["strategy"] for sample in run.samples}) == 5
    assert not [each.message for each in recwarn if "first token" in str(each.message)]
    run.assert_logprobs_of(model)


def allowances(model):
    """What the checks let the model do by sequences."""
    request = {"kv_precision": "auto", "kv_cache": True, "devices": []}
    given = dl.Model(model, None, "m", tree=False)
    traits = examine(Driver(model, "m", is_users=True), request, given)["sequences"]
    return {name for name, value in traits.items() if value is True}


@pytest.mark.parametrize("family", BY_SEQUENCES)
def test_coarse_numbers_let_no_way_pass_that_fails_in_float32(family, tiny):
    dl.LanguageModel(tiny, backend="portable")  # It opens our operators.
    narrow = allowances(tiny_model(family).to(torch.bfloat16))
    assert {"has_cache"} <= narrow <= allowances(tiny_model(family))


def test_a_cache_that_compresses_its_positions_is_not_padded(tmp_path):
    sizes = {
        "head_dim": 8,
        "n_routed_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
    }
    config = AutoConfig.for_model("deepseek_v4", **COMMON | sizes | {"sliding_window": 5})
    torch.manual_seed(0)
    model = with_large_weights(AutoModelForCausalLM.from_config(config))
    tokenizer = AutoTokenizer.from_pretrained(write_tiny_model(tmp_path / "t"))
    Run(model=dl.model(model, tokenizer), max_new_tokens=14, samples=2).assert_logprobs_of(model)
