"""Constraints and powers, from an experiment file to the tables."""

import json
import math
import re
import shutil
from pathlib import Path

import pytest
from support import (
    HOSTILE,
    PROGRAM,
    ROOT,
    Run,
    call,
    generate,
    means,
    outputs,
    refused,
    table,
    write,
)

PLUGINS = Path(PROGRAM).with_name("decodelab_plugins")

# Masking fails wherever it starts on the second choice, for which six tokens are too few.
MIXED = """
constraint: '[1-3]{2}|[a-h]{9}'
repeats: 2
strategy: [ancestral, stochastic_beam, astar, astar_distinct, best_first, smc, mcmc]
"""


def estimators(folder, quantity):
    found = {}
    for row in table(f"{folder}/estimates.csv"):
        if row["quantity"] == quantity:
            found.setdefault(row["strategy"], set()).add(row["estimator"])
    return found


def test_each_strategy_saves_its_fields_and_has_its_estimators(experiment):
    run = Run(experiment(MIXED), "constraint=[0-3]{2}[.!]|t[a-z]+")
    assert run.manifest["format_version"] == 3
    fields = {"log_target", "log_weight", "gumbel", "out_of_rows", "log_upper_bound"}
    search = {"log_target", "out_of_rows", "log_upper_bound"}
    assert {s["strategy"]: fields & s.keys() for s in run.samples} == {
        "ancestral": {"log_target", "log_weight"},
        "stochastic_beam": {"log_target", "log_weight", "gumbel"},
        "astar": search | {"gumbel"},
        "astar_distinct": search | {"gumbel"},
        "best_first": search,
        "smc": {"log_target", "log_weight"},
        "mcmc": {"log_target"},
    }
    for sample in run.samples:
        assert re.fullmatch("[0-3]{2}[.!]|t[a-z]+", sample["text"])
        assert sample["log_target"] == pytest.approx(sample["model_logprob"], abs=1e-6)

    bounds = {"lower_bound", "upper_bound"}
    assert estimators("out", "normalizer") == {
        "ancestral": bounds | {"importance"},
        "stochastic_beam": bounds,
        "astar": bounds | {"arrival"},
        "astar_distinct": bounds | {"arrival"},
        "best_first": bounds,
        "smc": bounds | {"smc"},
        "mcmc": bounds,
    }
    assert estimators("out", "entropy").keys() == {"ancestral", "stochastic_beam"}
    assert estimators("out", "length")["astar_distinct"] == {"arrival"}
    with_mass = {cell for cell, metrics in means().items() if "mass_covered" in metrics}
    assert with_mass == {"ancestral", "stochastic_beam"}
    assert "normalizer" in run.done.out


def test_a_failed_sequence_is_wrong_and_no_metric_or_selector_sees_it(experiment):
    prompts = "prompts: [{prompt: one, reference: '1'}]\nanswer: '[0-9]'\nselect: likeliest"
    run = Run(experiment(MIXED + prompts), "strategy=ancestral", "samples=40", "repeats=1")
    failed = [s for s in run.samples if s["finish"] == "failed"]
    allowed = [s for s in run.samples if s["finish"] != "failed"]
    assert len(failed) > 4
    assert len(allowed) > 0
    assert {(s["log_target"], s["log_weight"], s["answer"], s["correct"]) for s in failed} == {
        (None, None, None, False)
    }
    metrics = means()["ancestral"]
    assert metrics["failure_rate"] == pytest.approx(len(failed) / 40)
    assert metrics["accuracy"] == pytest.approx(sum(s["text"][0] == "1" for s in allowed) / 40)
    assert metrics["length"] == pytest.approx(sum(len(s["tokens"]) for s in allowed) / len(allowed))
    assert metrics["normalizer"] == pytest.approx(
        sum(math.exp(s["log_weight"]) for s in allowed) / 40
    )
    chosen = json.loads(Path("out/selected.jsonl").read_text())
    assert chosen["text"] == max(allowed, key=lambda s: s["model_logprob"])["text"]
    assert f"{len(failed)} of 40 sequences failed" in run.done.err
    assert "have no answer" not in run.done.err
    call("analyze", "out/samples.jsonl", "--out=texts", "--no-report")
    assert means("texts") == means()


def test_a_search_that_runs_out_of_rows_says_so_everywhere(experiment):
    file = experiment(MIXED + f"forbid: {json.dumps([re.escape(HOSTILE), 'x'])}")
    run = Run(file, "strategy=astar", "max_rows=1", "repeats=1", report=True)
    assert run.samples == []
    empty = run.manifest["files"]["empty_sets"]
    assert [(s["model_rows"], s["out_of_rows"], s["log_lower_bound"]) for s in empty] == [
        (1, True, None)
    ] * 6
    assert all(s["log_upper_bound"] < 0 for s in empty)
    assert [cell["failure_rate"] for cell in means().values()] == [1, 1]
    arrivals = [r["mean"] for r in table("out/estimates.csv") if r["estimator"] == "arrival"]
    assert arrivals == [""] * 6
    for text in (
        run.done.err,
        Path("out/findings.txt").read_text(),
        Path("out/report.html").read_text(),
    ):
        for words in ("6 of 6 sets ran out of rows", "between 0 and", "strategy: smc"):
            assert words in " ".join(text.split())
    assert "fewer sequences exist" not in run.done.err
    assert "\x1b" not in run.done.out + run.done.err
    assert "<script>window" not in Path("out/report.html").read_text()


def test_a_cell_with_some_sets_out_of_rows_has_bounds_and_no_estimate(experiment):
    """The sets that finish are those whose draws came early, and their mean is too high."""
    run = Run(experiment(MIXED), "strategy=astar", "max_rows=8,100", "repeats=20", "limit=1")
    cut, whole = means().values()
    assert 0 < cut["failure_rate"] < 1
    assert "normalizer" not in cut
    assert cut["normalizer_lower_bound"] < whole["normalizer"] < 2 * cut["normalizer_upper_bound"]
    assert [r["cell"] for r in table("out/per_prompt.csv") if r["metric"] == "normalizer"] == [
        "astar max_rows=100"
    ]
    assert "normalizer_upper_bound" in run.done.out


def test_an_event_counts_as_accuracy_does_where_every_particle_failed(experiment):
    keys = "prompts: [{prompt: one, reference: ['1', '2', '3']}]\nanswer: '^.'\nevents: {one: '^[1-3]'}"
    overrides = "strategy=smc", "repeats=60", "samples=4"
    Run(experiment(MIXED + keys), *overrides)
    assert 0 < means()["smc"]["event_one"] == means()["smc"]["accuracy"] < 1


def test_a_cell_is_compared_only_with_a_baseline_that_has_its_target(experiment):
    Run(experiment("strategy: [ancestral, smc]\npower: [1, 2]\nforbid: [~, a]"))
    pairs = {(row["cell"], row["baseline"]) for row in table("out/comparisons.csv")}
    assert len(pairs) == 4
    assert all(cell.replace("smc", "ancestral") == baseline for cell, baseline in pairs)


def test_an_empty_field_and_an_impossible_stop_are_pointed_out(experiment, tiny):
    file = experiment("prompts: [{prompt: a, unit: ''}]\nconstraint: '[0-9]{unit}'")
    assert "the field 'unit' of prompt '1' is empty" in Run(file).done.err
    keys = "generate", "a", f"model={tiny}", r"constraint=1\.5", "stop=."
    for strategy, words in (
        ("astar", "no allowed text is possible"),
        ("smc", "every sequence failed"),
    ):
        warning = call(*keys, f"strategy={strategy}").err
        assert words in warning
        assert "the stop strings" in warning


def test_everything_survives_the_store_and_the_samples_file(experiment):
    file = experiment(MIXED)
    first = Run(file, "max_rows=0,8,100")
    assert {s.get("out_of_rows") for s in first.samples} == {None, True, False}
    assert "failed" in {s["finish"] for s in first.samples}
    estimates = Path("out/estimates.csv").read_bytes()
    assert (
        Run(file, "max_rows=0,8,100", "--threads=1", "--batch-rows=3", out="other").bytes
        == first.bytes
    )

    resumed = Run(file, "max_rows=0,8,100")
    assert (resumed.rows, resumed.bytes) == (0, first.bytes)
    shutil.rmtree("out/store/sets")
    restored = Run(file, "max_rows=0,8,100")
    assert (restored.rows, restored.bytes) == (0, first.bytes)
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report")
    assert (outputs("out"), Path("out/estimates.csv").read_bytes()) == (first.bytes, estimates)


def test_records_behind_a_damaged_one_are_found(experiment):
    file = experiment("constraint: '[ab]{2}'\nstrategy: astar\nrepeats: 4")
    first = Run(file)
    [sets] = Path("out/store/sets").iterdir()
    data = bytearray(sets.read_bytes())
    data[data.index(b"samples") + 30] ^= 0xFF
    sets.write_bytes(data)
    Path("out/samples.jsonl").unlink()
    assert "11 of 12 sets done" in call("plan", file, "--out=out").out
    assert Run(file).bytes == first.bytes


def is_unbiased(row):
    """The stored tables also have estimates from searches that ran out of rows, and means of
    particles without their weights. test_weights.py has the right values of those."""
    metric = row.get("metric", "")
    if row["max_rows"] in ("0", "18"):
        return metric in ("model_rows", "failure_rate") or "bound" in metric + row.get(
            "estimator", ""
        )
    if metric == "vendi":  # Its last digit depends on how the eigenvalues are found.
        return False
    weighted = ("model_logprob", "sampler_logprob", "model_logprob_per_token", "perplexity")
    return row["strategy"] != "smc" or metric not in weighted


def test_a_stored_folder_of_format_2_opens_whole():
    shutil.copytree(ROOT / "tests/data/format-2", "out")
    stored = outputs("out"), Path("out/estimates.csv").read_bytes()
    for name in ("samples.jsonl", "summary.csv", "estimates.csv"):
        Path("out", name).unlink()
    call("analyze", "out", "--no-report")
    assert outputs("out")[0] == stored[0][0]
    # Later releases may add rows, and another processor may round them otherwise.
    for name, before in (("summary.csv", stored[0][1]), ("estimates.csv", stored[1])):
        now = {name_of(row): row["mean"] for row in table(f"out/{name}")}
        for row in filter(is_unbiased, table(write("before.csv", before))):
            assert float(now[name_of(row)] or "nan") == pytest.approx(
                float(row["mean"] or "nan"), nan_ok=True, abs=0
            )


def name_of(row):
    return tuple(row.get(key) for key in ("cell", "prompt_id", "metric", "quantity", "estimator"))


def test_results_without_a_target_have_none_of_its_fields(experiment):
    run = Run(experiment("power: 1\nconstraint: ''"))
    assert "log_target" not in run.samples[0]
    assert run.bytes == Run(experiment(), out="plain").bytes


def test_a_field_is_literal_and_part_of_the_key(tiny):
    def run(second):
        write("p.csv", f"prompt,Word\none,1.50\ntwo,{second}\n")
        keys = {"model": str(tiny), "prompts": "p.csv", "template": "Q: {prompt}", "samples": 1}
        return Run(write("e.yaml", keys | {"constraint": "{word}={prompt}"}))

    first = run("a+")
    assert [s["text"] for s in first.samples] == ["1.50=one", "a+=two"]
    changed = run("(b")
    assert [s["text"] for s in changed.samples] == ["1.50=one", "(b=two"]
    assert 0 < changed.rows < first.rows
    assert Run("out/experiment.yaml", out="again").bytes == changed.bytes
    Path("out/samples.jsonl").unlink()
    call("analyze", "out", "--no-report")
    assert outputs("out") == changed.bytes


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("constraint: '[0-9'", ["constraint: the pattern '[0-9' is wrong at character 4"]),
        ("forbid: '(a)\\1'", ["forbid:", "a back-reference at character 3"]),
        ("constraint: 'a^b'", ["matches nothing", "character 1"]),
        ("constraint: '[0-9]{7}'", ["needs at least 7 tokens, but max_new_tokens is 6"]),
        ("constraint: '{city}'", ["no column 'city', which the constraint names"]),
        ("constraint: '{prompt}{3}'", ["prompt '1'", "needs at least 9 tokens"]),
        ("power: 0.5", ["power", "[1, 1000000]"]),
    ],
)
def test_a_target_that_cannot_be_met_is_refused_before_decoding(experiment, line, saying):
    refused("run", experiment(line), "--out=out", saying=saying)
    assert not Path("out").exists()


def test_a_comma_is_part_of_a_pattern_and_a_list_sweeps(experiment):
    run = Run(experiment("forbid: [~, 'a,']"), "constraint=[a,]{2,3}")
    assert {s["cell"] for s in run.samples} == {"ancestral", "ancestral forbid='a,'"}
    assert {s["constraint"] for s in run.samples} == {"[a,]{2,3}"}


def test_the_pattern_that_the_warning_shows_lets_sequences_stop(experiment):
    file = experiment("stop: [\"\\n\"]\nsamples: 16\nconstraint: '[ab]'")
    advised = re.search("write the constraint as (.*)", Run(file).done.err)[1]
    run = Run(file, f"constraint={advised}")
    assert "warning" not in run.done.err
    assert "stop" in {s["finish"] for s in run.samples}


def test_generate_shows_weights_failures_and_the_normalizer(tiny):
    keys = f"model={tiny}", "constraint=[ab]{2}|c{9}", "max_new_tokens=3", "samples=16"
    assert "[failed]" in call("generate", "one", *keys).out
    assert "[weight: " in call("generate", "one", *keys, "strategy=smc").out
    exact = sum(math.exp(s["log_target"]) for s in generate("one", *keys, "strategy=best_first"))
    done = call("generate", "one", *keys, "strategy=astar_distinct")
    assert f"The normalizer is estimated at {exact:.4g}, and certainly between" in done.out
    assert "only 4 sequences exist" in done.err
    tiny_mass = call("generate", "one", *keys, "strategy=astar", "power=1000").out
    assert re.search(r"estimated at [\d.]+e-\d{4}", tiny_mass)


def test_a_parameter_without_its_transform_is_pointed_out(experiment):
    run = Run(experiment("dry_base: [2, 3]"))
    assert "dry_base is set, but has no effect unless dry_multiplier is too" in run.done.err
    swept = Run(experiment("xtc_threshold: [0.05, 0.2]\nxtc_probability: [0, 0.5]"))
    assert len(means()) == 3
    assert "warning" not in swept.done.err


def test_a_plug_in_constraint_reads_fields_and_is_redone_when_its_code_changes(experiment):
    file = experiment("prompts: [{prompt: a, own: xy}, {prompt: b, own: z}]\nletters_of: own")

    def run(fingerprint):
        env = {"CONSTRAINT_FINGERPRINT": fingerprint}
        return Run(file, "strategy=smc", "forbid=xx", program=PLUGINS, env=env)

    first = run("1")
    for sample in first.samples:
        assert re.fullmatch("(?!.*xx)[xy]*" if sample["prompt_id"] == "1" else "z*", sample["text"])
    assert run("1").rows == 0
    assert run("2").rows == first.rows
    call("analyze", "out", "--no-report")
    assert means()["smc"]["normalizer"] > 0
