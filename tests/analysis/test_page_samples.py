"""The samples and the prompts that go into the page."""

import json
import math
from pathlib import Path

import pytest
from support import Run, write

import analysis
from analysis.display import Display
from analysis.page_samples import sample_data

FIELDS = ["tokens", "model", "count", "mark", "share", "kept", "note", "answer", "parts"]


def page_data(room=5_000_000):
    return sample_data(Display(analysis.load("out")), None, room)


def sequences(data, cell=0, prompt=0):
    return [dict(zip(FIELDS, row, strict=False)) for row in data["sets"][cell][prompt][-1]]


def test_every_prompt_is_there_with_its_reference_and_its_marks(experiment):
    prompts = [
        {"prompt": f"An example.\nAsk {i}", "reference": list("abcdefg")} for i in range(120)
    ]
    run = Run(experiment(f"prompts: {json.dumps(prompts)}\nanswer: '[a-z]'\ntemperature: 0.3"))
    data = page_data()
    assert data["leftOut"] == []
    assert [prompt["label"] for prompt in data["prompts"]] == [f"Ask {i}" for i in range(120)]
    assert data["prompts"][119]["usual"]["references"] == list("abcdefg")
    for number in range(120):
        samples = run.samples[4 * number : 4 * number + 4]
        right = sum(sample["correct"] for sample in samples)
        distinct = len({tuple(sample["tokens"]) for sample in samples})
        assert data["sets"][0][number][:3] == [4, right, distinct]
        assert sum(s["count"] for s in sequences(data, 0, number) if s["mark"] == 2) == right


@pytest.mark.parametrize(
    ("room", "left_out"),
    [
        (400_000, "distinct sequences of a set"),
        (100_000, "of the 12 cells"),
        (30_000, "of the 40 prompts"),
    ],
)
def test_what_does_not_fit_is_named(experiment, room, left_out):
    prompts = [f"prompt {i}" for i in range(40)]
    Run(experiment(f"prompts: {prompts}\nsamples: 16\nseed: {list(range(12))}\nmax_new_tokens: 8"))
    data = page_data(room)
    assert any(left_out in note for note in data["leftOut"])
    assert len(json.dumps(data, separators=(",", ":"), ensure_ascii=False).encode()) < room + 300
    assert (len(data["prompts"]) < 40) == ("prompts" in left_out)


@pytest.mark.parametrize(
    "settings",
    [
        "constraint: '[a-h]+'\ntemperature: 0.7",
        "constraint: '[a-h]+'\ntemperature: 0.7\nstrategy: astar",
        "power: 2",
        "power: 2\nstrategy: smc",
    ],
)
def test_the_shares_of_a_sequence_multiply_to_its_mass_in_the_target(experiment, settings):
    run = Run(experiment(f"{settings}\nmax_new_tokens: 2\nlimit: 1"))
    first = sequences(page_data())[0]
    log_mass = -sum(first["share"] or first["model"]) / 1000
    assert log_mass == pytest.approx(run.samples[0]["log_target"], abs=0.002)
    assert all(kept > 0 for kept in first["kept"])


def test_truncation_rules_out_the_rest_of_the_models_probability(experiment):
    text = "strategy: stochastic_beam\ntop_k: 4\nmax_new_tokens: 1\nlimit: 1\ntemperature: [1, 2]"
    run = Run(experiment(text))
    data = page_data()
    seen = sum(math.exp(sample["model_logprob"]) for sample in run.samples[:4])
    for sequence in sequences(data):
        assert math.exp(-sequence["kept"][0] / 1000) == pytest.approx(seen, abs=0.001)
    # After a temperature, what was cut off cannot be told from the samples.
    assert not any(sequence.get("kept") for sequence in sequences(data, cell=1))


def test_failed_and_weighted_samples_are_marked(experiment):
    text = "constraint: '[1-3]{2}|[a-h]{9}'\nstrategy: [ancestral, smc]\nsamples: 32\nlimit: 1"
    run = Run(experiment(text))
    data = page_data()
    failed = sum(sample["finish"] == "failed" for sample in run.samples[:32])
    assert sum(s["count"] for s in sequences(data) if s.get("note") == "failed") == failed > 0
    notes = [s["note"] for s in sequences(data, cell=1) if s["note"] != "failed"]
    assert sum(float(note.removeprefix("weight ")) for note in notes) == pytest.approx(1, abs=0.02)


def test_a_damaged_file_of_tokens_is_named_and_done_without(experiment):
    run = Run(
        experiment("stop: [e]\nmax_new_tokens: 30\ntemperature: 3\nstop_at_eos: [true, false]")
    )
    (file,) = Path("out/store/tokenizers").iterdir()
    assert page_data()["problems"] == []

    token = run.samples[0]["tokens"][0]
    lines = file.read_text().splitlines()
    swapped = [*lines[:token], "5a5a", *lines[token + 1 :]]
    for damage in ("", "zz\n", b"\xff", "\n".join(lines[:20]), "\n".join(swapped), None):
        if damage is None:
            file.unlink()
        else:
            write(file, damage)
        data = page_data()
        assert file.name in data["problems"][0]
        assert data["tokens"][sequences(data)[0]["tokens"][0]] == (f"⟨{token}⟩", token)


def test_swept_templates_are_told_apart(experiment):
    templates = [f"{'a' * 20}{middle}{'b' * 33}{{prompt}}" for middle in "12"]
    Run(experiment(f"template: {json.dumps(templates)}"))
    data = page_data()
    last = data["prompts"][-1]
    shown = [last["others"].get(cell["input"], last["usual"])["text"] for cell in data["cells"]]
    assert shown == [template.format(prompt="the") for template in templates]
    assert len({cell["name"] for cell in data["cells"]}) == 2


def test_sets_without_samples_are_empty(experiment):
    Run(experiment("strategy: [ancestral, greedy]"))
    write("out/samples.jsonl", "")
    assert page_data()["sets"] == [[None] * 3] * 2


def test_long_replies_are_whole_for_the_first_prompts_and_keep_their_ends_after(experiment):
    prompts = [f"ask {i}" for i in range(30)]
    text = f"prompts: {prompts}\nmax_new_tokens: 56\nstop_at_eos: false\nthinking_budget: 30\nforce: '</think>'"
    run = Run(experiment(text))
    data = page_data(50_000)
    assert (
        "the middle of a sequence of over 16 tokens, after the first 12 prompts" in data["leftOut"]
    )
    first, last = sequences(data)[0], sequences(data, prompt=29)[0]
    ids = [data["tokens"][index][1] for index in last["tokens"]]
    whole = run.samples[29 * 4]
    assert (ids[:8], ids[9:]) == (whole["tokens"][:8], whole["tokens"][-8:])
    assert -sum(last["model"]) / 1000 == pytest.approx(whole["model_logprob"], abs=0.01)
    assert (first["parts"], last["parts"]) == ([56, 37, 37, 30, 37], [56, 37, 9, 9, 9])
