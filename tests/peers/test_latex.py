"""The tables for a paper, through a real LaTeX."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import HOSTILE, ROOT, call, write

pytestmark = pytest.mark.skipif(
    not shutil.which("pdflatex") or not shutil.which("pdftotext"),
    reason="needs pdflatex and pdftotext",
)

LABELS = [
    HOSTILE,
    r"\input{/etc/passwd}",
    r"\end{table}\\",
    "[1em] starts as an argument",
    "* so does this",
    "50% & #1 ~a^b_c {",
    "a--b ''c'' ``d ?` \"e\"",
    "café Zoë ß 中文 😀 \u202e",
    "two\n\nparagraphs",
    "^^5cinput x",
]


def compiled(table, preamble=""):
    """The text of the PDF, and LaTeX's log."""
    write("table.tex", table)
    write(
        "paper.tex",
        r"\documentclass{article}" + preamble + r"\begin{document}\input{table}\end{document}",
    )
    command = [
        "pdflatex",
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
        "paper",
    ]
    done = subprocess.run(command, capture_output=True, check=False)
    log = Path("paper.log").read_text(errors="replace")
    assert done.returncode == 0, log
    return subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], text=True), log


def test_a_table_compiles_with_hostile_labels_and_shows_them():
    rows = [
        {"prompt_id": i, "cell": label, "text": "a b " * i, "100%_{x}$": 1e-9 * (i + number)}
        for number, label in enumerate(LABELS)
        for i in range(1, 13)
    ]
    call("analyze", write("t.json", rows), "--out=out")
    text, _ = compiled(Path("out/table.tex").read_text())
    for shown in (
        r"\input{/etc/passwd}",
        r"\end{table}",
        "[1em] starts",
        "* so does",
        "50% & #1",
        "[U+4E2D]",
    ):
        assert shown in text
    assert "root:" not in text


def test_a_long_table_is_several_floats():
    rows = [{"prompt_id": 1, "cell": f"cell{number}", "text": "a"} for number in range(150)]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    text, log = compiled(call("table", "out").out)
    assert "cell149" in text
    assert "too large" not in log


@pytest.mark.parametrize("name", ["distinct-answers", "masking", "power"])
def test_a_wide_table_shrinks_to_the_text_where_it_can(name):
    def width(preamble):
        text, log = compiled(
            (ROOT / "results/published" / name / "table.tex").read_text(), preamble
        )
        assert "Means over" in text
        assert "too large" not in log
        boxes = subprocess.check_output(["pdftotext", "-bbox", "paper.pdf", "-"], text=True)
        edges = [float(x) for x in re.findall(r'xM(?:in|ax)="([\d.]+)"', boxes)]
        return max(edges) - min(edges)

    text_width, paper_width = 345, 595  # In points.
    assert width(r"\usepackage{graphicx}") <= text_width < width("") < paper_width
