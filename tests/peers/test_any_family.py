"""The transformers backend on tiny random models, against their plain forward pass."""

import pytest
from peers.any_model import Run
from peers.tiny_families import FAMILIES, ON_TREE, save, tiny_model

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
    run = Run(model=save(model, tmp_path / family), backend="transformers", **STRATEGIES)
    way = "tree" if family in ON_TREE else "sequences"
    assert run.invocation["backend"] == f"transformers ({way})", run.ways
    assert len({sample["strategy"] for sample in run.samples}) == 5
    assert not [each.message for each in recwarn if "first token" in str(each.message)]
    run.assert_logprobs_of(model)
