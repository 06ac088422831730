"""Which values are paired, the p-values of small and large sweeps, and what counts as a hit."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import Run, call, table, write


def write_lines(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def length_comparisons(lengths_by_cell):
    """Each cell has one text for each prompt, of that many words."""
    records = [
        {"cell": f"c{cell}", "prompt_id": str(prompt), "text": " ".join(["a"] * length)}
        for cell, lengths in enumerate(lengths_by_cell)
        for prompt, length in enumerate(lengths)
    ]
    call("analyze", write_lines("t.jsonl", records), "--no-report")
    comparisons = pd.read_csv("results/t/comparisons.csv", float_precision="round_trip")
    return comparisons[comparisons["metric"] == "length"]


BASE = [3] * 24
LONGER = [4 + prompt % 3 for prompt in range(24)]
MIXED = [1 + prompt * 7 % 6 for prompt in range(24)]


@pytest.mark.parametrize(("cells", "flips", "extreme"), [(2, 1999, 450), (100, 20000, 4166)])
def test_small_sweeps_keep_the_p_values_of_the_first_release(cells, flips, extreme):
    rows = length_comparisons([BASE, MIXED] + [LONGER] * (cells - 1))
    assert list(rows["p_value"][:2]) == [(1 + extreme) / (1 + flips), 1 / (1 + flips)]


def test_a_large_sweep_caps_its_flips_and_bounds_the_tail():
    rows = length_comparisons([BASE, MIXED] + [LONGER] * 120)
    assert rows["p_value"].iloc[0] * 20001 == pytest.approx(1 + 4166)
    # Only two of the 2^24 choices of signs are as extreme, and the bound is tight there.
    assert rows["p_value"].iloc[1] == pytest.approx(2 / 2**24)
    assert rows["p_adjusted"].iloc[1] == pytest.approx(121 * 2 / 2**24)


@pytest.mark.parametrize("lines", [1, 3])
def test_unrelated_prompts_are_not_paired_by_line_number(tiny, lines):
    write("a.txt", "\n".join(["one", "two", "six"][:lines]))
    write("b.txt", "\n".join(["red", "tan", "sky"][:lines]))
    sweep = {"prompts": ["a.txt", "b.txt"]}
    run = Run(
        write("e.yaml", {"model": str(tiny), "max_new_tokens": 3, "repeats": 2, "sweep": sweep})
    )
    assert table("out/comparisons.csv") == []
    assert "share no prompt" in run.done.err
    assert "share no prompt" in Path("out/findings.txt").read_text()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            [{"id": 17, "prompt": "one"}, {"id": 42, "prompt": "two"}],
            [{"id": 42, "prompt": "2"}, {"id": 17, "prompt": "1"}],
        ),
        (["one", "two", "six"], ["two", "one"]),
    ],
    ids=["the same ids", "the same texts"],
)
def test_the_same_prompts_of_two_lists_are_paired(experiment, first, second):
    write("a.json", first)
    write("b.json", second)
    Run(experiment("sweep: {prompts: [a.json, b.json]}"))
    paired = table("out/comparisons.csv")
    assert {row["n"] for row in paired if row["metric"] == "length"} == {"2"}
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report")
    assert table("out/comparisons.csv") == paired


def test_a_number_is_not_hit_by_a_longer_one():
    cases = {
        (" 3.5", " 3"): "0",
        (" 1,200", " 1"): "0",
        (" 1/2", "1"): "0",
        (" 10:30", " 10"): "0",
        (" 3.5.1", " 3.5"): "0",
        (" ٣.٥", " ٣"): "0",
        (" 3.", " 3"): "1",
        (" 3, 4", " 3"): "1",
        (" 3-1", " 3"): "1",
        (" 3.5", " 3.5"): "1",
        (" Rome.5", " Rome"): "1",
    }
    records = [
        {"prompt_id": str(i), "text": text, "reference": reference}
        for i, (text, reference) in enumerate(cases)
    ]
    call("analyze", write_lines("t.jsonl", records), "--no-report")
    hits = [r["value"] for r in table("results/t/per_prompt.csv") if r["metric"] == "hit_rate"]
    assert dict(zip(cases, hits, strict=True)) == cases
