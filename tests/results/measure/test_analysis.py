"""The tables, `analyze` and `score`, checked against values worked out from the samples."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    Run,
    call,
    json_lines,
    outputs,
    refused,
    table,
    tiny_tensors,
    write,
    write_tiny_model,
)

SWEEP = "strategy: [ancestral, stochastic_beam]\ntemperature: 0.4\nrepeats: 3\nevents: {letter: '[a-z]'}"


def test_the_tables_follow_from_the_samples(experiment):
    samples = pd.DataFrame(Run(experiment(SWEEP)).samples)

    def measure(one):
        text = " ".join(one["text"]).encode()
        return pd.Series(
            {
                "duplicate_rate": one["tokens"].map(tuple).duplicated().mean(),
                "perplexity": -one["model_logprob"].sum() / one["tokens"].map(len).sum(),
                "compression_ratio": len(text) / len(gzip.compress(text)),
            }
        )

    by_prompt = (
        samples.groupby(["cell", "prompt_id", "repeat"]).apply(measure).groupby(level=[0, 1]).mean()
    )
    summary = pd.read_csv("out/summary.csv").set_index(["cell", "metric"])
    comparisons = pd.read_csv("out/comparisons.csv").set_index("metric")
    for metric, values in by_prompt.items():
        means = values.groupby("cell").mean()
        for cell, mean in means.items():
            row = summary.loc[cell, metric]
            assert row["mean"] == pytest.approx(np.exp(mean) if metric == "perplexity" else mean)
            assert row["n"] == 3
        assert comparisons.loc[metric, "difference"] == pytest.approx(means.iloc[1] - means.iloc[0])

    keys = ["cell", "prompt_id", "quantity", "estimator"]
    repeats = pd.read_csv("out/estimates_per_repeat.csv").groupby(keys)["value"]
    estimates = pd.read_csv("out/estimates.csv").set_index(keys).sort_index()
    assert estimates["sd"].to_numpy() == pytest.approx(repeats.std().to_numpy())
    plain = (
        samples.query("strategy == 'ancestral' and prompt_id == '2'")["text"]
        .str.contains("[a-z]")
        .mean()
    )
    assert estimates.loc[("ancestral", 2, "event:letter", "mean"), "mean"] == pytest.approx(plain)


def test_an_interval_is_the_bootstrap_t():
    """The lengths are skewed, so a percentile, Student or mirrored interval would be far off.

    The share beyond an end that is taken from 1,999 resamples has a standard error of 0.0035.
    The limit is four times that, for false alarms of about 2e-4.
    """
    lengths = np.array([1] * 14 + [2, 2, 2, 3, 3, 4, 5, 7, 10, 16, 28])
    rows = [f"{i},{' '.join(['a'] * length)}\n" for i, length in enumerate(lengths)]
    call("analyze", write("t.csv", "prompt_id,text\n" + "".join(rows)), "--no-report")
    row = pd.read_csv("results/t/summary.csv").set_index("metric").loc["length"]

    draws = np.random.default_rng(0).choice(lengths, (200_000, len(lengths)))
    spread = np.maximum(draws.std(axis=1, ddof=1), 1e-9)
    pivots = (draws.mean(axis=1) - lengths.mean()) / spread
    for end, tail in (("ci_low", 0.025), ("ci_high", 0.975)):
        pivot = (lengths.mean() - row[end]) / lengths.std(ddof=1)
        assert (pivots > pivot).mean() == pytest.approx(tail, abs=0.014)


def test_with_one_prompt_repeats_take_its_place(experiment):
    Run(experiment(SWEEP), "limit=1", "repeats=9")
    assert {row["n"] for row in table("out/comparisons.csv") if row["metric"] == "length"} == {"9"}
    Run(experiment(SWEEP), "repeats=1")
    assert not Path("out/estimates_per_repeat.csv").exists()


def test_analyze_needs_no_model_and_takes_new_options(experiment):
    write_tiny_model("m")
    run = Run(experiment(SWEEP + "\nmodel: m"))
    options = (
        "events={digit: '\\d{1,2}'}",
        "baseline={strategy: stochastic_beam}",
        "ngram_unit=word",
    )
    expected = Run(experiment(SWEEP), *options, "model=m", out="direct")
    shutil.rmtree("m")
    call("analyze", "out", *options, "--no-report", "--out=other")
    for name in ("summary.csv", "comparisons.csv", "estimates.csv"):
        assert table(f"other/{name}") == table(expected.folder / name) != table(f"out/{name}")
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report")
    assert outputs("out") == run.bytes
    refused("analyze", "out", "seed=1", saying="no effect")


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_texts_from_another_engine(kind):
    rows = [("a", "007", "x y"), ("b", "007", "x y"), ("a", "007", "x y"), ("b", "007", "")]
    frame = pd.DataFrame(rows, columns=["cell", "prompt_id", "text"])
    text = frame.to_csv() if kind == "csv" else frame.to_json(orient="records", lines=True)
    assert "b against a" in call("analyze", write(f"texts.{kind}", text), "--no-report").out
    got = {
        (r["cell"], r["prompt_id"], r["metric"]): r["value"]
        for r in table("results/texts/per_prompt.csv")
    }
    assert [got[cell, "007", "distinct_1"] for cell in "ab"] == ["0.5", "1"]
    assert ("a", "007", "model_logprob") not in got


def test_endless_backtracking_is_stopped_and_named(experiment):
    file = experiment("max_new_tokens: 60\nstop_at_eos: false")
    refused("run", file, "events.slow=(?s)^(.|.)*(?!)", "--out=out", saying=["event slow", "limit"])
    assert Run(file).rows == 0


def test_score_agrees_with_generation_and_marks_greedy_text(experiment, tiny):
    run = Run(experiment("strategy: [greedy, ancestral]"))
    for sample, scored in zip(run.samples, json_lines(call("score", "out").out), strict=True):
        assert all(sample[key] == value for key, value in scored.items() if key != "greedy")
        assert scored["greedy"] == (
            sample["tokens"]
            == next(s for s in run.samples if s["prompt_id"] == sample["prompt_id"])["tokens"]
        )
    write("pairs.csv", "id,prompt,continuation\nq,t,he\nq,t,\n")
    scored = json_lines(call("score", "pairs.csv", f"model={tiny}").out)
    assert [(s["prompt_id"], s["tokens"]) for s in scored] == [("q", [104, 101]), ("q", [])]
    refused(
        "score",
        write("bad.csv", "prompt,continuation\na,b\nc"),
        f"model={tiny}",
        saying="bad.csv:3",
    )
    refused("score", write("bad.jsonl", {"prompt": "a"}), f"model={tiny}", saying="bad.jsonl:1")


def tiny_logprobs(weights, tokens):
    """The tiny model's forward pass, in NumPy. Row t is the distribution after token t."""

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def log_softmax(x):
        return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)

    length = len(tokens)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:length]  # [position, width]
    for layer in ("h.0", "h.1"):
        projected = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, k, v = projected.reshape(length, 3, 2, 12).transpose(1, 2, 0, 3)  # [head, position, 12]
        scores = np.where(np.tri(length), q @ k.transpose(0, 2, 1) / np.sqrt(12), -np.inf)
        mixed = (np.exp(log_softmax(scores)) @ v).transpose(1, 0, 2).reshape(length, 24)
        x = x + linear(mixed, f"{layer}.attn.c_proj")
        wide = linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        wide = wide * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3))) / 2
        x = x + linear(wide, f"{layer}.mlp.c_proj")
    return log_softmax(norm(x, "ln_f") @ weights["wte.weight"].T)


@pytest.mark.parametrize(("window", "stride"), [(64, 1), (64, 25), (64, 64), (10, 7)])
@pytest.mark.parametrize("length", [2, 65, 66, 200])
def test_perplexity_scores_each_token_but_the_first_once(tiny, window, stride, length):
    pieces = {"the": 257, "a": 97, "b": 98, "x": 120, "y": 121}
    words = ["the", *np.random.default_rng(0).choice(list(pieces), length - 1)]
    tokens = [pieces[word] for word in words]
    weights = tiny_tensors()
    scores = {}  # A token is scored in the first window that holds the token before it.
    for begin in range(0, length, stride):
        for position, logprobs in enumerate(tiny_logprobs(weights, tokens[begin : begin + window])):
            target = begin + position + 1
            if target < length:
                scores.setdefault(target, logprobs[tokens[target]])
        if len(scores) == length - 1:
            break
    logprob = sum(scores.values())

    file = write("t.txt", "".join(words))
    flags = [f"--stride={stride}"] + ([] if window == 64 else [f"--window={window}"])
    done = call("perplexity", file, *flags, f"model={tiny}", "--json")
    expected = {
        "tokens_scored": length - 1,
        "logprob": logprob,
        "perplexity": np.exp(-logprob / (length - 1)),
        "bits_per_byte": -logprob / np.log(2) / len("".join(words[1:])),
    }
    assert json.loads(done.out) == pytest.approx(expected, rel=1e-4)
