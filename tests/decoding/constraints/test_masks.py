"""Which tokens a mask allows, and where it comes among the transforms."""

import math
import re
import shutil
from pathlib import Path

import pytest
from support import (
    PROGRAM,
    Run,
    call,
    generate,
    means,
    outputs,
    refused,
    table,
    tiny_tensors,
    write_tiny_model,
)

PLUGINS = Path(PROGRAM).with_name("decodelab_plugins")
YES_OR_NO = "constraint= (Yes|No)"


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    """It has 60 rows beyond its tokenizer's 260 tokens."""
    return write_tiny_model(tmp_path_factory.mktemp("padded"), tiny_tensors(vocabulary=320))


def keys_of(run):
    return [cell["fingerprint"] for cell in run.manifest["cells"]]


@pytest.mark.parametrize("strategy", ["ancestral", "beam", "astar", "smc"])
@pytest.mark.parametrize("pattern", [YES_OR_NO, "forbid=a"])
def test_a_mask_allows_no_token_without_bytes(padded, strategy, pattern):
    keys = f"model={padded}", f"strategy={strategy}", "samples=30", "max_new_tokens=5"
    samples = generate("one", pattern, *keys, *(["max_rows=300"] if strategy == "astar" else []))
    assert samples
    assert max(token for sample in samples for token in sample["tokens"]) < 260
    assert "failed" not in {sample["finish"] for sample in samples}


@pytest.mark.parametrize(
    "truncation",
    [
        "top_k=20 top_p=0.95 temperature=0.7",
        "temperature=0",
        "strategy=greedy top_k=1",
        "strategy=beam top_p=0.1",
        "strategy=stochastic_beam min_p=0.9",
        "strategy=incremental typical_p=0.1",
        "strategy=mirostat top_h=0.1",
        "strategy=arithmetic epsilon_cutoff=0.5",
        "eta_cutoff=0.9 power=2",
        "top_n_sigma=0.1",
        "p_less=true xtc_probability=1",
    ],
)
def test_truncation_chooses_among_the_allowed_tokens(tiny, truncation):
    keys = f"model={tiny}", YES_OR_NO, "samples=20", "max_new_tokens=8", *truncation.split()
    samples = generate("Is the sea salty? Answer:", *keys)
    assert samples
    for sample in samples:
        assert re.fullmatch(" (Yes|No)", sample["text"])
        assert sample["finish"] == "eos"


def test_top_k_keeps_the_likeliest_allowed_tokens_in_their_proportions(tiny):
    keys = f"model={tiny}", "constraint=[0-9]", "max_new_tokens=1", "strategy=stochastic_beam"
    model = {s["text"]: s["model_logprob"] for s in generate("one", *keys, "samples=10")}
    weights = {text: math.exp(model[text] / 2) for text in sorted(model, key=model.get)[-3:]}
    kept = generate("one", *keys, "samples=10", "top_k=3", "temperature=2")
    assert {s["text"]: math.exp(s["sampler_logprob"]) for s in kept} == pytest.approx(
        {text: weight / sum(weights.values()) for text, weight in weights.items()}, rel=1e-4
    )


@pytest.mark.parametrize("ban", ["min_new_tokens=3", "no_repeat_ngram_size=1"])
def test_a_ban_holds_even_if_it_leaves_no_allowed_token(tiny, ban):
    keys = f"model={tiny}", "constraint=11", "max_new_tokens=4", ban
    for truncation in ([], ["top_k=5"], ["temperature=0"]):
        assert {s["finish"] for s in generate("one", *keys, *truncation)} == {"failed"}


def test_masking_first_claims_nothing_about_the_target_but_its_distance(experiment):
    file = experiment(
        "constraint: '[a-z]'\nmax_new_tokens: 1\ntop_k: 60\nsamples: 32\nrepeats: 8\nlimit: 1\n"
        "temperature: 20\nsweep: {strategy: [astar, ancestral], mask_first: [true, false]}"
    )
    run = Run(file, report=True)
    first, last = "ancestral mask_first=true", "ancestral mask_first=false"
    cells = means()
    assert list(cells) == ["astar", first, last]
    for sample in run.samples:
        assert ("log_target" in sample) == ("token_log_kept" in sample) == (sample["cell"] != first)
    bounds = {
        row["estimator"]: float(row["mean"])
        for row in table("out/estimates.csv")
        if (row["cell"], row["quantity"]) == (first, "normalizer")
    }
    assert bounds == {"lower_bound": 0, "upper_bound": 1}
    assert "normalizer" not in cells[first]
    assert "normalizer" in cells[last]
    # In one step, masking last is the target. Masking first also draws the letters that top_k cut.
    assert cells[last]["text_distance"] < 0.2 < 0.4 < cells[first]["text_distance"]

    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report")
    assert outputs("out") == run.bytes


def test_the_order_changes_only_the_cells_in_which_it_matters(experiment):
    file = experiment("""
sweep:
  - {top_k: 5}
  - {constraint: '[a-z]+', temperature: 0.5, repetition_penalty: 1.5, min_new_tokens: 2}
  - {constraint: '[a-z]+', top_k: 200, strategy: smc}
  - {constraint: '[a-z]+', top_k: 200}
""")
    first, last = Run(file), Run(file, "mask_first=false")
    same = [a == b for a, b in zip(keys_of(first), keys_of(last), strict=True)]
    assert same == [True, True, True, False]
    assert first.manifest["columns"] == last.manifest["columns"]

    plain = Run(experiment("top_k: 5"), out="plain")
    swept = Run(experiment("top_k: 5\nmask_first: [true, false]"), out="plain")
    assert (swept.rows, swept.bytes) == (0, plain.bytes)
    assert "warning" not in swept.done.err


def test_stored_sets_keep_their_keys_unless_their_samples_change(experiment, padded):
    """These are the keys under which results folders already hold such sets."""
    file = experiment("limit: 1\nsamples: 1")

    def key(*settings):
        return keys_of(Run(file, *settings))[0][:12]

    assert key("forbid=a", "top_k=5", "mask_first=false") == "29c6c6eb5ba4"
    assert key("forbid=a", "top_k=5") != "29c6c6eb5ba4"
    assert key("forbid=a", "temperature=0.5") == "3ca288b319ef"
    assert key("forbid=a", f"model={padded}") != "74267795be55"
    assert key(f"model={padded}") == "7fe81f0bc744"
    assert key("temperature=0", "top_p=0.5") == "06795a8efe48"
    assert key("temperature=0", "typical_p=0.5") != "eb7046fa5127"


@pytest.mark.parametrize(
    "transform",
    [
        "eos_bonus=99",  # A transform in C++, which favours end-of-text.
        "xtc_probability=1 xtc_threshold=0.01",
        "typical_p=0.2",
        "no_repeat_ngram_size=1 transform_order=temperature",
    ],
)
def test_a_temperature_of_0_is_greedy_whatever_follows_it(tiny, transform):
    def tokens(*keys):
        return generate("one", f"model={tiny}", "samples=1", *keys, program=PLUGINS)[0]["tokens"]

    greedy = tokens("strategy=greedy", *transform.split())
    assert tokens("temperature=0", *transform.split()) == greedy != tokens("strategy=greedy")


def test_forbid_refuses_an_empty_field(experiment):
    file = experiment(
        "prompts: [{prompt: a, taboo: x}, {prompt: b, taboo: ''}]\nforbid: '\\b{taboo}\\b'"
    )
    refused("run", file, "--out=out", saying=["prompt '2'", "'taboo', which is empty", "fill it"])
