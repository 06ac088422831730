"""Marking the texts of another engine."""

import itertools
import math
import random
from collections import Counter
from pathlib import Path

import pytest
from support import ROOT, call, json_lines, means, refused, table, write


def command(rows, *arguments):
    return "analyze", write("t.json", rows), "--out=out", "--no-report", *arguments


def only_cell():
    [metrics] = means().values()
    return metrics


def question(texts, reference, **fields):
    return [{"prompt_id": "q", "text": t, "reference": reference} | fields for t in texts]


def test_pass_and_vote_are_means_over_all_subsets():
    chance = random.Random(1)
    sets = [chance.choices(["a", "b", "c", ""], k=chance.randint(1, 9)) for _ in range(40)]
    rows = [row for i, texts in enumerate(sets) for row in question(texts, "a", prompt_id=i)]
    call(*command(rows, "at=1,2,3,5,9"))
    got = {(int(r["prompt_id"]), r["metric"]): r["value"] for r in table("out/per_prompt.csv")}

    def share_of_vote(texts):
        votes = Counter(filter(None, texts))
        leaders = [answer for answer in votes if votes[answer] == max(votes.values())]
        return 1 / len(leaders) if "a" in leaders else 0

    for (i, texts), k in itertools.product(enumerate(sets), [1, 2, 3, 5, 9]):
        n = len(texts)
        if k > n:
            assert not {(i, f"{kind}_at_{k}") for kind in ("pass", "vote", "hit")} & got.keys()
            continue
        chen = 1 - math.comb(n - texts.count("a"), k) / math.comb(n, k)
        vote = sum(map(share_of_vote, itertools.combinations(texts, k))) / math.comb(n, k)
        assert float(got[i, f"pass_at_{k}"]) == pytest.approx(chen, abs=1e-12)
        assert got[i, f"hit_at_{k}"] == got[i, f"pass_at_{k}"]
        assert float(got[i, f"vote_at_{k}"]) == pytest.approx(vote, abs=1e-12)


def test_a_vote_over_last_numbers():
    texts = ["3 x 3,000 is 9,000.", "So $9000.00 in all", "#### -7", "I cannot say."]
    rows = question(texts, "3 * 3000 = 9000\n#### 9000")
    call(*command(rows, "answer_type=number", "answer_match=last", "select=vote"))
    answers = [list(row.values())[-5:] for row in table("out/answers.csv")]
    assert answers == [["9000", "0.5", "", "", "true"], ["-7", "0.25", "", "", "false"]]
    metrics = only_cell()
    assert (metrics["accuracy"], metrics["vote_accuracy"]) == (0.5, 1)
    assert not {"certified", "rows_at_1", "tokens_at_1"} & metrics.keys()


def test_a_column_of_numbers_is_a_metric_and_can_choose():
    fields = {"temperature": 0.7, "seed": 1, "variant": 2}
    rows = question("abc", "b", **fields)
    for row, reward, partly in zip(rows, [0, 5, 1], [1, 2, "high"], strict=True):
        row.update(reward=reward, partly=partly)
    call(*command(rows, "cell_field=variant", "select=best", "select_by=reward"))
    metrics = only_cell()
    assert (metrics["reward"], metrics["best_accuracy"]) == (2, 1)
    assert not {"partly", "prompt_id", *fields} & metrics.keys()
    refused(*command(rows, "select=best", "select_by=partly"), saying="no column 'partly'")


def test_likeliest_needs_log_probabilities():
    rows = question("ab", "b")
    refused(*command(rows, "select=likeliest"), saying="model_logprob")
    call(
        *command([row | {"model_logprob": i - 5} for i, row in enumerate(rows)], "select=likeliest")
    )
    assert json_lines(Path("out/selected.jsonl").read_text())[0]["text"] == "b"


def test_mbr_is_refused_above_its_limit_of_distinct_texts():
    call(*command(question([f"text {i % 1024}" for i in range(2000)], "a"), "select=mbr"))
    rows = question([f"text {i}" for i in range(1025)], "a")
    refused(*command(rows, "select=mbr"), saying=["prompt 'q'", "1025 distinct", "limit of 1024"])
    assert "mbr_accuracy" in only_cell()


def test_one_large_set_adds_no_values_of_k():
    rows = [*question("a" * 64, "a"), *(question("a", "a", prompt_id=i)[0] for i in range(2))]
    call(*command(rows))
    assert [name for name in only_cell() if name.startswith("pass_at_")] == ["pass_at_1"]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"(?m)^Verdict: (.*)$", "So\nVerdict: Oslo\nDone"),
        (r"(\w+)\.", "The capital is Oslo."),
        (r'"city": "([^"]*)"', '{"land": "Norway", "city": "Oslo"}'),
    ],
)
def test_the_patterns_of_the_manual(pattern, text):
    assert pattern in (ROOT / "docs/answers.md").read_text()
    call(*command(question([text], "Oslo"), f"answer={pattern}"))
    assert only_cell()["accuracy"] == 1
