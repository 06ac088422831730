"""The shipped prompts, and the script that makes those of the study of degeneration."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, json_lines, write

PROMPTS = ROOT / "configs/prompts"
SCRIPT = PROMPTS / "cut_wikitext.py"


def test_the_shipped_prompts_are_as_the_readme_describes():
    assert len(set((PROMPTS / "headline.txt").read_text().splitlines())) == 50
    passages = json_lines((PROMPTS / "passages.jsonl").read_text())
    assert len({passage["id"] for passage in passages}) == 17
    assert {len(passage["prompt"].split()) for passage in passages} == {30}


def test_long_paragraphs_are_evenly_spaced_and_cut_after_30_words():
    paragraph = ' A well @-@ made ( " small " ) pot , ' + "word " * 201
    records = json_lines(runpy.run_path(SCRIPT)["cut"](f" = Title = \n{paragraph}\n" * 60))
    assert [record["id"] for record in records] == [f"line-{n}" for n in range(2, 120, 4)]
    assert records[0]["prompt"] == 'A well-made ("small") pot,' + " word" * 26
    assert records[0]["reference"] == " word" * 175


@pytest.mark.parametrize(
    "source",
    [("word " * 300 + "\n") * 30, "<html>Not found</html>"],
    ids=["other paragraphs", "not WikiText"],
)
def test_a_source_that_gives_other_prompts_is_refused_and_nothing_is_written(source):
    command = [sys.executable, shutil.copy(SCRIPT, "."), write("source", source)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "see README.md" in done.stderr
    assert not Path("wikitext.jsonl").exists()


def test_the_readme_gives_the_hash_that_the_script_checks():
    row = f"| `wikitext.jsonl` | `{runpy.run_path(SCRIPT)['SHA256']}` |"
    assert row in (PROMPTS / "README.md").read_text()
