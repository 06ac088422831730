"""The distance of a cell from its target, and the worth of its samples, against enumeration."""

import math
import statistics
from collections import Counter, defaultdict

import pytest
from support import Run, call, means, refused, table

# "the" has three spellings, and masking fails on the last choice.
TARGET = "constraint: 'the|th[a-c]|a[a-c]{4}'\nmax_new_tokens: 3\nprompts: [one]\ntemperature: 3\n"


def true_distances(samples):
    """From a sample without replacement that holds every sequence that masking can give."""
    allowed = [sample for sample in samples if sample["finish"] != "failed"]
    normalizer = sum(math.exp(sample["log_target"]) for sample in allowed)
    distances = {}
    for unit, outcome in [("token", lambda s: tuple(s["tokens"])), ("text", lambda s: s["text"])]:
        gaps = Counter()
        for sample in samples:
            failed = sample["finish"] == "failed"
            target = 0 if failed else math.exp(sample["log_target"]) / normalizer
            gaps[None if failed else outcome(sample)] += (
                math.exp(sample["sampler_logprob"]) - target
            )
        distances[unit] = sum(map(abs, gaps.values())) / 2
    return distances


def test_the_distance_of_masking_is_that_of_enumeration(experiment):
    whole = Run(experiment(f"{TARGET}strategy: stochastic_beam\nsamples: 200"), out="whole").samples
    assert sum(math.exp(sample["sampler_logprob"]) for sample in whole) == pytest.approx(1)
    truth = true_distances(whole)
    assert truth["token"] > 0.2

    draws = 8000
    Run(experiment(f"{TARGET}strategy: [astar, ancestral]\nsamples: {draws // 4}\nrepeats: 4"))
    cells = means()
    # Either estimate is a difference of two shares, so its standard error is at most this.
    error = math.sqrt(2 * 0.25 / draws)
    for unit, distance in truth.items():
        for name in (f"{unit}_distance", f"{unit}_distance_upper"):
            assert cells["astar"][name] == 0
            assert cells["ancestral"][name] == pytest.approx(distance, abs=5 * error)


def test_spellings_of_one_text_differ_only_over_tokens(experiment):
    text = "constraint: the\nmax_new_tokens: 4\nprompts: [one]\ntemperature: 3\n"
    run = Run(
        experiment(f"{text}strategy: [astar, ancestral]\nsamples: 100\nrepeats: 10"),
        "show=token_distance,text_distance",
    )
    assert "token_distance has too little data to tell" in run.done.out  # It is of one prompt.
    masking = means()["ancestral"]
    assert masking["text_distance_upper"] == pytest.approx(0, abs=1e-9)
    assert masking["token_distance"] > 0.2


def test_the_order_of_the_cells_changes_no_distance(experiment):
    file = experiment(f"{TARGET}repeats: 4")
    Run(file, "strategy=astar,smc", "prompts=[one, two]", out="first")
    Run(file, "strategy=smc,astar", "prompts=[one, two]", out="last")
    assert means("first")["smc"]["token_distance"] == means("last")["smc"]["token_distance"]


def test_a_distance_needs_repeats_and_exact_draws_of_the_same_target(experiment):
    file = experiment(f"{TARGET}strategy: [astar, smc]\nshow: text_distance")
    refused("plan", file, saying="repeats above 1, and a cell of strategy: astar")
    refused("plan", file, "repeats=2", "strategy=smc,mcmc", saying="a cell of strategy: astar")
    sweep = "sweep: [{strategy: [astar, smc]}, {strategy: smc, power: 2}]"
    Run(experiment(f"{TARGET}repeats: 2\n{sweep}"))
    assert ["text_distance" in cell for cell in means().values()] == [True, True, False]
    Run(experiment(f"{TARGET}repeats: 2\nstrategy: [astar, smc]\nmax_rows: 1"))
    assert not any("text_distance" in cell for cell in means().values())


def test_the_kept_masses_of_a_masked_sample_multiply_to_its_weight(experiment):
    for sample in Run(experiment(f"{TARGET}samples: 40")).samples:
        assert len(sample["token_log_kept"]) == len(sample["tokens"])
        if sample["finish"] != "failed":
            assert sum(sample["token_log_kept"]) == pytest.approx(sample["log_weight"], abs=1e-5)
    assert "token_log_kept" not in Run(experiment(), out="plain").samples[0]


def test_the_worth_for_pass_at_k_is_the_ratio_of_the_variances_over_repeats(experiment):
    prompts = [{"prompt": f"prompt {i}", "reference": list("abcdefghijklm")} for i in range(5)]
    task = f"prompts: {prompts}\nanswer: '[a-z]'\nsamples: 4\nrepeats: 6\n"
    run = Run(experiment(f"{task}strategy: [ancestral, stochastic_beam]\nshow: worth_pass_at_1"))
    sets = defaultdict(list)
    for sample in run.samples:
        sets[sample["strategy"], sample["prompt_id"], sample["repeat"]].append(sample)

    estimates = defaultdict(list)  # Of pass@1, by the formula of docs/answers.md.
    for (strategy, prompt, _), samples in sets.items():
        terms, seen, right = [], 0, 0
        for sample in samples:
            terms.append(right + (1 - seen) * sample["correct"])
            if strategy == "stochastic_beam":
                seen += math.exp(sample["sampler_logprob"])
                right += math.exp(sample["sampler_logprob"]) * sample["correct"]
        estimates[strategy, prompt].append(statistics.mean(terms))
    variances = Counter()
    for (strategy, _), values in estimates.items():
        variances[strategy] += statistics.variance(values)

    worth = pytest.approx(variances["ancestral"] / variances["stochastic_beam"])
    rows = [row for row in table("out/efficiency.csv") if row["quantity"] == "pass_at_1"]
    assert {r["estimator"]: float(r["worth"]) for r in rows} == {"mean": 1, "in_order": worth}
    assert means()["stochastic_beam"]["worth_pass_at_1"] == worth
    call("analyze", "out", "--no-report", "show=accuracy")
    assert "worth_pass_at_1" not in means()["stochastic_beam"]
