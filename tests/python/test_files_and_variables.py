"""Stored sets are reused only while the files and variables that a plug-in read are unchanged."""

import functools
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import Run, call, outputs, write

import decodelab as dl


def force(logits, letter):
    logits[ord(letter)] += 999


def read_text():
    return Path("letter.txt").read_text()


def read_array():
    return chr(int(np.loadtxt("code.txt")))


def read_variable():
    return os.getenv("LETTER")


def read_folder():
    return next(Path("letters").iterdir()).name


@pytest.fixture
def choose(monkeypatch):
    """Puts a letter wherever the functions above look for it."""

    def put(letter):
        write("letter.txt", letter)
        write("code.txt", str(ord(letter)))
        monkeypatch.setenv("LETTER", letter)
        shutil.rmtree("letters", ignore_errors=True)
        write(f"letters/{letter}", "")

    return put


@pytest.fixture
def outcome(run):
    """The letters that a run writes, and whether it decodes anything."""

    def of_run(**keywords):
        results = run(**keywords)
        letters = "".join(sorted(set(results.samples["text"].sum())))
        return letters, results.manifest["work"]["model_rows"] > 0

    return of_run


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("read", [read_text, read_array, read_variable, read_folder])
def test_a_transform_is_decoded_again_when_what_it_read_has_changed(outcome, choose, read):
    dl.transform(lambda logits, value, history: force(logits, read()), name="mine", default=False)
    for letter, decodes in [("a", True), ("a", False), ("b", True), ("b", False), ("a", False)]:
        choose(letter)
        assert outcome(mine=True, samples=1) == (letter, decodes)


def test_a_strategy_and_a_constraint_are_too(outcome, choose):
    @dl.strategy(size="one")
    async def one_letter(search):
        [following] = await search.next([search.root])
        return [search.extend(search.root, following.choose(ord(read_variable())))]

    @dl.constraint(default=False)
    class only:
        def __init__(self, value, vocabulary):
            self.token = ord(read_text())

        def accepts(self):
            return True

        def allowed(self):
            return [self.token]

        def after(self, token):
            return self

    for letter, decodes in [("a", True), ("b", True), ("b", False)]:
        choose(letter)
        assert outcome(strategy=one_letter) == (letter, decodes)
        assert outcome(only=True, stop_at_eos=False) == (letter, decodes)


@pytest.mark.parametrize("cache", ["functools", "global"])
def test_a_cache_hides_no_file_and_stores_no_old_contents_as_new(outcome, choose, cache):
    def define():
        held = {}
        cached = functools.cache(read_text)

        def mine(logits, value, history):
            if cache == "global" and not held:
                held["letter"] = read_text()
            force(logits, held["letter"] if held else cached())

        dl.transform(mine, default=False)

    choose("a")
    define()
    outcome(mine=True, out="first")
    assert outcome(mine=True) == ("a", True)  # The file is not opened in this run.
    assert outcome(mine=True) == ("a", False)
    choose("b")
    assert outcome(mine=True)[0] == "a"  # The cache still has that.
    define()
    assert outcome(mine=True) == ("b", True)


PLUGIN = """
import functools, os, pathlib
import decodelab as dl

@functools.cache
def letter():
    return pathlib.Path(__file__).with_name("letter.txt").read_text()
letter()

@dl.transform(default=False)
def mine(logits, value, history):
    logits[ord(os.environ.get("SECRET", letter())[0])] += 999
"""


def test_other_processes_resume_and_shards_merge(experiment):
    write("lab/mine.py", PLUGIN)
    file = experiment("mine: true")
    for letter in "ab":
        write("lab/letter.txt", letter)
        for i in range(2):
            arguments = "plugins=lab/mine.py", "--out=out", f"--shard={i}/2"
            call("run", file, *arguments, env={"SLURM_ARRAY_TASK_ID": str(i)})
        call("analyze", "out", "--no-report")
        merged = outputs("out")
        whole = Run(file, "plugins=lab/mine.py")
        assert (whole.rows, whole.bytes) == (0, merged)
        assert [sample["text"] for sample in whole.samples] == [letter * 6] * 12

    shutil.copytree("lab", "copy")
    assert Run(file, "plugins=copy/mine.py").rows == 0
    write("copy/letter.txt", "c")
    assert Run(file, "plugins=copy/mine.py").samples[0]["text"] == "cccccc"
    run = Run(file, "plugins=copy/mine.py", env={"SECRET": "password"})
    assert run.samples[0]["text"] == "pppppp"
    logs = "".join(path.read_text() for path in Path("out/store/reads").rglob("*.jsonl"))
    assert "password" not in logs
    assert str(Path.cwd()) not in logs


def test_a_file_that_stays_open_counts(outcome, choose):
    for letter in "ab":
        choose(letter)
        with Path("letter.txt").open() as file:

            @dl.transform(default=False)
            def mine(logits, value, history):
                file.seek(0)
                force(logits, file.read())

            assert outcome(mine=True) == (letter, True)


@pytest.mark.filterwarnings("ignore:a remark")
def test_what_a_plugin_writes_itself_is_no_input(rows):
    @dl.transform(default=False)
    def busy(logits, value, history):
        warnings.warn("a remark", stacklevel=1)
        with Path("log.txt").open("a") as log:
            log.write(".")
        assert Path("log.txt").read_text()
        with tempfile.TemporaryDirectory() as folder:
            os.link("log.txt", f"{folder}/copy.txt")
            assert Path(folder, "copy.txt").read_text()

    assert rows(busy=True, samples=1) > 0
    assert rows(busy=True, samples=1) == 0


def test_a_file_that_changes_during_a_run_stops_it(run, choose):
    def mine(logits, value, history):
        force(logits, read_text())
        if Path("next.txt").exists():  # A rename stands for an editor in another process.
            Path("next.txt").replace("letter.txt")

    choose("a")
    write("next.txt", "b")
    dl.transform(mine, default=False)
    with pytest.raises(dl.UserError, match=r"the file letter\.txt, which changed during the run"):
        run(mine=True)
    assert set(run(mine=True).samples["text"]) == {"bbbbbb"}


def test_a_revision_stands_for_the_files_too(outcome, choose):
    def mine(logits, value, history):
        force(logits, read_text())

    dl.transform(mine, default=False, revision=1)
    choose("a")
    assert outcome(mine=True) == ("a", True)
    choose("b")
    assert outcome(mine=True) == ("a", False)
