"""A user's own code, of every kind, through the program in tests/plugins."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import PROGRAM, ROOT, Run, call, json_lines, refused, table, write

PLUGINS = Path(PROGRAM).with_name("decodelab_plugins")
RELEASED = ROOT / "tests/data/release-1/example"


def means(folder):
    return {row["metric"]: row for row in table(f"{folder}/summary.csv")}


def test_the_example_of_the_first_release_runs_unchanged(tiny):
    program = Path(PROGRAM).with_name("decodelab_released_example")
    assert call("check", "best_of", program=program).out.count("ok") == 5
    run = Run(RELEASED / "sweep.yaml", f"model={tiny}", "eos_bonus=0,99", program=program)
    assert {s["draws"] for s in run.samples} == {None, 2, 8}
    assert {s["finish"] for s in run.samples if s["eos_bonus"] == 99} == {"eos"}
    assert "commas" in means("out")


def test_a_users_settings_are_swept_and_saved(experiment):
    file = experiment("strategy: constant\nconstant_token: [97, 98]\neos_bonus: 0.5")
    for run in [Run(file, program=PLUGINS), Run("out/experiment.yaml", out="b", program=PLUGINS)]:
        assert {(s["constant_token"], s["eos_bonus"], s["text"]) for s in run.samples} == {
            (97, 0.5, "aaaaaa"),
            (98, 0.5, "bbbbbb"),
        }


# Its tables have a built-in metric of every kind.
EVERY_KIND = """
prompts: [{prompt: one, reference: t}, {prompt: two, reference: a}]
answer: '[a-z]'
constraint: '[at][hb]'
strategy: [astar, ancestral]
samples: 4
repeats: 3
select: vote
events: {h: h}
"""


@pytest.mark.parametrize("variable", ["OWN_METRICS", "OWN_SCORERS"])
def test_a_users_metric_or_scorer_replaces_a_built_in_one_of_any_kind(experiment, variable):
    Run(experiment(EVERY_KIND), "show=worth_length")
    names = {row["metric"] for row in table("out/summary.csv")} | {"judge_logprob"}
    assert names >= {"length", "zipf", "accuracy", "pass_at_4", "failure_rate", "text_distance"}
    if variable == "OWN_SCORERS":  # A scorer cannot have the name of a column of samples.jsonl.
        names -= {"model_logprob", "sampler_logprob", "model_rows"}
        names -= {name for name in names if name.startswith("token_")}
    mine = {"program": PLUGINS, "env": {variable: " ".join(names)}}
    analysis = Run("e.yaml", out="mine", **mine).manifest["analysis"]

    for file, value, count in [("summary", "mean", 2), ("per_prompt", "value", 4)]:
        rows = table(f"mine/{file}.csv")
        for name in names:
            values = [float(row[value]) for row in rows if row["metric"] == name]
            assert values == pytest.approx([7] * count), name
    listed = json.loads(call("list", "metrics", "--json", **mine).out)
    for name in names:
        assert [each["meaning"] for each in listed if each["name"] == name] == ["Mine."]
        assert analysis["metrics"][name] == "Mine."
        words = name.replace("_", " ")
        assert analysis["display"]["metrics"][name] == {
            "heading": words,
            "phrase": words,
            "meaning": "Mine.",
            "family": "",
            "k": 0,
            "depends_on_size": False,
            "log_scale": False,
            "misleading": False,
        }
    assert not [name for name in analysis["display"]["metrics"] if name.endswith("_K")]


def test_a_metric_sees_whole_samples_with_and_without_the_store(experiment):
    Run(experiment(), program=PLUGINS)
    for _ in range(2):
        summary = means("out")
        expected = float(summary["model_logprob"]["mean"])
        assert expected < 0
        assert float(summary["token_sum"]["mean"]) == pytest.approx(expected)
        shutil.rmtree("out/store")
        call("analyze", "out", "--no-report", program=PLUGINS)


def test_a_metric_sees_the_record_and_the_settings_with_and_without_the_store(experiment):
    prompts = [{"prompt": "a", "meta": {"level": 3}}, {"prompt": "b"}]
    Run(experiment(f"prompts: {prompts}\ntemperature: [0.5, 2]"), program=PLUGINS)
    for _ in range(2):
        rows = [row for row in table("out/per_prompt.csv") if row["metric"] == "warm_level"]
        assert [(row["prompt_id"], float(row["value"])) for row in rows] == [("1", 1.5), ("1", 6)]
        shutil.rmtree("out/store")
        call("analyze", "out", "--no-report", program=PLUGINS)


def test_a_scorer_gives_a_column_and_a_metric(experiment):
    prompts = [{"prompt": "p", "reference": "abc", "letter": letter} for letter in "cbz"]
    run = Run(experiment(f"prompts: {prompts}\nstrategy: reference"), program=PLUGINS)
    assert [s["place_of_letter"] for s in run.samples] == [2, 1, None]
    mean = means("out")["place_of_letter"]
    assert (mean["mean"], mean["n"]) == ("1.5", "2")
    assert "token_sum" in call("analyze", "out", "--no-report").err
    assert means("out")["place_of_letter"] == mean


def test_a_scorer_and_a_selector_work_on_another_engines_file():
    def analyze(pick):
        record = {"prompt_id": "q", "reference": "ab", "letter": "b", "pick": pick}
        write("t.json", [record | {"text": text} for text in ["xyzb", "ab", "none"]])
        return "analyze", "t.json", "select=as_told", "--out=out", "--no-report"

    call(*analyze(1), program=PLUGINS)
    assert means("out")["place_of_letter"]["mean"] == "2"
    assert means("out")["as_told_accuracy"]["mean"] == "1"
    call(*analyze(None), program=PLUGINS)
    assert means("out")["as_told_accuracy"]["mean"] == "0"
    assert json_lines(Path("out/selected.jsonl").read_text())[0]["text"] is None
    refused(*analyze(3), program=PLUGINS, saying="as_told chose index 3 in a set of 3")


@pytest.mark.parametrize("with_store", [True, False])
def test_a_metric_that_the_program_lacks_is_named(experiment, with_store):
    Run(experiment(), program=PLUGINS)
    if not with_store:
        shutil.rmtree("out/store")
    assert "token_sum" not in call("analyze", "out", "--no-report", program=PLUGINS).err
    assert "token_sum" in call("analyze", "out", "--no-report").err


@pytest.mark.parametrize("variable", ["STRATEGY_FINGERPRINT", "TRANSFORM_FINGERPRINT"])
def test_a_stated_fingerprint_stands_for_the_code(experiment, variable):
    program = Path(shutil.copy(PLUGINS, "mylab")).resolve()
    file = experiment("strategy: constant\neos_bonus: 1")
    stated = {"STRATEGY_FINGERPRINT": "a", "TRANSFORM_FINGERPRINT": "a"}
    assert Run(file, program=program, env=stated).rows > 0
    assert Run(file, program=program, env=stated | {variable: "b"}).rows > 0
    with program.open("ab") as binary:
        binary.write(b"rebuilt")
    assert Run(file, program=program, env=stated).rows == 0
    assert Run(file, program=program, env=stated | {variable: ""}).rows > 0


def test_an_empty_set_is_stored_and_counted(experiment):
    prompts = [{"prompt": p, "reference": r} for p, r in zip("abcd", "-x--", strict=True)]
    file = experiment(f"strategy: choosy\nprompts: {prompts}")
    first = Run(file, program=PLUGINS)
    assert [s["prompt_id"] for s in first.samples] == ["2"]
    assert first.manifest["complete"]
    hit_rate = means("out")["hit_rate"]
    assert (hit_rate["mean"], hit_rate["n"]) == ("0.25", "4")
    assert Run(file, program=PLUGINS).rows == 0

    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report", program=PLUGINS)
    assert means("out")["hit_rate"] == hit_rate
    assert Run(file, program=PLUGINS).rows == 0


def test_a_shared_library_of_the_program_counts_as_its_code(experiment):
    linked = call(PLUGINS, program="ldd").out
    library = Path(shutil.copy(re.search(r"libz\.so\.1 => (\S+)", linked)[1], "libmine.so"))
    options = {"program": PLUGINS, "env": {"LD_PRELOAD": str(library.resolve())}}
    file = experiment("eos_bonus: 1")
    assert Run(file, **options).rows > 0
    assert Run(file, **options).rows == 0
    with library.open("ab") as binary:
        binary.write(b"rebuilt")
    assert Run(file, **options).rows > 0
