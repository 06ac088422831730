"""Strategies in Python."""

import asyncio
import gc
import math
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT

import decodelab as dl

EXAMPLE = ROOT / "docs/python/stochastic_beam.py"


async def unroll(search, choose):
    prefixes = [search.root] * search.samples
    while live := [i for i, prefix in enumerate(prefixes) if not prefix.finished]:
        followers = await search.next(prefixes[i] for i in live)
        for i, following in zip(live, followers, strict=True):
            noise = search.noise("ancestral").fork(i).fork(prefixes[i].length)
            prefixes[i] = search.extend(prefixes[i], choose(following, noise))
    return prefixes


def samples_of(results, strategy):
    columns = results.samples.columns.difference(["cell", "strategy", "gumbel"])
    return results.samples.query("strategy == @strategy")[columns].to_json(orient="records")


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 5, "record": ["rank", "entropy"], "stop": "e"},
        {"constraint": "[a-c]{2}x?|t", "power": 2},
        {"constraint": "a\\x{100}{2}", "top_k": 200, "max_new_tokens": 5},
        {"constraint": "a\\x{100}{2}", "top_k": 200, "max_new_tokens": 5, "mask_first": False},
        {"kv_cache": False, "threads": 3, "batch_rows": 2},
    ],
)
@pytest.mark.filterwarnings("ignore::decodelab.DecodelabWarning")
def test_the_example_gives_the_samples_of_the_built_in_search(run, settings):
    runpy.run_path(str(EXAMPLE))
    results = run(strategy=["stochastic_beam", "gumbel_beam"], samples=5, **settings)
    assert samples_of(results, "gumbel_beam") == samples_of(results, "stochastic_beam")
    keys = results.samples["gumbel"].to_numpy().reshape(2, -1)
    np.testing.assert_allclose(keys[0], keys[1], rtol=1e-9)


def test_the_example_is_short_and_passes_its_check():
    assert len(EXAMPLE.read_text().splitlines()) < 40
    report = dl.check("gumbel_beam", plugins=EXAMPLE)
    assert report, report
    assert [(check.name, check.detail) for check in report][-1] == ("guarantee", "")


def test_check_catches_a_false_guarantee():
    @dl.strategy(guarantee="independent")
    async def best_of_two(search):
        def choose(following, noise):
            return max(
                following.draw(noise), following.draw(noise.fork(1)), key=lambda c: c.logprob
            )

        return await unroll(search, choose)

    report = dl.check(best_of_two)
    assert not report
    assert [check.name for check in report if not check.passed] == ["guarantee"]
    assert "FAILED  guarantee" in repr(report)


def test_own_settings_are_swept_and_a_reshaped_row_is_recorded(run):
    @dl.strategy(guarantee="independent", own_distribution=True)
    async def sharpened(search, factor: float = 1, tag="x"):
        assert (search.settings["factor"], search.settings["top_p"], tag) == (factor, 1, "x")
        return await unroll(search, lambda d, noise: d.reshape(d.logprobs * factor).draw(noise))

    mine = run(strategy=sharpened, factor=[1, 2.5]).samples.query("factor == 2.5")
    built_in = run(temperature=0.4).samples
    assert list(mine["tokens"]) == list(built_in["tokens"])
    np.testing.assert_allclose(mine["sampler_logprob"], built_in["sampler_logprob"], atol=1e-4)


def test_what_python_keeps_stays_whole_after_the_run(run):
    kept = []

    @dl.strategy(size="one", revision=1)
    async def keeper(search):
        [following] = await search.next([search.root])
        kept.append((search, following, search.extend(search.root, following.best())))
        return [kept[-1][2]]

    samples = run(strategy="keeper", temperature=0.5).samples
    run(strategy="ancestral")
    gc.collect()
    assert len(kept) == 3
    assert {prefix.logprob for *_, prefix in kept} == set(samples["sampler_logprob"])
    for search, following, prefix in kept:
        best, row = following.best(), following.logprobs
        assert prefix.tokens == [best.token] == [row.argmax()]
        assert math.isclose(np.exp(row).sum(), 1, abs_tol=1e-5)
        assert math.isclose(following.entropy, -(np.exp(row) * row).sum(), abs_tol=1e-4)
        assert following.choose(best.token).model_logprob == best.model_logprob < best.logprob
        _, low, high = following.locate(0.5)
        assert low <= 0.5 < high
        with pytest.raises(dl.UserError, match="this search is over"):
            search.extend(search.root, best)


async def swaps_candidates(search):
    [first] = await search.next([search.root])
    return [search.extend(search.extend(search.root, first.choose(97)), first.best())]


async def goes_past_the_end(search):
    [first] = await search.next([search.root])
    return await search.next([search.extend(search.root, first.choose(259))])


async def takes_an_id(search):
    return [search.extend(search.root, 5)]


async def takes_no_token(search):
    (await search.next([search.root]))[0].choose(260)


async def returns_one(search):
    return search.root


async def returns_too_many(search):
    return [search.root] * 2


async def sleeps(search):
    await asyncio.sleep(0)


async def extends_elsewhere(search):
    [first] = await search.next([search.root])
    with ThreadPoolExecutor() as pool:
        return [pool.submit(search.extend, search.root, first.best()).result()]


async def borrows_a_prefix(search, roots=(None, [])):
    roots[1].append(search.root)
    return roots[1][:1]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (swaps_candidates, dl.UserError, "after another prefix"),
        (goes_past_the_end, dl.UserError, "is finished"),
        (takes_an_id, TypeError, r"choose\(token\)"),
        (takes_no_token, dl.UserError, "260 is not a token"),
        (returns_one, TypeError, "must return a list of prefixes"),
        (returns_too_many, ValueError, "2 prefixes, but samples is 1"),
        (sleeps, TypeError, "nothing but search.next"),
        (extends_elsewhere, dl.UserError, "the strategy's own thread"),
        (borrows_a_prefix, dl.UserError, "belongs to another search"),
    ],
)
def test_misuse_is_an_error_and_no_crash(run, function, error, words):
    dl.strategy(function, size="one", revision=1)
    with pytest.raises(error, match=words):
        run(strategy=function)


def test_the_copied_rows_are_charged_to_memory(tiny):
    runpy.run_path(str(EXAMPLE))
    wide = {"model": tiny, "prompts": ["a"], "samples": 65536, "max_new_tokens": 1}
    wide |= {"memory": "500M", "threads": 1}
    assert dl.plan(**wide, strategy="stochastic_beam", top_k=2).sets_left == 1
    with pytest.raises(dl.UserError, match="one set needs"):
        dl.plan(**wide, strategy="gumbel_beam", top_k=2)


@pytest.mark.filterwarnings("ignore:in 1 cell")  # The strategy returns only one sequence.
@pytest.mark.parametrize("name", ["ancestral", "greedy"])
def test_a_strategy_with_a_built_in_name_is_analysed_as_under_any_other(run, name):
    async def best(search):
        prefix = search.root
        while not prefix.finished:
            [distribution] = await search.next([prefix])
            prefix = search.extend(prefix, distribution.best())
        return [prefix]

    def analysed(own):
        dl.forget()
        dl.strategy(best, name=own)
        sweep = [{"strategy": "stochastic_beam", "temperature": [0.5, 1]}, {"strategy": own}]
        run(sweep=sweep, repeats=4, out=own)
        dl.forget()
        results = dl.analyze(own, report=False)
        assert not results.has("efficiency.csv")
        texts = results.text("comparisons.csv") + results.text("findings.json")
        return texts.replace(own.capitalize(), "Own").replace(own, "own")

    assert analysed(name) == analysed("mine")
