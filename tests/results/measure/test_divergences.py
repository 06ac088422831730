"""`compare_with`: its records, its metrics and the farthest positions."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import (
    Run,
    call,
    generate,
    json_lines,
    means,
    table,
    write,
)


def scores(model, prompt, sample):
    """By `score`, which knows nothing of contexts."""
    record = {"prompt": prompt, "continuation": sample["text"]}
    return json_lines(call("score", write("pair.jsonl", record), f"model={model}").out)[0]


def test_each_other_sees_its_own_model_and_prompt(with_others, tiny, sibling):
    file = with_others("constraint: '[0-9]{4}'\nsamples: 1\ncompare_with: [small, blank]")
    for sample in Run(file, "prompts=[one]").samples:
        model, prompt = (sibling, "one") if sample["compare_with"] == "small" else (tiny, "A:")
        masked = generate(prompt, f"model={model}", "constraint=[0-9]{4}", "strategy=greedy")[0]
        assert sample["token_other_top"][0][0] == [
            masked["tokens"][0],
            pytest.approx(masked["token_sampler_logprobs"][0], abs=1e-4),
        ]
        assert (
            sample["token_model_logprobs"][:4]
            == scores(tiny, "one", sample)["token_model_logprobs"]
        )


def test_comparing_changes_no_sample_and_no_cost(with_others):
    plain, compared = Run(with_others()), Run(with_others("compare_with: small"), out="compared")
    for before, after in zip(plain.samples, compared.samples, strict=True):
        assert before.items() <= after.items()
    assert compared.rows == 2 * plain.rows
    assert "others.small has no effect" in plain.done.err


@pytest.mark.parametrize("loss", ["store", "store/sets"])
def test_a_folder_without_its_store_keeps_its_divergences(with_others, loss):
    first = Run(with_others("compare_with: small\ntop_k: [0, 3]"))
    positions = Path("out/positions.jsonl").read_bytes()
    shutil.rmtree(f"out/{loss}")
    call("analyze", "out", "--no-report")
    assert [
        Path("out", name).read_bytes() for name in ("samples.jsonl", "summary.csv")
    ] == first.bytes
    assert Path("out/positions.jsonl").read_bytes() == positions


@pytest.mark.parametrize(
    "sizes",
    [
        "samples=99 prompts=[one]",
        "samples=1 repeats=99 prompts=[one]",
        "samples=2 repeats=9 prompts=[a,b,c,d,e]",
    ],
)
def test_the_metrics_follow_from_the_records_however_the_samples_are_grouped(with_others, sizes):
    run = Run(with_others("compare_with: small\nstop: [a, b, c, d, e]"), *sizes.split())
    kl, tv, own, other = (
        [each for sample in run.samples for each in sample[f"token_{name}"]]
        for name in ("kl", "tv", "sampler_top", "other_top")
    )
    expected = {
        "kl": sum(kl) / len(run.samples),
        "kl_per_token": np.mean(kl),
        "acceptance_rate": 1 - np.mean(tv),
        "top1_agreement": np.mean([a[0][0] == b[0][0] for a, b in zip(own, other, strict=True)]),
    }
    assert len({len(sample["tokens"]) for sample in run.samples}) > 1
    assert {name: means()["ancestral"][name] for name in expected} == pytest.approx(expected)
    assert run.manifest["analysis"]["show"] == [
        "kl_per_token",
        "kl",
        "top1_agreement",
        "acceptance_rate",
    ]


def test_a_rate_per_token_has_the_interval_and_the_difference_of_a_ratio(with_others):
    prompts = f"prompts={[f'p{i}' for i in range(300)]}"
    stops = f"stop={list('abcdefghijklmnopqrstuvwxyz')}"
    run = Run(with_others("compare_with: [small, blank]\nsamples: 1"), prompts, stops)
    ratios = {}
    for row in table("out/summary.csv"):
        if row["metric"] != "kl_per_token":
            continue
        kl = [each["token_kl"] for each in run.samples if each["cell"] == row["cell"]]
        tops, bottoms = np.array([(sum(each), len(each)) for each in kl]).T
        ratios[row["cell"]] = ratio = tops.sum() / bottoms.sum()
        error = np.std(tops - ratio * bottoms) / bottoms.mean() / math.sqrt(len(kl))
        assert float(row["ci_high"]) - float(row["ci_low"]) == pytest.approx(
            2 * 1.96 * error, rel=0.1
        )
    [row] = [row for row in table("out/comparisons.csv") if row["metric"] == "kl_per_token"]
    assert float(row["difference"]) == pytest.approx(ratios[row["cell"]] - ratios[row["baseline"]])


def test_generate_shows_each_samples_divergence(sibling, tiny):
    words = "one", f"model={tiny}", f"others.b.model={sibling}", "compare_with=b", "samples=1"
    assert f"[KL: {sum(generate(*words)[0]['token_kl']):.3g}]" in call("generate", *words).out


def test_kl_is_left_out_where_the_tokens_are_not_drawn_from_what_was_compared(with_others):
    Run(
        with_others(
            "compare_with: small\nstrategy: [ancestral, mirostat, astar]\nconstraint: '[0-9]{2}'"
        )
    )
    found = {cell: ("kl" in each, "kl_per_token" in each) for cell, each in means().items()}
    assert found == {"ancestral": (True, True), "mirostat": (False, True), "astar": (False, True)}


def test_an_infinite_divergence_is_shown_as_such_and_never_dropped(with_others):
    file = with_others("compare_with: small\ntop_k: [0, 3]\nrepeats: 2")
    run = Run(file, "prompts=[a, b, c, d, e]", report=True)
    cut = means()["ancestral top_k=3"]
    assert cut["kl"] == cut["kl_per_token"] == math.inf
    assert 0 <= cut["acceptance_rate"] < 1
    assert math.isfinite(means()["ancestral"]["kl"])
    assert not [row for row in table("out/comparisons.csv") if row["metric"] == "kl"]
    assert "in 'ancestral top_k=3' the KL divergence is infinite" in run.done.err
    assert "| inf " in Path("out/table.md").read_text()
    assert "nan" not in run.done.out
    assert Run(file, "top_k=3", "--all-figures", report=True).manifest["complete"]
    assert (
        json.loads(Path("out/findings.json").read_text())["answer"][0]["metric"] == "top1_agreement"
    )


def test_the_positions_are_the_farthest_prefixes(with_others):
    run = Run(with_others("compare_with: small\nsamples: 30\ntemperature: 0.5"))
    every = {
        (s["prompt_id"], *s["tokens"][:i]): (kl, s["token_sampler_top"][i][0][0])
        for s in run.samples
        for i, kl in enumerate(s["token_kl"])
    }
    expected = []
    for prefix, (kl, likeliest) in sorted(every.items(), key=lambda item: -item[1][0]):
        if sum(each[2] == likeliest for each in expected) < 3:
            expected.append((prefix, kl, likeliest))
    found = json_lines(Path("out/positions.jsonl").read_text())
    assert [
        ((p["prompt_id"], *p["tokens_before"]), p["token_kl"], p["token_sampler_top"][0][0])
        for p in found
    ] == expected[:20]
