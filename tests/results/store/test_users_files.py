"""Nothing that a user has made or changed in a results folder is lost."""

import json
import os
import shutil
import socket
import time
from pathlib import Path

import pytest
from support import ROOT, Run, call, means, outputs, refused, write

TEXTS = "prompt_id,cell,text\n1,a,x y\n1,a,x\n1,b,z\n"


def holders(folder, content):
    """The files under the folder that have this content."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes() == content]


def append(path, text):
    return write(path, Path(path).read_text() + text).read_bytes()


def run(*arguments, **options):
    return call("run", *arguments, "--no-report", **options)


def test_figures_and_tables_of_the_users_stay_where_they_are():
    command = "analyze", write("t.csv", TEXTS), "--out=out"
    call(*command, "show=length")
    write("out/figures/mine.pdf", "mine")
    call("plot", "out", "length", "--width=page", "--out=out/figures/length.pdf")
    call("plot", "out", "length", "--out=out/figures/other.svg")
    append("out/table.tex", "% My caption.\n")
    names = ["figures/mine.pdf", "figures/length.pdf", "figures/other.svg", "table.tex"]
    users = {name: Path("out", name).read_bytes() for name in names}

    messages = call(*command, "show=length").err
    assert "length.pdf is yours, or was edited" in messages and "damaged" not in messages
    assert Path("out/figures/length.svg").exists()
    assert {name: Path("out", name).read_bytes() for name in names} == users

    assert not call(*command, "--no-report").err
    assert {name: Path("out", name).read_bytes() for name in names} == users
    assert len(list(Path("out/figures").iterdir())) == 3
    assert not Path("out/report.html").exists() and not Path("out/table.md").exists()
    assert not Path("out/store/changed").exists()


@pytest.mark.parametrize("command", [["analyze", "out"], ["run", "e.yaml", "seed=1", "--out=out"]])
def test_an_edited_file_that_must_be_written_anew_is_kept(experiment, command):
    Run(experiment())
    write("out/report.html", "My own page.")
    names = ["summary.csv", "findings.txt", "prompts.jsonl", "manifest.json"]
    edited = {name: append(f"out/{name}", f"My note on {name}.\n") for name in names}
    call(*command, "--no-report")
    for name, content in edited.items():
        assert holders("out", content), name
        assert b"My note" not in Path("out", name).read_bytes()
    assert holders("out", b"My own page.")


def test_files_that_nobody_changed_leave_no_copies(experiment):
    Run(experiment())
    assert not call("analyze", "out", "--no-report").err
    assert not Run("e.yaml", "seed=1").done.err
    assert not Path("out/store/changed").exists()


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_folder_with_no_list_of_its_files_loses_nothing(release):
    shutil.copytree(ROOT / "tests/data" / release, "out")
    rated = Path("out/samples.jsonl").read_bytes().replace(b"}\n", b',"rating":5}\n')
    files = {
        "samples.jsonl": rated,
        "summary.csv": b"cell,metric,mean\nedited,length,1\nedited,vendi,1",
        "report.html": b"edited page",
        "table.tex": b"% Written by decodelab.\nedited table",
        "figures/mine.pdf": b"my figure",
        "figures/length.pdf": b"a figure of either of us",
        "figures/difference-vendi.svg": b"one that is out of date",
    }
    for name, content in files.items():
        write(f"out/{name}", content)
    call("analyze", "out", "--no-report")
    call("analyze", "out", "show=length")
    assert [name for name, content in files.items() if not holders("out", content)] == []
    assert Path("out/figures/mine.pdf").read_bytes() == b"my figure"
    assert Path("out/figures/length.pdf").read_bytes().startswith(b"%PDF")
    assert not Path("out/figures/difference-vendi.svg").exists()


def test_a_users_file_with_the_name_of_a_table_is_not_read(experiment):
    Run(experiment())
    write("out/efficiency.csv", "run,seconds\n1,40\n")
    assert "Report: " in call("analyze", "out").out
    assert Path("out/efficiency.csv").read_text() == "run,seconds\n1,40\n"


def test_a_manifest_cannot_list_files_outside_its_folder(experiment):
    manifest = Run(experiment()).manifest
    write(
        "out/manifest.json", manifest | {"written": {"../e.yaml": "", "figures/../../e.yaml": ""}}
    )
    call("analyze", "out", "--no-report")
    assert Path("e.yaml").exists()


@pytest.fixture
def namesakes(tiny):
    for folder, seed in [("x", 1), ("y", 2)]:
        keys = {"model": str(tiny), "prompts": ["one"], "max_new_tokens": 3, "seed": seed}
        write(f"{folder}/exp.yaml", keys)


@pytest.mark.usefixtures("namesakes")
class TestFilesWithOneName:
    @pytest.mark.parametrize("command", [["run"], ["run", "--shard=0/2"], ["submit", "--shards=2"]])
    def test_the_second_is_refused(self, command):
        run("x/exp.yaml")
        first = outputs("results/exp"), Path("results/exp/experiment.yaml").read_bytes()
        refused(*command, "y/exp.yaml", "--no-report", saying=["x/exp.yaml", "--out", "`name`"])
        assert (outputs("results/exp"), Path("results/exp/experiment.yaml").read_bytes()) == first

    def test_the_first_runs_again_in_every_way_and_keeps_its_folder(self):
        run("x/exp.yaml")
        run("x/exp.yaml", "seed=5")
        write("x/exp.yaml", json.loads(Path("x/exp.yaml").read_text()) | {"samples": 2})
        run(Path("x/exp.yaml").resolve())
        run(shutil.copy("x/exp.yaml", write("z/exp.yaml", "")))
        run("results/exp/experiment.yaml", "seed=6")
        shutil.copytree("results/exp", "copy")
        run("copy/experiment.yaml", "seed=7")
        refused("run", "y/exp.yaml", saying="holds the results of")
        run("x/exp.yaml")

    def test_a_project_can_be_copied_and_a_file_moved(self):
        run("x/exp.yaml")
        for part in ("x", "y", "results"):
            shutil.copytree(part, f"elsewhere/{part}")
        run("x/exp.yaml", "seed=5", cwd="elsewhere")
        refused("run", "y/exp.yaml", cwd="elsewhere", saying="x/exp.yaml")
        Path("x").rename("moved")
        run("moved/exp.yaml", "seed=5")

    def test_a_named_folder_is_given_over_and_keeps_the_earlier_experiment(self):
        run("x/exp.yaml")
        first = Path("results/exp/experiment.yaml").read_bytes()
        run("y/exp.yaml", "--out=results/exp")
        assert holders("results/exp", first)
        run("y/exp.yaml", "seed=5")
        refused("run", "x/exp.yaml", saying="y/exp.yaml")

    def test_a_folder_of_an_earlier_release_knows_its_file(self):
        run("x/exp.yaml")
        Path("results/exp/store/source").unlink(missing_ok=True)
        refused("run", "y/exp.yaml", saying="x/exp.yaml")
        run("x/exp.yaml", "seed=5")

    def test_texts_are_not_replaced_by_other_texts_or_by_a_run(self):
        call("analyze", write("a/exp.csv", TEXTS), "--no-report")
        call("analyze", write("a/exp.csv", TEXTS + "1,c,w\n").resolve(), "--no-report")
        other = write("b/exp.csv", TEXTS)
        refused("analyze", other, "--no-report", saying=["a/exp.csv", "--out"])
        refused("run", "x/exp.yaml", "--no-report", saying=["a/exp.csv", "--out"])
        Path("a").rename("moved")
        call("analyze", "moved/exp.csv", "--no-report")
        assert list(means("results/exp")) == ["a", "b", "c"]
        call("analyze", other, "--out=results/exp", "--no-report")


@pytest.mark.parametrize("file", ["e.yaml", "out/experiment.yaml"])
def test_an_edit_to_a_folders_experiment_is_kept(experiment, file):
    Run(experiment())
    edited = append("out/experiment.yaml", "# For the rebuttal.\nevents: {mine: e}\n")
    messages = Run(file).done.err
    [kept] = holders("out", edited)
    assert messages.count(kept.name) == 1
    assert Run(kept).manifest["analysis"]["events"] == {"mine": "e"}


def test_only_unfinished_files_that_nobody_can_be_writing_are_swept(experiment):
    Run(experiment())
    here = socket.gethostname()
    no_process = 2**22 + 1
    live = [f".1-{no_process}@other-node.unfinished", f".2-{os.getpid()}@{here}.unfinished"]
    dead = [f".3-{no_process}@{here}.unfinished", ".4-1@other-node.unfinished"]
    for name in live + dead:
        write(f"out/store/layouts/{name}", "half")
    os.utime(f"out/store/layouts/{dead[1]}", (time.time() - 2 * 86400,) * 2)
    notes = write("out/notes.unfinished", "mine")
    os.utime(notes, (0, 0))
    call("analyze", "out", "--no-report")
    assert {path.name for path in Path("out").rglob("*.unfinished")} == {*live, notes.name}
