"""The promises of exactness and of equal bits on real SmolLM2-135M, with prompts that start alike."""

import itertools
import json
import math
import os
import re
from collections import Counter

import pytest
from support import Run, call, count_prefixes, json_lines, precision_errors, write

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif("SANITIZED" in os.environ, reason="too slow with sanitizers"),
]

MODEL = "HuggingFaceTB/SmolLM2-135M"
CAPITALS = "The capital of Peru is Lima.\nThe capital of Kenya is Nairobi.\nThe capital of"
OPPOSITES = "The opposite of hot is cold.\nThe opposite of"
TEXTS = {
    "chile": f"{CAPITALS} Chile is",
    "tall": f"{OPPOSITES} tall is",
    "zealand": f"{CAPITALS} New Zealand is",
    "mexico": f"{CAPITALS} New Mexico is",
    "start": CAPITALS,
    "next": f"{CAPITALS} Chile is Santiago.\nThe capital of Cuba is",
}
PROMPTS = {
    name: {"id": name, "prompt": text, "reference": " not known", "choices": ["no", "not known"]}
    for name, text in TEXTS.items()
}


def experiment(names, **settings):
    return write(
        "e.yaml", {"model": MODEL, "prompts": [PROMPTS[name] for name in names]} | settings
    )


def test_bits_do_not_depend_on_other_prompts_threads_batches_or_memory():
    settings = {
        "strategy": [each["name"] for each in json.loads(call("list", "strategies", "--json").out)],
        "samples": 2,
        "max_new_tokens": 3,
        "temperature": 0.8,
        "record": ["entropy", "prompt_logprobs"],
    }
    file = experiment(PROMPTS, **settings)
    together = Run(file, "--threads=2")
    refusal = call("plan", file, "--threads=1", "--memory=1M", status=2).err
    least = re.search(r"needs (\S+) of memory", refusal)[1]
    ways = [["--threads=5", "--batch-rows=7"], ["--threads=1", f"--memory={least}"]]
    for i, flags in enumerate(ways):
        again = Run(file, *flags, out=f"way{i}")
        assert (again.bytes, again.prompts) == (together.bytes, together.prompts)
    resumed = Run(file)
    assert (resumed.rows, resumed.bytes) == (0, together.bytes)

    for names in ["mexico"], ["next", "tall"]:
        few = Run(experiment(names, **settings), out=names[0])
        for name in names:
            assert sets_of(few, name) == sets_of(together, name)


def sets_of(run, name):
    samples = [s for s in run.samples if s["prompt_id"] == name]
    assert samples
    return samples, [p for p in run.prompts if p["prompt_id"] == name]


def test_a_shared_start_takes_its_rows_once_on_several_workers():
    run = Run(experiment(PROMPTS, samples=128, max_new_tokens=1), "--threads=3")
    tokens = [prompt["tokens"] for prompt in run.prompts]
    assert run.rows == count_prefixes(tokens) < sum(map(len, tokens)) / 2


def test_log_probabilities_are_those_of_a_pass_that_shares_nothing():
    settings = {"strategy": "stochastic_beam", "samples": 2, "max_new_tokens": 3}
    run = Run(experiment(["zealand", "mexico", "next"], **settings))
    sampled = [sample["token_model_logprobs"] for sample in run.samples]

    def scored(*flags):
        return [
            line["token_model_logprobs"] for line in json_lines(call("score", "out", *flags).out)
        ]

    assert scored() == sampled
    assert scored("--no-kv-cache") == sampled
    for ours, portable in zip(sampled, scored("--backend=portable"), strict=True):
        assert ours == pytest.approx(portable, abs=1e-3)


def test_int16_is_within_its_stated_error():
    settings = "precision=int16", "kv_precision=float16"
    for setting, errors in precision_errors(MODEL, settings, passages=2).items():
        assert 0 < errors.mean() < 0.005, setting


def test_samplers_fit_the_distribution_that_a_prompt_has_alone():
    """Each sequence's count has a two-sided bound, and all together a false-alarm rate below 1e-4."""
    tree = {"top_k": 2, "max_new_tokens": 3, "temperature": 2}
    repeats = 2000
    leaves = Run(experiment(["mexico"], strategy="beam", beam_width=8, **tree), out="alone").samples
    first = {tuple(s["tokens"]): math.exp(s["sampler_logprob"]) for s in leaves}
    assert sum(first.values()) == pytest.approx(1)
    second = {y: sum(p * first[y] / (1 - p) for x, p in first.items() if x != y) for y in first}

    samplers = ["ancestral", "stochastic_beam", "coupled_ancestral", "incremental", "arithmetic"]
    names = ["zealand", "mexico"]
    run = Run(experiment(names, strategy=samplers, samples=2, repeats=repeats, **tree))
    assert run.rows <= count_prefixes(p["tokens"] for p in run.prompts) + len(names) * (2 + 4)

    def fits(strategy, index, exact):
        """Chernoff: a share q of n draws with chance p has a tail of at most exp(-n KL(q, p))."""
        wanted = "mexico", strategy, index
        counts = Counter(
            tuple(s["tokens"])
            for s in run.samples
            if (s["prompt_id"], s["strategy"], s["index"]) == wanted
        )
        assert counts.keys() <= exact.keys()
        return all(repeats * divergence(counts[y] / repeats, p) < 15 for y, p in exact.items())

    for strategy, index in itertools.product(samplers, [0, 1]):
        without_replacement = index == 1 and strategy in ("stochastic_beam", "incremental")
        assert fits(strategy, index, second if without_replacement else first), (strategy, index)
    assert not fits("ancestral", 0, dict.fromkeys(first, 1 / len(first)))


def divergence(q, p):
    return sum(a * math.log(a / b) for a, b in [(q, p), (1 - q, 1 - p)] if a > 0)
