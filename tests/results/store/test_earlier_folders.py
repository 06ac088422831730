"""A stored folder keeps the settings that it ran with, although their defaults have changed."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, Run, call, json_lines, write, write_tiny_model


def samples():
    return json_lines(Path("out/samples.jsonl").read_text())


def open_folder(name):
    shutil.copytree(ROOT / "tests/data" / name, "out")
    return samples()


@pytest.fixture
def cached_model(tmp_path, monkeypatch):
    write_tiny_model(f"hub/models--lab--tiny/snapshots/{'c0' * 20}")
    write("hub/models--lab--tiny/refs/main", "c0" * 20)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.mark.usefixtures("cached_model")
@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-marks", "format-3"])
def test_it_resumes_with_no_model_rows(name):
    before = [sample["tokens"] for sample in open_folder(name)]
    call("analyze", "out", "--no-report", "--offline")
    for _ in range(2):
        resumed = Run("out/experiment.yaml", "--offline")
        assert (resumed.rows, [sample["tokens"] for sample in resumed.samples]) == (0, before)


@pytest.mark.parametrize("with_store", [True, False])
def test_it_keeps_its_marks_and_scores_without_its_scorer_or_its_judge(with_store):
    before = open_folder("format-2-marks")
    assert any(sample["letters"] and sample["judge_logprob"] for sample in before)
    if not with_store:
        shutil.rmtree("out/store")
    for _ in range(2):
        call("analyze", "out", "--no-report", "--offline")
        assert samples() == before
    assert "to score again, add judge=lab/tiny" in Path("out/findings.txt").read_text()


@pytest.mark.parametrize("with_store", [True, False])
def test_format_3_keeps_its_budgets_forks_openings_and_divergences(with_store):
    before = open_folder("format-3")
    fields = {"forced_tokens", "fork_position", "opening_length", "token_kl", "token_top_logprobs"}
    assert fields <= {name for sample in before for name in sample}
    if not with_store:
        shutil.rmtree("out/store")
    call("analyze", "out", "--no-report", "--offline")
    assert samples() == before


@pytest.mark.parametrize("with_store", [True, False])
@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_an_analysis_writes_todays_format(name, with_store):
    open_folder(name)
    if not with_store:
        shutil.rmtree("out/store")
    for _ in range(2):
        call("analyze", "out", "--no-report")
        manifest = json.loads(Path("out/manifest.json").read_text())
        assert manifest["format_version"] == 3
        assert "summary.csv" in manifest["written"]


def test_format_1_learns_what_its_strategies_promise():
    open_folder("format-1")
    call("analyze", "out", "--no-report")
    cells = json.loads(Path("out/manifest.json").read_text())["cells"]
    assert [(cell["guarantee"], cell["subsets"]) for cell in cells] == [
        ("independent", "first"),
        ("without_replacement", "first"),
        ("marginal", "evenly_spaced"),
    ]


def test_the_earlier_defaults_do_not_ask_for_answers(experiment):
    run = Run(experiment("format_version: 2"))
    assert "answer" not in run.samples[0]
    assert "answer" in Run("e.yaml", "answer_type=text").samples[0]


def test_it_takes_the_new_defaults_when_it_is_told_to():
    open_folder("format-2-marks")
    for arguments, keys in [([], ["text", "first"]), (["format_version=3"], ["number", "auto"])]:
        call("analyze", "out", "--no-report", *arguments)
        analysis = json.loads(Path("out/manifest.json").read_text())["analysis"]
        assert [analysis["answer_type"], analysis["answer_match"]] == keys


@pytest.mark.usefixtures("cached_model")
def test_a_copy_of_its_experiment_elsewhere_has_the_new_defaults():
    assert "failed" in {sample["finish"] for sample in open_folder("format-2-marks")}
    shutil.copy("out/experiment.yaml", "mine.yaml")
    fresh = Run("mine.yaml", "--offline", out="fresh")
    assert "failed" not in {sample["finish"] for sample in fresh.samples}
    assert Run("fresh/experiment.yaml", "--offline", out="fresh").rows == 0
