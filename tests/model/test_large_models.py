"""Vocabularies and contexts of the sizes that today's models have, on weights that are tiny."""

import json

import pytest
from families import write_family
from support import (
    Run,
    call,
    json_lines,
    least_mebibytes,
    measured,
    measures_memory,
    tiny_tensors,
    write,
    write_tiny_model,
)

ROWS = 262_144  # All but the first 260 are padding, which stands for no text.
STRATEGIES = [each["name"] for each in json.loads(call("list", "strategies", "--json").out)]

MANY_ROWS = {"samples": 256}  # Each row of logits is 1 MiB.
FLAT_LOGITS = {"strategy": "mirostat", "samples": 4, "temperature": 1000, "top_p": 0.9}


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    tensors = tiny_tensors(width=8, vocabulary=ROWS)
    return write_tiny_model(tmp_path_factory.mktemp("models") / "padded", tensors)


def test_every_strategy_draws_padded_ids_and_gives_them_no_text(padded):
    settings = {
        "model": str(padded),
        "prompts": [{"prompt": "one", "reference": " two", "choices": ["two", "six"]}],
        "sweep": [
            {"strategy": [name for name in STRATEGIES if name != "best_first"]},
            # Among so many tokens that are about equally likely, it would run out of rows.
            {"strategy": "best_first", "max_new_tokens": 1},
        ],
        "samples": 3,
        "max_new_tokens": 3,
        "stop": ["ab"],
        "record": ["entropy", "rank", "top_logprobs"],
    }
    run = Run(write("e.yaml", settings))
    drawn = [s for s in run.samples if s["strategy"] != "reference"]
    all_padding = [s for s in drawn if min(s["tokens"]) >= 260]
    assert {s["strategy"] for s in all_padding} == set(STRATEGIES) - {"reference", "choices"}
    assert {(s["text"], s["finish"]) for s in all_padding} == {("", "length")}
    assert max(token for s in drawn for token in s["tokens"]) >= 2**17
    scored = json_lines(call("score", "out").out)
    assert [s["token_model_logprobs"] for s in scored] == [
        s["token_model_logprobs"] for s in run.samples
    ]


@measures_memory
@pytest.mark.parametrize(
    ("cell", "more"),
    [(MANY_ROWS, 0), (MANY_ROWS, 250), (FLAT_LOGITS, 0)],
    ids=["many rows", "many rows and some room", "flat logits"],
)
def test_a_large_vocabulary_stays_within_memory(padded, cell, more):
    file = write("e.yaml", {"model": str(padded), "prompts": ["one"], "max_new_tokens": 2} | cell)
    limit = least_mebibytes(file, "--threads=2") + more
    status, peak, messages = measured(
        "run", file, "--out=out", "--no-report", "--threads=2", f"--memory={limit}M"
    )
    assert status == 0, messages
    assert peak <= limit


@pytest.mark.parametrize(
    "flags", [[], ["--no-kv-cache"], ["--backend=portable"]], ids=["tuned", "uncached", "portable"]
)
def test_a_long_context_costs_only_what_is_used(flags):
    def run_with(context):
        write_family("m", "llama", max_position_embeddings=context)
        file = write("e.yaml", {"model": "m", "prompts": ["one"], "max_new_tokens": 4})
        least = least_mebibytes(file, *flags)
        return least, Run(file, *flags, f"--memory={least}M", out=str(context)).samples

    assert run_with(131_072) == run_with(128)


@pytest.mark.parametrize(("model", "copies"), [("m", 1), ("m.pt", 1.5)])
def test_the_portable_backend_is_charged_for_its_copies_of_a_long_past(model, copies):
    """A TorchScript file holds half of its cache twice while it extends that."""
    write_family("m", "qwen3-layer_types", max_position_embeddings=131_072)
    call("export", "m.pt", "model=m")
    position_bytes = 7 * 2 * 2 * 128 * 4  # Layers, key and value, kv heads, head size, float32.
    file = write(
        "e.yaml", {"model": model, "prompts": ["one"], "strategy": "greedy", "stop_at_eos": False}
    )
    short, long = (
        least_mebibytes(file, "--backend=portable", "--threads=1", f"max_new_tokens={tokens}")
        for tokens in (5_000, 6_500)
    )
    assert copies <= (long - short) * 2**20 / (1_500 * position_bytes) < copies + 0.5


@pytest.mark.long
@measures_memory
def test_the_portable_backend_stays_within_memory_as_its_cache_grows():
    """All the sets at once would take 1.4 GB of cache."""
    write_family("m", "qwen3-layer_types", eos_token_id=269)
    settings = {"samples": 256, "repeats": 8, "max_new_tokens": 50, "stop_at_eos": False}
    file = write("e.yaml", {"model": "m", "prompts": ["one"]} | settings)
    flags = "--backend=portable", "--threads=1"
    limit = least_mebibytes(file, *flags) + 400
    status, peak, messages = measured("run", file, "--no-report", *flags, f"--memory={limit}M")
    assert status == 0, messages
    assert peak <= limit
