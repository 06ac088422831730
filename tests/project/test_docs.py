"""The manual: its links lead somewhere, its commands run, and its findings are those published."""

import csv
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, call, write

PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *ROOT.glob("configs/*/README.md"),
]
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
STUDIES = [folder.name for folder in ROOT.glob("results/published/*")]
# These take minutes, so they are only planned.
SLOW = [f"experiments/{name}.yaml" for name in [*STUDIES, "arithmetic", "budgets", "forks"]]
# These are run on a few prompts.
LARGE = re.compile(r"experiments/(facts|chat|constraints|instruct|precision)|precision=")
# By their start: the commands that other tests run, since they install something, need PyTorch or
# take minutes.
RUN_ELSEWHERE = {
    "./dev test": ".ci/run",
    "build/bin/decodelab_tests": "tests/results/stats/coverage_test.cc",
    "pip install": "tests/packaging/test_wheel.py",
    "./dev pack": "tests/packaging/test_wheel.py",
    "python check.py": "tests/packaging/test_wheel.py",
    "./dev install": "tests/packaging/test_install.py",
    "./dev exec cmake": "tests/packaging/test_install.py",
    "/tmp/mylab/mylab": "tests/decoding/test_example.py",
    './decodelab generate "Hello" model=mine.pt': "tests/peers/test_torchscript.py",
}
WITH_OWN_TESTS = {
    "harness.md": "tests/peers/test_harness_model.py",
    "recipes.md": "tests/project/test_recipes.py",
    "transformers.md": "tests/packaging/test_checkout.py",
}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", BLOCK.sub("", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists(), f"there is no {file}"
        assert not anchor or anchor in anchors(target), f"{file} has no heading {anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


@pytest.mark.parametrize(("page", "test"), WITH_OWN_TESTS.items())
def test_a_page_that_is_not_run_here_is_read_by_its_own_test(page, test):
    assert f"docs/{page}" in (ROOT / test).read_text()


def published_intervals(study):
    """With either sign, since a sentence may say "lower by"."""
    for name, column in [
        ("summary", "mean"),
        ("comparisons", "difference"),
        ("equal_cost", "difference"),
        ("efficiency", "worth"),
    ]:
        path = ROOT / "results/published" / study / f"{name}.csv"
        for row in csv.DictReader(path.read_text().splitlines()) if path.exists() else []:
            mean, low, high = (float(row[key] or "nan") for key in (column, "ci_low", "ci_high"))
            yield mean, low, high
            yield -mean, -high, -low
            if row.get("metric") == "tokens_at_64":  # For one draw.
                yield mean / 64, low / 64, high / 64


def rounds_to(numbers, texts):
    return all(
        round(number, len(text.partition(".")[2])) == float(text)
        for number, text in zip(numbers, texts, strict=True)
    )


def test_each_interval_of_the_findings_is_in_the_tables_of_its_study():
    sections = (ROOT / "docs/findings.md").read_text().replace("−", "-").split("\n## ")[1:]
    named = []
    for section in sections:
        studies = re.findall(r"run experiments/(\S+)\.yaml", section)
        named += studies
        known = [numbers for study in studies for numbers in published_intervals(study)]
        claims = re.findall(r"(-?[\d.]+)\*? \[(-?[\d.]+), (-?[\d.]+)\]", section)
        assert claims
        assert [c for c in claims if not any(rounds_to(numbers, c) for numbers in known)] == []
    assert sorted(named) == sorted(STUDIES)


def affordable(line):
    """The command as it is, or else in a form that checks it without minutes, a GPU or a cluster."""
    program, command, *words = shlex.split(line, comments=True)
    if "--device" in words:
        command, words = "submit", [*words, "--shards=1"]
    if command == "submit":
        words.insert(1, "--dry-run")
    elif command == "run" and words[0] in SLOW:
        command = "plan"
        if "degeneration" in line and "prompts=" not in line:
            words.append("prompts=configs/prompts/passages.jsonl")
    elif command == "run" and LARGE.search(line):
        words.append("limit=3")
    assert program in ("decodelab", "./decodelab"), f"no test runs: {line}"
    return [command, *words]


def run_line(line):
    """Returns what it printed."""
    if covering := [test for start, test in RUN_ELSEWHERE.items() if line.startswith(start)]:
        assert (ROOT / covering[0]).exists()
        return ""
    if line.startswith("python3 configs/"):
        return subprocess.check_output([sys.executable, *shlex.split(line, comments=True)[1:]])
    if line.startswith("./dev bench"):
        arguments = [*shlex.split(line)[2:], "--dry-run"]
        return subprocess.check_output(
            [sys.executable, ROOT / "tests/benchmarks/compare.py", *arguments],
            env=os.environ | {"DECODELAB_CACHE": "."},
        )
    return call(*affordable(line)).out


def shape(output):
    """Another kind of CPU may round differently, and so give other numbers."""
    return re.sub(r"-?\d[\d.]*(e-\d+)?|\*", "", output).split()


def start_lab():
    call("init", ".")
    Path("configs/prompts/wikitext.jsonl").unlink(missing_ok=True)


@pytest.mark.long
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "```" in p.read_text() and p.name not in WITH_OWN_TESTS],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_commands_of_a_page_run_and_print_what_it_shows(page):
    start_lab()
    script = ""
    for name, language, text in BLOCK.findall(page.read_text()):
        if file := name or re.match(r"(?:# (\S+\.\w+)\n)?", text)[1]:
            write(file, text)
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                run_line(line)
        elif language == "console":
            line, shown = text.removeprefix("$ ").split("\n", 1)
            assert shape(run_line(line)) == shape(shown)
        elif language == "python" and (script or "import decodelab" in text):
            script += text
    subprocess.run([sys.executable, write("page.py", script)], check=True)


@pytest.mark.long
def test_the_examples_of_the_help_run():
    start_lab()
    for command in re.findall(r"^  ([a-z]+) ", call("--help").out, re.MULTILINE):
        for line in re.findall(r"^  (decodelab .*)", call(command, "--help").out, re.MULTILINE):
            run_line(line)
