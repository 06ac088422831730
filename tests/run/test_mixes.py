"""`mix`: how it is swept, what it draws, and what it is compared with."""

import json
from pathlib import Path

from support import (
    Run,
    means,
    table,
    tokens_of,
    write_tiny_model,
)

from analysis import load
from analysis.display import Display


def labels(run):
    return [cell["cell"] for cell in run.manifest["cells"]]


def test_a_weight_of_1_is_the_other_alone(with_others, sibling, experiment):
    mixed = Run(with_others("strategy: beam\nmix: {small: 1}"))
    alone = Run(experiment("strategy: beam"), f"model={sibling}", out="alone")
    assert tokens_of(mixed.samples) == tokens_of(alone.samples)
    assert [s["model_rows"] for s in mixed.samples] == [2 * s["model_rows"] for s in alone.samples]


def test_mixes_are_swept_in_every_way_and_equal_ones_merge(with_others):
    expected = ["ancestral mix=none", "ancestral mix=small:-0.5", "ancestral mix=small:-1"]
    ways = [
        ("mix: [{}, {small: 0}, {small: -0.5}, {small: -1, blank: 0}]",),
        ("sweep: {mix: [null, {small: -.5}, {small: -1.0}]}",),
        ("mix: {small: [0, -0.5, -1]}",),
        ("mix: {small: {from: 0, to: -1, step: -0.5}}",),
        ("sweep: {mix: [{}, {blank: -1}]}", "mix.small=0,-0.5,-1"),
    ]
    for text, *arguments in ways:
        assert labels(Run(with_others(text), *arguments)) == expected
    run = Run(with_others("mix: {blank: 0.25}"), "mix.small=-1")
    assert json.loads(run.samples[0]["mix"]) == {"blank": 0.25, "small": -1}
    run = Run(with_others(ways[0][0]), "baseline.mix={small: -1}")
    assert {row["baseline"] for row in table("out/comparisons.csv")} == {expected[2]}


def test_a_sweep_of_weights_gives_the_sets_of_single_runs_in_fewer_rows(with_others):
    weights = [-0.2, -0.1, 0.1, 0.2, 0.3]
    file = with_others("temperature: 0.5")
    sweep = Run(file, "mix.small=" + ",".join(map(str, weights)))
    apart = [Run(file, f"mix.small={weight}", out=f"out{weight}") for weight in weights]
    assert tokens_of(sweep.samples) == [each for run in apart for each in tokens_of(run.samples)]
    assert sweep.rows < 0.7 * sum(run.rows for run in apart)


def test_the_floor_chooses_among_the_allowed_tokens_as_min_p_does(experiment):
    file = experiment("constraint: '[0-9]{3}'\nsamples: 20\nmask_first: [true, false]")
    floored, cut = (Run(file, f"{key}=0.9").samples for key in ("mix_floor", "min_p"))
    assert tokens_of(floored) == tokens_of(cut)
    assert {each["mask_first"] for each in floored if each["finish"] == "failed"} == {False}


def test_a_sequence_ends_where_an_other_with_a_positive_weight_ends(experiment):
    write_tiny_model("ends-at-x", eos_token_id=ord("x"))
    file = experiment(
        "others: {b: {model: ends-at-x}}\nmix: {b: [0.5, -0.5]}\nsamples: 300\ntemperature: 9"
    )
    ends = {(s["mix"], s["tokens"][-1]) for s in Run(file).samples if s["finish"] == "eos"}
    assert ends == {('{"b":0.5}', 259), ('{"b":0.5}', ord("x")), ('{"b":-0.5}', 259)}


def test_each_mix_is_compared_with_its_model_alone_and_its_weight_is_an_axis(with_others):
    file = with_others("sweep: {strategy: [ancestral, arithmetic], mix: {small: [-1, 0, 0.5]}}")
    Run(file)
    pairs = {row["cell"]: row["baseline"] for row in table("out/comparisons.csv")}
    assert (
        pairs["ancestral mix=small:-1"] == pairs["ancestral mix=small:0.5"] == "ancestral mix=none"
    )
    assert pairs["arithmetic mix=small:-1"] == "ancestral mix=small:-1"
    display = Display(load("out"))
    assert [cell.number("mix") for cell in display.cells] == [-1, 0, 0.5] * 2


def test_the_answer_does_not_open_with_duplicates_that_no_cell_has(with_others):
    Run(with_others("mix: {small: [0, -0.5]}\ntemperature: 5"))
    assert {each["duplicate_rate"] for each in means().values()} == {0}
    assert json.loads(Path("out/findings.json").read_text())["answer"][0]["metric"] == "distinct_2"
