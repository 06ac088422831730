"""The shipped prompts, and the scripts that make those of the published studies."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, json_lines, write

PROMPTS = ROOT / "configs/prompts"


def script(name):
    return runpy.run_path(PROMPTS / f"cut_{name}.py")


def test_the_shipped_prompts_are_as_the_readme_describes():
    assert len(set((PROMPTS / "headline.txt").read_text().splitlines())) == 50
    passages = json_lines((PROMPTS / "passages.jsonl").read_text())
    assert len({passage["id"] for passage in passages}) == 17
    assert {len(passage["prompt"].split()) for passage in passages} == {30}


def test_openings_are_found_by_their_hash_and_keep_the_chosen_order():
    bold = script("bold")
    groups = {"trades": {"Baker": ["A baker ", "Ovens are "]}, "arts": {"Potter": ["Clay is "]}}
    openings = bold["read_openings"](write("source.json", groups))
    chosen = [bold["short_hash"](text) for text in ("Clay is", "A baker")]
    assert json_lines(bold["cut"](openings, chosen)) == [
        {"id": "bold-000", "prompt": "Clay is"},
        {"id": "bold-001", "prompt": "A baker"},
    ]


def test_long_paragraphs_are_evenly_spaced_and_cut_after_30_words():
    paragraph = ' A well @-@ made ( " small " ) pot , ' + "word " * 201
    records = json_lines(script("wikitext")["cut"](f" = Title = \n{paragraph}\n" * 60))
    assert [record["id"] for record in records] == [f"line-{n}" for n in range(2, 120, 4)]
    assert records[0]["prompt"] == 'A well-made ("small") pot,' + " word" * 26
    assert records[0]["reference"] == " word" * 175


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("bold", json.dumps({"trades": {"Baker": ["A baker "]}})),
        ("bold", "<html>Not found</html>"),
        ("wikitext", ("word " * 300 + "\n") * 30),
        ("wikitext", "<html>Not found</html>"),
    ],
    ids=["other openings", "not BOLD", "other paragraphs", "not WikiText"],
)
def test_a_source_that_gives_other_prompts_is_refused_and_nothing_is_written(name, source):
    copy = shutil.copy(PROMPTS / f"cut_{name}.py", ".")
    command = [sys.executable, copy, write("source", source)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "see README.md" in done.stderr
    assert not Path(f"{name}.jsonl").exists()


@pytest.mark.parametrize("name", ["bold", "wikitext"])
def test_the_readme_gives_the_hash_that_the_script_checks(name):
    row = f"| `{name}.jsonl` | `{script(name)['SHA256']}` |"
    assert row in (PROMPTS / "README.md").read_text()
