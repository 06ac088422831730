"""Real GPT-2, against the values that tests/peers/make_expected.py got from transformers."""

import itertools
import json
import math
import os
from collections import Counter

import pytest
from support import (
    GPT2,
    ROOT,
    Run,
    call,
    generate,
    json_lines,
    misfit,
    precision_errors,
    table,
    write,
)

pytestmark = pytest.mark.skipif("SANITIZED" in os.environ, reason="too slow with sanitizers")
EXPECTED = json.loads((ROOT / "tests/data/transformers.json").read_text())


def test_token_ids_equal_transformers_and_decode_to_the_same_bytes():
    texts, ids = zip(*EXPECTED["tokens"], strict=True)
    file = write("texts.txt", "<|endoftext|>".join(texts))
    got = call("tokenize", "--file", file).out
    assert got.strip() == " 50256 ".join(ids)
    assert call("tokenize", "--decode", got).stdout == file.read_bytes()


@pytest.mark.parametrize("backend", ["tuned", pytest.param("portable", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "cache",
    [[], pytest.param(["--no-kv-cache"], marks=pytest.mark.long)],
    ids=["cached", "uncached"],
)
def test_greedy_and_beam_equal_transformers(backend, cache):
    for i, case in enumerate(EXPECTED["searches"]):
        run = Run(
            write("e.yaml", case["experiment"]), f"--backend={backend}", *cache, out=f"out{i}"
        )
        assert [s["tokens"] for s in run.samples] == [s["tokens"] for s in case["samples"]]
        for got, wanted in zip(run.samples, case["samples"], strict=True):
            assert got["token_model_logprobs"] == pytest.approx(wanted["logprobs"], abs=1e-3)


def test_every_stochastic_beam_has_the_log_probabilities_of_an_uncached_pass():
    settings = {
        "strategy": "stochastic_beam",
        "temperature": 0.5,
        "beam_width": 16,
        "max_new_tokens": 10,
    }
    run = Run(write("e.yaml", {"prompts": ["The best way to learn is"]} | settings))
    scored = json_lines(call("score", "out", "--backend=portable", "--no-kv-cache").out)
    for sample, fresh in zip(run.samples, scored, strict=True):
        assert sample["token_model_logprobs"] == pytest.approx(
            fresh["token_model_logprobs"], abs=1e-3
        )


def test_int16_is_within_its_stated_error():
    settings = "precision=int16", "kv_precision=float16"
    for setting, errors in precision_errors(GPT2, settings, passages=2).items():
        assert 0 < errors.mean() < 0.005, setting


def test_samplers_fit_the_enumerated_distribution_on_one_small_tree():
    """Each of the ten fits has a false-alarm rate of about 1e-6."""
    samplers = ["ancestral", "stochastic_beam", "coupled_ancestral", "incremental", "arithmetic"]
    base = {"prompts": [EXPECTED["enumerated"]["prompt"]], "top_k": 3, "max_new_tokens": 4}
    run = Run(write("e.yaml", base | {"strategy": samplers, "samples": 2, "repeats": 2000}))
    assert run.rows <= len(run.prompts[0]["tokens"]) + 3 + 9 + 27
    first = {tuple(tokens): p for tokens, p in EXPECTED["enumerated"]["leaves"]}
    second = {y: sum(p * first[y] / (1 - p) for x, p in first.items() if x != y) for y in first}

    def drawn(strategy, index):
        own = [s for s in run.samples if (s["strategy"], s["index"]) == (strategy, index)]
        return Counter(tuple(s["tokens"]) for s in own)

    for strategy in samplers:
        distinct = strategy in ("stochastic_beam", "incremental")
        assert misfit(drawn(strategy, 0), first) < 4.75
        assert misfit(drawn(strategy, 1), second if distinct else first) < 4.75
    assert misfit(drawn("ancestral", 0), dict.fromkeys(first, 1 / 81)) > 4.75


def chance_of_winning_a_vote(answer, chances, k):
    total = 0
    for draws in itertools.product(chances, repeat=k):
        votes = Counter(draws)
        if votes[answer] == max(votes.values()):
            ties = list(votes.values()).count(votes[answer])
            total += math.prod(chances[drawn] for drawn in draws) / ties
    return total


def test_accuracy_pass_and_vote_have_the_enumerated_means():
    """An answer is a text's second word. Each of the 20 means has a false-alarm rate of 6e-7."""
    leaves = EXPECTED["enumerated"]["leaves"]
    ids = " 50256 ".join(" ".join(map(str, tokens)) for tokens, _ in leaves)
    texts = call("tokenize", "--decode", ids).out.split("<|endoftext|>")
    chances = Counter()
    for text, (_, p) in zip(texts, leaves, strict=True):
        chances[text.split()[1]] += p
    right, accuracy = chances.most_common(1)[0]
    truth = {"accuracy": accuracy}
    for k in (3, 4):
        truth[f"pass_at_{k}"] = 1 - (1 - accuracy) ** k
        truth[f"vote_at_{k}"] = chance_of_winning_a_vote(right, chances, k)

    def biases(folder):
        """In standard errors, by cell and metric."""
        return {
            (row["cell"], row["metric"]): abs(float(row["mean"]) - truth[row["metric"]])
            / ((float(row["ci_high"]) - float(row["ci_low"])) / (2 * 1.96))
            for row in table(f"{folder}/summary.csv")
            if row["metric"] in truth
        }

    keys = r"answer=\S+ (\S+)", "answer_type=exact", "at=3,4"
    experiment = {
        "prompts": [{"prompt": EXPECTED["enumerated"]["prompt"], "reference": right}],
        "strategy": ["ancestral", "coupled_ancestral", "stochastic_beam", "incremental"],
        "top_k": 3,
        "max_new_tokens": 4,
        "samples": 16,
        "repeats": 700,
    }
    run = Run(write("e.yaml", experiment), *keys)
    assert len(biases("out")) == 20
    assert max(biases("out").values()) < 5

    # Another engine's texts are taken as independent, so they get the usual formula and vote.
    distinct = [
        {"prompt_id": 1, "repeat": s["repeat"], "text": s["text"], "reference": right}
        for s in run.samples
        if s["strategy"] == "stochastic_beam"
    ]
    call("analyze", write("distinct.json", distinct), *keys, "--out=plain", "--no-report")
    assert min(biases("plain").values()) > 5


def test_one_token_kept_has_sampler_log_probability_zero():
    settings = "temperature=0.5,1e-40,0", "top_k=1", "samples=1", "max_new_tokens=5"
    samples = generate("Hello, my name is", *settings) + generate(
        "Hello, my name is", "temperature=1e-40", *settings[2:]
    )
    pair = write("p.jsonl", {"prompt": "Hello, my name is", "continuation": samples[0]["text"]})
    scored = json.loads(call("score", pair).out)
    assert {(s["sampler_logprob"], s["model_logprob"]) for s in samples} == {
        (0, scored["model_logprob"])
    }


def test_stop_strings_and_cut_characters():
    references = [" the red house stands", " a greenhouse stands", " nothing of the sort", "😀"]
    prompts = [{"prompt": "It is red ho", "reference": text} for text in references]
    file = write(
        "e.yaml",
        {"prompts": prompts, "strategy": "reference", "stop": ["d ho", "eenh"], "model": GPT2},
    )
    assert [(s["text"], s["finish"]) for s in Run(file).samples[:3]] == [
        (" the red house", "stop"),
        (" a greenhouse", "stop"),
        (" nothing of the sort", "length"),
    ]
    cut = Run(file, "max_new_tokens=1").samples[3]
    assert (cut["text"], cut["tokens"]) == ("\ufffd", [47249])


def test_a_small_support_comes_back_whole_and_says_so():
    done = call(
        "generate",
        "Hi",
        "strategy=stochastic_beam",
        "samples=8",
        "top_k=2",
        "max_new_tokens=2",
        "--json",
    )
    assert len(json_lines(done.out)) == 4
    assert "only 4 sequences" in done.err


@pytest.mark.long
def test_the_headline_sweep_shares_its_prefixes_within_its_memory():
    run = Run(ROOT / "experiments/headline.yaml", "limit=3", "--memory=1100M")
    assert run.rows <= 3 * 1600
    assert run.manifest["work"]["peak_memory_bytes"] <= 1100 * 2**20
