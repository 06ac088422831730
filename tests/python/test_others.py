"""Plug-ins that read the other contexts, and several models from Python."""

import numpy as np
import pytest

import decodelab as dl


@pytest.fixture
def others(sibling):
    return {"small": {"model": sibling}, "blank": {"template": "A:"}}


def test_a_transform_can_make_a_mix_of_its_own(run, others):
    @dl.transform(default=0.0, needs_others=True)
    def contrast(logits, value, history):
        assert np.exp(history.others["blank"]).sum() == pytest.approx(1, abs=1e-5)
        return (1 + value) * logits - value * history.others["small"]

    mine = run(others=others, contrast=0.5).samples
    built_in = run(others={"small": others["small"]}, mix={"small": -0.5}).samples
    assert list(mine["tokens"]) == list(built_in["tokens"])
    assert list(mine["sampler_logprob"]) == pytest.approx(
        list(built_in["sampler_logprob"]), abs=1e-4
    )


def test_a_transform_gets_the_rows_of_its_own_cell(run):
    """The two limits cut the other's prompt differently."""

    @dl.transform(default=False, needs_others=True)
    def follow(logits, value, history):
        return history.others["long"]

    def first_logprobs(limits):
        others = {"long": {"template": "abcdefg" * 10}}
        samples = run(others=others, follow=True, truncate="left", max_new_tokens=limits).samples
        return sorted(each[0] for each in samples["token_sampler_logprobs"])

    assert first_logprobs([2, 20]) == sorted(first_logprobs(2) + first_logprobs(20))


def test_a_strategy_reads_the_others_untouched_rows(run, others, sibling):
    @dl.strategy(guarantee="deterministic", size="one", needs_others=True)
    async def follow_small(search):
        prefix = search.root
        while not prefix.finished:
            [distribution] = await search.next([prefix])
            row = distribution.others["small"]
            candidate = distribution.choose(int(row.argmax()))
            halved = row / 2 - np.log(np.exp(row / 2).sum())
            assert candidate.other_logprob == pytest.approx(halved.max(), abs=1e-5)
            prefix = search.extend(prefix, candidate)
        return [prefix]

    mine = run(others=others, strategy=follow_small, compare_with="small", temperature=2)
    assert len(mine.positions) > 0
    assert list(mine.samples["tokens"]) == list(
        run(model=sibling, strategy="greedy").samples["tokens"]
    )


@pytest.mark.filterwarnings("ignore::decodelab.DecodelabWarning")
def test_a_plugin_that_has_not_asked_for_the_others_is_told_to(run, others):
    @dl.transform(default=False)
    def peek(logits, value, history):
        return history.others["small"]

    @dl.strategy
    async def pry(search):
        return (await search.next([search.root]))[0].others

    for keywords in ({"peek": True}, {"strategy": pry}):
        with pytest.raises(Exception, match="needs_others"):
            run(others=others, **keywords)


def test_a_plugin_that_needs_others_is_refused_without_any(run):
    @dl.transform(default=False, needs_others=True)
    def peek(logits, value, history):
        return history.others["small"]

    with pytest.raises(dl.UserError, match="there are no `others`"):
        run(peek=True)


def test_analyze_compares_several_results(run):
    both = dl.analyze(run(out="a"), run(out="b", top_k=5), out="both", report=False)
    assert set(both.comparisons["cell"]) == {"ancestral top_k=5"}


def test_a_loaded_model_has_a_floor_but_no_others(tiny):
    model = dl.LanguageModel(tiny)
    floored, cut = (model.generate("one", **{name: 0.3}) for name in ("mix_floor", "min_p"))
    assert [sample.tokens for sample in floored] == [sample.tokens for sample in cut]
    for keywords in ({"mix": {"a": 1}}, {"compare_with": "a"}, {"others": {"a": {}}}):
        with pytest.raises(dl.UserError, match="is a key of experiments"):
            model.generate("one", **keywords)
