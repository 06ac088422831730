"""A sweep of models or precisions leads with what differs between them."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import Run, means, table, tiny_tensors, write_tiny_model


@pytest.fixture
def nudged():
    tensors = tiny_tensors()
    return write_tiny_model("nudged", tensors | {"ln_f.weight": tensors["ln_f.weight"] * 1.2})


def test_each_sample_is_held_against_the_first_models(experiment, tiny, nudged):
    run = Run(experiment(f"model: [{tiny}, {nudged}]\ntemperature: [0.5, 1]\nsamples: 20"))
    for temperature in (0.5, 1):
        first, second = (
            [
                s["tokens"]
                for s in run.samples
                if (s["model"], s["temperature"]) == (str(model), temperature)
            ]
            for model in (tiny, nudged)
        )
        pairs = list(zip(first, second, strict=True))
        starts = [
            next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))
            for a, b in pairs
        ]
        found = means()[f"ancestral temperature={temperature} model=nudged"]
        assert 0 < found["changed_rate"] < 1
        assert found["changed_rate"] == pytest.approx(np.mean([a != b for a, b in pairs]))
        assert found["unchanged_tokens"] == pytest.approx(np.mean(starts))
        assert "changed_rate" not in means()[f"ancestral temperature={temperature} model=tiny"]

    assert run.manifest["analysis"]["show"][:2] == ["changed_rate", "unchanged_tokens"]
    assert (
        json.loads(Path("out/findings.json").read_text())["answer"][0]["metric"] == "changed_rate"
    )
    pairs = {(row["cell"], row["baseline"]) for row in table("out/comparisons.csv")}
    assert pairs == {
        tuple(f"ancestral temperature={t} model={name}" for name in ("nudged", "tiny"))
        for t in (0.5, 1)
    }


def test_models_are_compared_at_equal_settings_beside_a_sweep_of_others(experiment):
    def pairs(text):
        Run(experiment(f"sweep: {{{text}, precision: [float32, int16]}}"))
        return {(row["cell"], row["baseline"]) for row in table("out/comparisons.csv")}

    assert len(pairs("top_k: [0, 5]")) == 2
    assert pairs("strategy: [ancestral, arithmetic]") == {
        ("arithmetic precision=float32", "ancestral precision=float32"),
        ("arithmetic precision=int16", "ancestral precision=int16"),
        ("ancestral precision=int16", "ancestral precision=float32"),
    }


def test_a_sweep_of_precisions_leads_with_its_changes_even_with_answers(experiment):
    run = Run(experiment("precision: [float32, int16]\nprompts: [{prompt: one, reference: a}]"))
    assert run.manifest["analysis"]["show"][:3] == ["changed_rate", "unchanged_tokens", "accuracy"]


def test_models_that_read_other_tokens_have_no_changes(experiment, tiny, nudged):
    (nudged / "merges.txt").write_text("#version: 0.2\nt h\n")
    Run(experiment(f"model: [{tiny}, {nudged}]\nprompts: [the, then]"))
    assert not any("changed_rate" in each for each in means().values())
