"""Targets on GPT-2. Each statistical test has a false-alarm rate of about 1e-6."""

import json
import math
import re
from collections import Counter

import pytest
from support import ROOT, Run, call, generate, misfit, normal_deviate, table, write

ENUMERATED = json.loads((ROOT / "tests/data/transformers.json").read_text())["enumerated"]
UNRELATED = "The weather today is"
PHONE = r"constraint= \(800\) 555-01[0-9]{2}\.", "max_new_tokens=8"


def leaves():
    """The tokens, text and probability of each sequence under top_k: 3, by transformers."""
    ids = " 50256 ".join(" ".join(map(str, tokens)) for tokens, _ in ENUMERATED["leaves"])
    texts = call("tokenize", "--decode", ids).out.removesuffix("\n").split("<|endoftext|>")
    return [(tuple(t), text, p) for (t, p), text in zip(ENUMERATED["leaves"], texts, strict=True)]


def normalizers(folder="out"):
    rows = [r for r in table(f"{folder}/estimates.csv") if r["quantity"] == "normalizer"]
    return {(r["strategy"], r["estimator"]): r for r in rows}


@pytest.mark.parametrize(
    ("constraint", "power"),
    [
        pytest.param("(?s).*[st]", 1, marks=pytest.mark.long),
        pytest.param("", 2, marks=pytest.mark.long),
        ("(?s).*[st]", 2),
    ],
)
@pytest.mark.long
def test_exact_samplers_fit_the_enumerated_target_and_masking_does_not(constraint, power):
    masses = {y: p**power for y, text, p in leaves() if re.fullmatch(constraint or "(?s).*", text)}
    z = sum(masses.values())
    first = {y: mass / z for y, mass in masses.items()}
    second = {y: sum(p * first[y] / (1 - p) for x, p in first.items() if x != y) for y in first}
    strategies = ["astar", "astar_distinct", "ancestral", "stochastic_beam", "smc"]
    keys = {"prompts": [ENUMERATED["prompt"]], "top_k": 3, "max_new_tokens": 4, "samples": 4}
    keys |= {"constraint": constraint, "power": power, "repeats": 1500, "strategy": strategies}
    run = Run(write("e.yaml", keys), "mask_first=false")

    def drawn(strategy, index):
        own = [s for s in run.samples if (s["strategy"], s["index"]) == (strategy, index)]
        return Counter(tuple(s["tokens"]) for s in own if s["finish"] != "failed")

    assert misfit(drawn("astar", 0), first) < 4.75
    assert misfit(drawn("astar", 3), first) < 4.75
    assert misfit(drawn("astar_distinct", 0), first) < 4.75
    assert misfit(drawn("astar_distinct", 1), second) < 4.75
    assert misfit(drawn("ancestral", 0), first) > 4.75
    assert misfit(drawn("stochastic_beam", 0), first) > 4.75

    for pair in [
        ("ancestral", "importance"),
        ("astar", "arrival"),
        ("astar_distinct", "arrival"),
        ("smc", "smc"),
    ]:
        row = normalizers()[pair]
        assert abs(float(row["mean"]) - z) < 5 * float(row["sd"]) / math.sqrt(1500), pair


def test_the_bounds_of_best_first_hold_at_every_budget_and_tighten():
    z = sum(p**2 for _, text, p in leaves() if text[-1] in "st")
    keys = {"prompts": [ENUMERATED["prompt"]], "top_k": 3, "max_new_tokens": 4, "samples": 100}
    keys |= {"constraint": "(?s).*[st]", "power": 2, "strategy": "best_first"}
    Run(write("e.yaml", keys | {"max_rows": list(range(40))}))
    rows = table("out/estimates.csv")
    lower, upper = (
        [float(r["mean"]) for r in rows if r["estimator"] == name]
        for name in ("lower_bound", "upper_bound")
    )
    assert len(lower) == 40
    assert lower == sorted(lower)
    assert upper == sorted(upper, reverse=True)
    assert (lower[0], lower[-1]) == (0, upper[-1])
    assert lower[-1] == pytest.approx(z, rel=1e-3)


def test_with_the_whole_vocabulary_astar_agrees_with_rejection_sampling():
    """Compares the first tokens of two samples, and the acceptance rate with the normalizer."""
    pattern = r" [a-z]+[.,]"
    keys = {"prompts": ["My favourite colour is"], "max_new_tokens": 2}
    grids = [
        {"strategy": "ancestral", "samples": 6000},
        {"strategy": ["astar", "ancestral"], "samples": 2000, "constraint": pattern},
    ]
    run = Run(write("e.yaml", keys | {"sweep": grids}))

    def first_tokens(strategy, constraint):
        own = [s for s in run.samples if (s["strategy"], s["constraint"]) == (strategy, constraint)]
        return Counter(s["tokens"][0] for s in own if re.fullmatch(pattern, s["text"]))

    def difference(one, other):
        """The chi-squared test of homogeneity, as a normal deviate."""
        common = [token for token, count in (one + other).items() if count >= 50]
        rows = [
            [c[t] for t in common] + [c.total() - sum(c[t] for t in common)] for c in (one, other)
        ]
        pearson = 0
        for row in rows:
            for observed, *column in zip(row, *rows, strict=True):
                expected = sum(column) * sum(row) / (one.total() + other.total())
                pearson += (observed - expected) ** 2 / expected
        assert len(common) >= 5
        return normal_deviate(pearson, len(common))

    accepted = first_tokens("ancestral", "")
    assert difference(first_tokens("astar", pattern), accepted) < 4.75
    assert difference(first_tokens("ancestral", pattern), accepted) > 4.75
    estimate = float(normalizers()["astar", "arrival"]["mean"])
    error = math.sqrt(1 / accepted.total() + 1 / 1998)
    assert abs(math.log(accepted.total() / 6000 / estimate)) < 5 * error


def test_an_event_of_probability_1e_minus_16_is_sampled_and_bounded_in_few_rows():
    draws = generate(UNRELATED, *PHONE, "strategy=astar", "samples=16")
    assert len(draws) == 16
    assert all(re.fullmatch(r" \(800\) 555-01\d\d\.", s["text"]) for s in draws)
    assert draws[0]["model_rows"] < 200

    [best] = generate(
        UNRELATED, *PHONE, "strategy=best_first", "samples=1", "until_gap=0.01", "max_rows=500"
    )
    assert not best["out_of_rows"]
    lower, upper = math.exp(best["log_lower_bound"]), math.exp(best["log_upper_bound"])
    assert 1e-17 < 0.99 * upper <= lower < 2e-16

    many = generate(UNRELATED, *PHONE, "strategy=astar", "samples=2502")
    estimate = 2501 * math.exp(many[-1]["gumbel"])  # Its relative error is 1 / sqrt(2500).
    assert estimate == pytest.approx(lower, rel=5 / 50, abs=0)


def test_any_date_ends_at_max_rows_and_says_so():
    keys = r"constraint= \d{4}-\d\d-\d\d\.", "max_new_tokens=8", "strategy=astar", "max_rows=200"
    done = call("generate", UNRELATED, *keys)
    for words in (
        "ran out of rows at max_rows",
        "after 200 rows",
        "certainly between",
        "strategy: smc",
    ):
        assert words in done.err


def test_a_character_may_be_spelled_by_several_tokens():
    samples = generate("An owl:", "constraint=🦉+", "max_new_tokens=3", "strategy=best_first")
    assert [(s["text"], s["tokens"]) for s in samples] == [("🦉", [8582, 99, 231])]
