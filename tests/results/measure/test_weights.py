"""What a set's means and votes stand for, by the kind of set."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import Run, call, means, table, write

DIGITS = [{"prompt": f"prompt {i}", "reference": list("0123456789")} for i in range(10)]


def test_the_means_of_particles_use_their_weights(experiment):
    keys = "constraint: '[a-z]{1,5}'\nstrategy: smc\nsamples: 64\ness_threshold: 0\nlimit: 1"
    samples = pd.DataFrame(Run(experiment(keys), "temperature=10").samples)
    weights = np.exp(samples["log_weight"])
    length = np.average(samples["tokens"].map(len), weights=weights)
    logprob = np.average(samples["model_logprob"], weights=weights)
    assert abs(length - samples["tokens"].map(len).mean()) > 0.5
    expected = {
        "length": length,
        "model_logprob": logprob,
        "model_logprob_per_token": logprob / length,
        "perplexity": np.exp(-logprob / length),
        "eos_rate": np.average(samples["finish"] == "eos", weights=weights),
    }
    assert {name: means()["smc"][name] for name in expected} == pytest.approx(expected)


def test_the_means_of_a_set_without_replacement_say_that_they_describe_it(experiment):
    note = "describes the set, and not the distribution"
    assert note not in " ".join(Run(experiment("show: length")).done.out.split())
    run = Run(experiment("show: length\nstrategy: stochastic_beam"))
    assert note in " ".join(run.done.out.split())
    assert note in " ".join(json.loads(Path("out/findings.json").read_text())["notes"])
    assert note in " ".join(call("table", "out", "--markdown").out.split())
    assert note not in call("table", "out", "distinct_2", "--markdown").out


def test_a_search_that_ran_out_of_rows_has_no_accuracy_and_is_not_compared(experiment):
    keys = "constraint: '[0-9]{4}'\nanswer: '^.'\nevents: {digit: '[0-9]'}\nselect: vote"
    sweep = "sweep: [{strategy: astar, max_rows: 1}, {strategy: ancestral}]"
    run = Run(experiment(f"prompts: {json.dumps(DIGITS)}\n{keys}\n{sweep}"))
    search, masking = means().values()
    assert masking["accuracy"] == 1
    known = {"model_rows", "failure_rate", "normalizer_lower_bound", "normalizer_upper_bound"}
    assert set(search) == known
    assert {row["metric"] for row in table("out/comparisons.csv")} == {"model_rows", "failure_rate"}
    assert "accuracy is higher" not in run.done.out


def test_independent_draws_that_were_stopped_vote_by_their_count(experiment):
    plugin = """
import decodelab as dl

@dl.strategy(guarantee="independent", stops_early=True)
async def four_to_one(search):
    [following] = await search.next([search.root])
    order = following.logprobs.argsort()
    ranked = [int(token) for token in order if 97 <= token <= 122]
    tokens = [ranked[-1]] + [ranked[0]] * 4
    return [search.extend(search.root, following.choose(token)) for token in tokens]
"""
    write("plugin.py", plugin)
    keys = "plugins: [plugin.py]\nstrategy: four_to_one\nsamples: 8\nselect: vote\nlimit: 1"
    run = Run(experiment(f"{keys}\nmax_new_tokens: 1"))
    likeliest, *others = [sample["text"] for sample in run.samples]
    assert others == [others[0]] * 4
    assert json.loads(Path("out/selected.jsonl").read_text())["text"] == others[0] != likeliest


def test_the_vendi_score_counts_every_sequence_of_a_large_set():
    rows = [{"prompt_id": 1, "text": f"a{i} b{i} c{i} d{i}"} for i in range(300)]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    [cell] = means().values()
    assert cell["vendi"] == pytest.approx(300)
