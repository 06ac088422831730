"""What the report is drawn from, and what happens when drawing goes wrong."""

import contextlib
import html
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import PROGRAM, ROOT, call, write

import analysis
from analysis import report

# Python with a savefig that writes its process's id and its parent's to `drawing`, and hangs.
STUCK = """
import os, sys, time, matplotlib.figure
def stuck(*_, **__):
    with open("drawing", "a") as file:
        print(os.getpid(), os.getppid(), file=file)
    time.sleep(600)
matplotlib.figure.Figure.savefig = stuck
"""
# Python that draws only the first figure, to save time.
ONE_FIGURE = """
import os, resource, sys
sys.path.insert(0, sys.argv[5])
import analysis.figures
every = analysis.figures.main_drawings
analysis.figures.main_drawings = lambda *arguments: every(*arguments)[:1]
"""


def python_that_first_runs(code):
    """The environment in which the program draws with such a Python."""
    write("first.py", f"{code}\nimport sys\ndel sys.argv[:3]\nexec(sys.argv.pop(1))\n")
    script = write("python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -B first.py "$@"\n')
    script.chmod(0o755)
    return {"DECODELAB_PYTHON": str(script.resolve())}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def texts():
    """In JSON Lines, so that the program starts Python only to draw."""
    rows = [{"prompt_id": 1, "cell": cell, "text": text} for cell, text in ("ax", "ay", "bz", "by")]
    return write("t.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.fixture
def stuck(texts):
    """The program, its Python, and the two processes with which that is drawing."""
    program = subprocess.Popen(
        [PROGRAM, "analyze", texts, "--out=out", "--threads=2"],
        env=os.environ | python_that_first_runs(STUCK),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        wait_until(
            lambda: Path("drawing").exists() and Path("drawing").read_text().count("\n") == 2
        )
        first, python, second, _ = map(int, Path("drawing").read_text().split())
        yield program, python, [first, second]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)
        program.communicate()


def test_no_drawing_process_outlives_the_program(stuck):
    program, python, workers = stuck
    program.kill()
    wait_until(lambda: not any(map(is_alive, [python, *workers])))


@pytest.mark.parametrize("victim", ["worker", "python"])
def test_a_killed_process_is_named_and_ends_the_others(stuck, victim):
    program, python, workers = stuck
    os.kill(workers[0] if victim == "worker" else python, signal.SIGKILL)
    message = program.communicate(timeout=120)[1]
    assert program.returncode == 0
    assert "by signal 9" in message
    assert "matplotlib" not in message


def test_a_full_disk_is_named_and_nothing_half_written_stays(texts):
    full = ONE_FIGURE + "os.symlink('/dev/full', 'out/.report.unfinished')"
    message = call("analyze", texts, "--out=out", env=python_that_first_runs(full)).err
    assert "No space left on device" in message
    assert "matplotlib" not in message
    assert not [path for path in Path("out").rglob("*") if path.suffix in (".unfinished", ".html")]


def test_a_figure_that_does_not_fit_is_not_left_half_written(texts):
    code = ONE_FIGURE + "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    message = call("analyze", texts, "--out=out", env=python_that_first_runs(code)).err
    assert "self_bleu.svg: File too large" in message
    assert not list(Path("out/figures").glob("*"))


def test_only_a_failed_import_is_blamed_on_the_libraries(texts):
    lacking = python_that_first_runs("import sys; sys.modules['pandas'] = None")
    message = call("analyze", texts, env=lacking).err
    assert "import of pandas" in message
    assert "has matplotlib, pandas and jinja2" in message
    for python, cause in (("false", "ended with status 1"), ("./absent", "No such file")):
        message = call("analyze", texts, env={"DECODELAB_PYTHON": python}).err
        assert cause in message
        assert "matplotlib" not in message


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "main_drawings", lambda *_: [])


@pytest.mark.usefixtures("no_figures")
def test_the_page_takes_its_findings_from_data(texts):
    call("analyze", texts, "--out=out", "--no-report")
    (group,) = json.loads(Path("out/findings.json").read_text())["groups"]
    assert group["heading"] == "b against a, in 1 paired comparison"
    assert group["findings"][0] == {
        "metric": "duplicate_rate",
        "sentence": "The share of duplicates is the same.",
    }
    Path("out/findings.txt").unlink()
    page = report.write_report(analysis.load("out")).read_text()
    assert '<p class="finding">The share of duplicates is the same.</p>' in page


def test_a_folder_from_the_first_release_is_drawn_with_its_findings():
    shutil.copytree(ROOT / "tests/data/format-1", "old")
    call("analyze", "old", "--no-report")
    Path("old/findings.json").unlink()
    shutil.copy(ROOT / "tests/data/format-1/manifest.json", "old")
    page = report.write_report(analysis.load("old")).read_text()
    assert "<h1>format-1</h1>" in page
    assert Path("old/figures/distinct_2.pdf").exists()
    assert Path("old/findings.txt").read_text() in html.unescape(page)


def test_without_plotly_the_page_has_a_picture_in_place_of_its_figure(texts):
    lacking = python_that_first_runs("import sys; sys.modules['plotly'] = None")
    assert not call("analyze", texts, "--out=out", env=lacking).err
    page = Path("out/report.html").read_text()
    assert "data:image/svg+xml" in page
    assert "install plotly" in page


@pytest.mark.usefixtures("no_figures")
def test_a_users_own_table_is_never_replaced(texts, capsys):
    call("analyze", texts, "--out=out", "--no-report")
    write("out/table.tex", "mine")
    report.write_report(analysis.load("out"))
    assert "table.tex is yours, or was edited" in capsys.readouterr().err
    assert Path("out/table.md").exists()
    call("analyze", texts, "--out=out", "--no-report")
    assert Path("out/table.tex").read_text() == "mine"
    assert not Path("out/table.md").exists()
