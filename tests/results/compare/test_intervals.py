"""Intervals and tests for shares, few prompts, rare events and cells of unlike size."""

import pandas as pd
import pytest
from support import Run, call, table, write


def analyze(rows, *arguments):
    return call("analyze", write("t.json", rows), "--out=out", "--no-report", *arguments)


def texts(cell, rights, samples):
    """`rights` has the number of right texts for each prompt."""
    return [
        {"prompt_id": prompt, "cell": cell, "text": "ab"[i >= right], "reference": "a"}
        for prompt, right in enumerate(rights)
        for i in range(samples)
    ]


def row(name, metric):
    return pd.read_csv(f"out/{name}.csv").set_index("metric").loc[metric]


def ends(name, metric):
    return list(row(name, metric)[["ci_low", "ci_high"]])


@pytest.mark.parametrize(
    ("right", "expected"), [(0, [0, 0.116]), (1, [0.0008, 0.172]), (30, [0.884, 1])]
)
def test_a_rare_outcome_gets_clopper_and_pearsons_interval(right, expected):
    rows = texts("x", [1] * right + [0] * (30 - right), 1)
    rows = [each | {"passed": int(each["text"] == "a")} for each in rows]
    analyze(rows, "events={a: a}", "select=vote")
    for metric in ("accuracy", "pass_at_1", "hit_rate", "event_a", "vote_accuracy", "passed"):
        assert ends("summary", metric) == pytest.approx(expected, abs=1e-3), metric


def test_a_scorer_that_declares_the_range_of_a_share_is_one(experiment):
    scorers = """
import decodelab as dl

@dl.scorer(range=(0, 1))
def declared(sample):
    return len(sample.text) / 1e6

@dl.scorer
def small(sample):
    return len(sample.text) / 1e6
"""
    write("scorers.py", scorers)
    Run(experiment(f"plugins: [scorers.py]\nprompts: {[f'p{i}' for i in range(30)]}"))
    assert row("summary", "declared")["ci_high"] == pytest.approx(0.116, abs=1e-3)
    assert row("summary", "small")["ci_high"] < 1e-4


def test_a_probability_that_is_tiny_by_nature_keeps_a_tiny_interval(experiment):
    prompts = [f"p{i}" for i in range(8)]
    Run(experiment(f"prompts: {prompts}\nconstraint: '[0-9]{{5}}'\nstrategy: smc"))
    assert 0 < row("summary", "normalizer")["mean"] < row("summary", "normalizer")["ci_high"] < 1e-4


@pytest.mark.parametrize("prompts", [2, 3])
def test_two_or_three_prompts_give_no_interval_in_any_table(experiment, prompts):
    Run(experiment(f"strategy: [ancestral, stochastic_beam]\nrepeats: 3\nlimit: {prompts}"))
    for name in ("summary", "comparisons", "efficiency"):
        assert {(each["ci_low"], each["ci_high"]) for each in table(f"out/{name}.csv")} == {
            ("", "")
        }


def test_prompts_that_all_agree_give_no_interval_of_no_width():
    analyze(texts("x", [1] * 10, 1))
    assert row("summary", "length")[["ci_low", "ci_high"]].isna().all()


@pytest.mark.parametrize(("samples", "prompts"), [(1, 30), (4, 12), (64, 30)])
def test_missing_a_rare_event_is_no_clear_difference(samples, prompts):
    """At a rate of 1/64, each of the first two misses it about half the time.

    So does the third, if it is as sure of its answers as greedy decoding.
    """
    analyze(texts("many", [1] * prompts, 64) + texts("few", [0] * prompts, samples))
    for metric in ("accuracy", "pass_at_1", "vote_at_1"):
        assert row("comparisons", metric)["p_adjusted"] > 0.5
        low, high = ends("comparisons", metric)
        assert low < 0 < high


def test_missing_a_rare_large_score_is_no_clear_difference():
    rows = texts("many", [1] * 30, 64) + texts("few", [0] * 30, 1)
    analyze([each | {"reward": 2 + 50 * (each["text"] == "a")} for each in rows])
    assert row("comparisons", "reward")["p_adjusted"] > 0.5


def test_a_small_gain_on_many_draws_is_clear():
    rights = [0, 10, 30, 50, 64] * 6
    more = [0, 11, 32, 51, 64] * 6
    analyze(texts("x", rights, 64) + texts("y", more, 64))
    accuracy = row("comparisons", "accuracy")
    assert accuracy["difference"] == pytest.approx(0.0125)
    assert accuracy["p_adjusted"] < 0.001
    assert 0 < accuracy["ci_low"] < accuracy["ci_high"] < 0.025


def test_the_table_and_the_figure_stop_at_a_k_that_every_prompt_has():
    wrong = [each | {"prompt_id": 11 + each["prompt_id"]} for each in texts("x", [0] * 9, 7)]
    out = analyze(texts("x", [8] * 11, 8) + wrong).out
    assert out.split()[:4] == ["cell", "accuracy", "hit_at_4", "vote_at_4"]
    assert "1.00" not in out
    assert out.count("0.55 [") == 3
