"""A run in transformers stays within --memory, though its sequences would not all fit at once."""

import sys

import pytest
from peers.tiny_families import save, tiny_model
from support import measured, write

LIMIT = 1200  # MiB. Python's libraries take about half.
WIDE = {"hidden_size": 64, "max_position_embeddings": 512}
# A position takes 128K, or else a sequence's state takes 8M.
MODELS = {
    "tree": ("gemma", WIDE | {"head_dim": 1024, "num_key_value_heads": 4}),
    "sequences": (
        "llama4_text",
        WIDE | {"head_dim": 1024, "num_key_value_heads": 4, "attention_chunk_size": 512},
    ),
    "recurrent": (
        "mamba2",
        WIDE | {"num_heads": 8, "state_size": 4096, "n_groups": 1, "chunk_size": 2},
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_run_stays_within_its_memory(tmp_path, kind):
    family, changes = MODELS[kind]
    experiment = {
        "model": str(save(tiny_model(family, **changes), tmp_path / "m")),
        "prompts": ["A quick brown fox"],
        "samples": 64,
        "max_new_tokens": 4 if kind == "recurrent" else 100,
        "stop_at_eos": False,
        "temperature": 5,
    }
    flags = "--out=out", "--no-report", "--threads=2", f"--memory={LIMIT}M"
    program = sys.executable, "-m", "decodelab"
    status, peak, messages = measured("run", write("e.yaml", experiment), *flags, program=program)
    assert status == 0, messages
    assert peak <= LIMIT
