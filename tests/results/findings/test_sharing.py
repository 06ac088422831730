"""What a user shares has the warnings that bear on it, and nothing private."""

import json
import shutil
from pathlib import Path

import pytest
from support import Run, call, json_lines, outputs, table, tiny_tensors, write, write_tiny_model

SCORER = "import decodelab as dl\n\n@dl.scorer\ndef domain(s):\n    return len(s.prompt.fields['email'])\n"
# These are for running the experiment again, and hold its paths and its whole records.
FOR_RUNNING = {"experiment.yaml", "prompts.jsonl"}


def holding(text, folder="out"):
    files = [*Path(folder).glob("*.*"), *Path(folder).glob("figures/*")]
    return {path.name for path in files if text.encode() in path.read_bytes()}


def findings(folder="out"):
    return [Path(folder, name).read_text() for name in ("findings.txt", "findings.json")]


def warnings(folder="out"):
    return json.loads(findings(folder)[1])["warnings"]


@pytest.fixture
def project():
    """An experiment that names every kind of file by a relative path."""
    write_tiny_model("lab/models/small")
    write_tiny_model("lab/models/large", tiny_tensors(seed=1))
    write("lab/questions.csv", "prompt,email\none ,ann@example.org\ntwo,bo@example.org\n")
    write("lab/scorers.py", SCORER)
    write("lab/base.yaml", "template: '{prompt}\\n'\n")
    keys = {
        "include": "base.yaml",
        "model": ["models/small", "models/large/"],
        "tokenizer": "./models/small",
        "judge": "models/large",
        "baseline": {"model": "models/large"},
        "prompts": "questions.csv",
        "max_new_tokens": 3,
        "show": ["length"],
    }
    return write("lab/e.yaml", keys)


def test_shared_files_have_paths_as_written_and_no_unused_field(project):
    run = Run(project, "plugins=lab/scorers.py", report=True)
    assert holding(str(Path.cwd())) == {"experiment.yaml"}
    assert holding("example.org") == FOR_RUNNING
    assert {sample["model"] for sample in run.samples} == {"models/small", "models/large"}
    assert {sample["domain"] for sample in run.samples} == {14, 15}
    assert {"report.html", "findings.txt"} <= holding("lab/base.yaml:1")
    page = Path("out/report.html").read_text()
    assert "lab/scorers.py" in page and "<code>models/large</code>" in page
    assert {row["baseline"] for row in table("out/comparisons.csv")} == {"ancestral model=large"}


def test_a_moved_folder_finds_its_models_from_anywhere(project, monkeypatch):
    first = Run(project)
    assert first.samples[0]["model"] == "models/small"
    shutil.move("out", write("far/away/note", "").parent)
    monkeypatch.chdir("far/away")
    again = Run("out/experiment.yaml")
    assert (again.rows, again.bytes) == (0, first.bytes)
    assert Run("out/experiment.yaml", out="fresh").bytes == first.bytes
    shutil.rmtree("out/store/judged")
    call("analyze", "out", "--no-report")
    assert outputs("out") == first.bytes
    for model in ("models/small", "../../lab/models/small"):
        call("analyze", "out", f"baseline.model={model}", "--no-report")
        assert {r["baseline"] for r in table("out/comparisons.csv")} == {"ancestral model=small"}
    assert holding(str(Path.cwd().parents[1])) == {"experiment.yaml"}


def test_score_finds_a_model_that_was_given_by_a_relative_path(experiment):
    write_tiny_model("m")
    run = Run(experiment("model: m"))
    assert run.manifest["models"][0]["model"] == "m"
    scored = json_lines(call("score", ".", cwd="out").out)
    assert [line["tokens"] for line in scored] == [sample["tokens"] for sample in run.samples]


def test_two_models_that_are_written_alike_stay_apart(experiment):
    for seed, folder in enumerate("ab"):
        write_tiny_model(f"{folder}/m", tiny_tensors(seed=seed))
        write(f"{folder}/preset.yaml", "model: m")
    run = Run(experiment("sweep: {include: [a/preset.yaml, b/preset.yaml]}"))
    assert {sample["model"] for sample in run.samples} == {"m", "m (2)"}
    assert Run("out/experiment.yaml", "--offline", out="again").bytes == run.bytes


def test_the_path_of_texts_is_as_written():
    call("analyze", write("data/t.csv", "prompt_id,text\n1,x y\n"), "show=length", "--out=out")
    assert not holding(str(Path.cwd()))
    assert "report.html" in holding("analyze data/t.csv")


@pytest.fixture
def doubtful(experiment):
    """It earns a warning when it is read, when it is planned and when it is analysed."""
    write("p.csv", "prompt\nun café \ntwo\n")
    return experiment(
        "prompts: p.csv\ntemplate: '\\n{prompt}'\nselect_by: model_logprob\nshow: length"
    )


DOUBTS = ["e.yaml:2", "ends in a space", "no selector uses it"]


def test_warnings_reach_the_findings_and_the_page_once_and_stay(doubtful):
    messages = Run(doubtful, report=True).done.err
    first = findings()
    for text in [messages, *first, Path("out/report.html").read_text()]:
        assert [text.count(doubt) for doubt in DOUBTS] == [1, 1, 1]
    assert messages.count("warning:") == first[0].count("Warning:") == 3

    for command in (["analyze", "out"], ["run", "out/experiment.yaml", "--out=out"]):
        call(*command, "--no-report")
        assert findings() == first
    shutil.rmtree("out/store")
    assert call("analyze", "out", "--no-report").err.count("warning:") == 3
    assert findings() == first


def test_shards_give_the_findings_of_one_run(doubtful):
    Run(doubtful, out="whole")
    call("run", doubtful, "--shard=0/2", "--out=out")
    call("analyze", "out", "--no-report")
    assert any("missing, for 1 prompt" in warning for warning in warnings())
    call("run", "out/experiment.yaml", "--shard=1/2", "--out=out")
    call("analyze", "out", "--no-report")
    assert findings() == findings("whole")
    assert len(warnings()) == 3


def test_a_warning_goes_when_its_cause_does(doubtful):
    Run(doubtful)
    call("analyze", "out", "select=best", "--no-report")
    assert len(warnings()) == 2
    Run(doubtful, "prompts=[a]", "template={prompt}", "select=best")
    assert warnings() == []


def test_mixed_backends_are_in_the_findings_and_repairs_are_not(experiment):
    Run(experiment())
    Run("e.yaml", "seed=0,1", "--backend=portable")
    write("out/samples.jsonl", "damaged")
    assert "damaged" in call("analyze", "out", "--no-report").err
    [warning] = warnings()
    assert "mix builds, backends or CPUs" in warning
