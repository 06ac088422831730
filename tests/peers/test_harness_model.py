"""decodelab as a model of lm-evaluation-harness, against the harness's own `hf` model."""

import functools
import json
import math
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import lm_eval
import pytest
from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from support import GPT2, ROOT, call
from transformers import AutoTokenizer

import decodelab as dl
from decodelab.harness import HarnessModel, perform

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLING = {"do_sample": True, "max_gen_toks": 8, "until": []}


@functools.cache
def ours(name=GPT2, **options):
    return HarnessModel(name, quiet=True, **options)


@functools.cache
def theirs(name=GPT2, **options):
    return HFLM(name, device="cpu", dtype="float32", batch_size=4, **options)


@pytest.fixture
def lab():
    call("init", ".")


def evaluate(model, task, **options):
    """The task's scores, and the model's responses in the order of the documents."""
    tasks = TaskManager(include_path="configs/harness", include_defaults=False)
    done = lm_eval.simple_evaluate(
        model, tasks=[task], task_manager=tasks, bootstrap_iters=0, **options
    )
    scores = {k: v for k, v in done["results"][task].items() if "," in k and "stderr" not in k}
    assert scores
    responses = [each for sample in done["samples"][task] for each in sample["resps"]]
    return scores, responses


def requests(kind, *arguments):
    return [Instance(kind, {}, each, 0) for each in arguments]


def replies(count, prompt="The sea", **gen_kwargs):
    request = requests("generate_until", (prompt, SAMPLING | gen_kwargs))
    return ours().generate_until(request * count)


def assert_equal_loglikelihoods(found, expected):
    assert [each[0] for each in found] == pytest.approx([each[0] for each in expected], abs=1e-3)
    assert [each[1] for each in found] == [each[1] for each in expected]


CHATS = {"apply_chat_template": True, "fewshot_as_multiturn": True}
CASES = [(GPT2, {}), (SMOLLM2, {}), (SMOLLM2, CHATS)]
each_case = pytest.mark.parametrize(("name", "options"), CASES, ids=["gpt2", "smollm2", "chat"])


@each_case
def test_multiple_choice_is_scored_as_by_hf(lab, name, options):
    options = options | {"limit": 16, "num_fewshot": 2}
    scores, responses = evaluate(ours(name), "facts_choice", **options)
    expected_scores, expected = evaluate(theirs(name), "facts_choice", **options)
    assert scores == expected_scores
    assert_equal_loglikelihoods([each for [each] in responses], [each for [each] in expected])


@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
@pytest.mark.parametrize("window", [{}, {"max_length": 48}], ids=str)
def test_perplexity_is_scored_as_by_hf(lab, name, window):
    scores, responses = evaluate(ours(name, **window), "passages_perplexity", limit=3)
    expected_scores, expected = evaluate(theirs(name, **window), "passages_perplexity", limit=3)
    assert scores == pytest.approx(expected_scores, rel=1e-5)
    assert [each for [each] in responses] == pytest.approx([each for [each] in expected], rel=1e-5)


@each_case
def test_greedy_replies_are_those_of_hf(lab, name, options):
    options = options | {"limit": 4, "num_fewshot": 2}
    found = evaluate(ours(name), "word_problems", **options)
    assert found == evaluate(theirs(name), "word_problems", **options)
    assert all(text for [text] in found[1])


def test_a_text_longer_than_the_context_is_scored_as_by_hf():
    asked = requests("loglikelihood_rolling", ("a few words, " * 300,), ("",))
    found = ours().loglikelihood_rolling(asked)
    assert found == pytest.approx(theirs().loglikelihood_rolling(asked), abs=1e-2)


def test_odd_pairs_are_scored_as_by_hf():
    pairs = [("", "Hello"), ("Oslo is in ", "Norway"), ("one\n", "two"), ("1, 2, 3, 4,", " 5")]
    asked = requests("loglikelihood", *pairs, ("", "<|endoftext|>a"), ("naïve", " 日本"))
    expected = theirs().loglikelihood(asked)
    assert {is_greedy for _, is_greedy in expected} == {True, False}
    assert_equal_loglikelihoods(ours().loglikelihood(asked), expected)


def test_a_context_of_white_space_follows_the_start_token():
    found = ours().loglikelihood(requests("loglikelihood", ("\n", "Hello")))
    assert found == ours().loglikelihood(requests("loglikelihood", ("", "\nHello")))


@pytest.mark.parametrize("pair", [("a", ""), ("Hel", "lo")])
def test_a_continuation_with_no_tokens_is_refused_since_it_would_always_win(pair):
    with pytest.raises(dl.UserError, match="adds no token"):
        ours().loglikelihood(requests("loglikelihood", pair))


def test_a_start_token_an_own_end_token_and_a_chats_variable_are_as_in_hf():
    folder = Path("model")
    theirs().model.save_pretrained(folder)
    template = "{{ bos_token }}{{ messages[0].content }} {{ enable_thinking }}"
    changes = {"add_bos_token": True, "eos_token": ",", "chat_template": template}
    AutoTokenizer.from_pretrained(GPT2, **changes).save_pretrained(folder)
    options = {"enable_thinking": False, "think_end_token": "</think>", "trust_remote_code": True}
    model, peer = ours(str(folder), **options), theirs(str(folder), **options)
    chat = model.apply_chat_template([{"role": "user", "content": "1 2 3"}])
    assert chat == "<|endoftext|>1 2 3 False"
    scored = requests("loglikelihood", ("Oslo is in", " Norway"), (chat, " 4"))
    assert_equal_loglikelihoods(model.loglikelihood(scored), peer.loglikelihood(scored))
    asked = requests("generate_until", ("Monday, Tuesday,", {"max_gen_toks": 9, "num_beams": 1}))
    assert model.generate_until(asked) == peer.generate_until(asked) == ["Wednesday"]


def test_a_long_prompt_loses_its_start_as_in_hf():
    prompt = " ".join(map(str, range(40)))
    scored = requests("loglikelihood", (prompt, " 40 41 42"))
    generated = requests("generate_until", (prompt, {"until": ["\n"], "max_gen_toks": 12}))
    model, peer = ours(max_length=16), theirs(max_length=16)
    with pytest.warns(dl.DecodelabWarning, match="lose their start"):
        assert_equal_loglikelihoods(model.loglikelihood(scored), peer.loglikelihood(scored))
        assert model.generate_until(generated) == peer.generate_until(generated)
    with pytest.raises(dl.UserError, match="20 new tokens leave no room"):
        model.generate_until(requests("generate_until", ("a", {"max_gen_toks": 20})))


def test_requests_of_several_kinds_keep_their_order():
    asked = requests(
        "generate_until",
        ("Monday, Tuesday,", {"until": [","], "max_gen_toks": 5}),
        ("1 2 3", {"until": "6", "max_gen_toks": 9}),
        ("A, B, C,", {"until": [","], "max_gen_toks": 5}),
    )
    asked = [asked[0], asked[1], asked[1], asked[2], asked[0]]
    assert ours().generate_until(asked) == theirs().generate_until(asked)


def test_repeats_differ_and_follow_the_harnesss_seed(lab):
    def drawn(seed):
        return evaluate(ours(), "word_problems_vote", limit=2, random_seed=seed)[1]

    first = drawn(0)
    assert [len(texts) for texts in first] == [8, 8]
    assert all(len(set(texts)) > 1 for texts in first)
    assert drawn(0) == first != drawn(1)


def test_repeats_are_independent_draws_from_the_model():
    """A bound of four standard errors fails a right sampler once in 16,000 seeds."""
    [sample] = dl.LanguageModel(GPT2).score("The sea", [" is"])
    chance, count = math.exp(sample.model_logprob), 4000
    found = replies(count, max_gen_toks=1, seed=0).count(" is")
    assert abs(found - count * chance) < 4 * math.sqrt(count * chance * (1 - chance))


def test_a_named_strategy_overrules_a_greedy_task():
    task = {"do_sample": False, "temperature": 0.0, "max_gen_toks": 1}
    assert len(set(replies(12, **task))) == 1
    assert len(set(replies(12, **task, strategy="stochastic_beam"))) == 12


def test_a_set_that_is_too_short_is_gone_through_again():
    found = replies(4, strategy="stochastic_beam", top_k=2, max_gen_toks=1)
    assert sorted(Counter(found).values()) == [2, 2]


def test_two_documents_with_one_prompt_each_get_the_best_beam():
    arguments = "The sea", {"strategy": "beam", "max_gen_toks": 6}
    asked = [Instance("generate_until", {}, arguments, 0, ("task", doc, 1)) for doc in (0, 1)]
    best = dl.LanguageModel(GPT2).generate("The sea", strategy="beam", max_new_tokens=6)[0].text
    assert ours().generate_until(asked) == [best, best]
    assert replies(1, strategy="greedy", max_gen_toks=6) != [best]


def test_two_documents_with_one_prompt_get_independent_samples():
    arguments = "The sea", SAMPLING | {"seed": 0}
    asked = [Instance("generate_until", {}, arguments, 0, ("task", doc, 1)) for doc in range(4)]
    assert len(set(ours().generate_until(asked))) == 4


def test_each_repeat_of_smc_is_one_particle_drawn_by_weight():
    """Masking takes " New" for the sake of " New York", and must then write " New Guinea"."""
    settings = {"constraint": " (New Guinea|London)", "max_gen_toks": 3, "seed": 0}

    def share(**more):
        return replies(200, "She flew to", **settings, **more).count(" London") / 200

    exact, masked = share(strategy="astar"), share()
    assert masked < 0.7 and exact > 0.95
    # Without resampling, the particles are those of masking, and only their weights correct it.
    assert share(strategy="smc", samples=32, ess_threshold=0) > 0.95


def test_a_strategy_of_ones_own_and_a_model_in_memory():
    @dl.transform(default=False)
    def only_commas(logits, value, history):
        logits[ours().tok_encode(",")] += 1000

    peer = theirs()
    model = HarnessModel(dl.model(peer.model, peer.tokenizer), quiet=True)
    asked = requests("generate_until", ("a", {"only_commas": True, "max_gen_toks": 3}))
    try:
        assert model.generate_until(asked) == [",,,"]
    finally:
        dl.forget(only_commas)


@pytest.mark.parametrize(
    ("gen_kwargs", "saying"),
    [
        ({"max_length": 4}, "unknown key 'max_length'"),
        ({"num_beams": 4}, "write strategy=beam,beam_width=4"),
        ({"do_sample": False, "beam_width": 4}, "greedy does not use beam_width"),
        ({"strategy": "beam", "beam_width": 1}, "at least 2, which is the task's repeats"),
        ({"record": ["entropy"]}, "leave out record"),
        ({"strategy": "choices"}, "run it as an experiment"),
        ({"strategy": "astar", "constraint": ".*zebra", "max_rows": 9}, "ran out of rows"),
        ({"samples": 4}, "the task's repeats say how many"),
        ({"strategy": "fork"}, "run it as an experiment"),
        ({"chat": True}, "chat cannot apply"),
        ({"stop": ["."]}, "`until`"),
    ],
)
def test_what_cannot_be_honoured_is_refused(gen_kwargs, saying):
    with pytest.raises(dl.UserError, match=saying):
        replies(2, **gen_kwargs)


def test_a_setting_among_the_models_arguments_is_refused():
    with pytest.raises(dl.UserError, match=r"takes no strategy.*gen_kwargs"):
        HarnessModel(GPT2, strategy="beam")


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_cache_that_would_keep_random_replies_is_refused(repeats):
    cached = CachingLM(HarnessModel(GPT2, quiet=True), "cache.db")
    gen_kwargs = {"strategy": "ancestral", "max_gen_toks": 8}
    with pytest.raises(dl.UserError, match="do_sample=True"):
        cached.generate_until(requests("generate_until", ("a", gen_kwargs)) * repeats)
    asked = requests("generate_until", ("a", gen_kwargs | {"do_sample": True, "seed": 0})) * 2
    assert len(set(cached.generate_until(asked))) == 2


def test_the_cache_keeps_a_searchs_reply_and_changes_no_sample():
    cached = CachingLM(HarnessModel(GPT2, quiet=True), "cache.db")
    search = requests("generate_until", ("a", {"strategy": "beam", "max_gen_toks": 2}))
    assert cached.generate_until(search) == list(cached.dbdict.values())
    with pytest.raises(dl.UserError, match="every repeat"):
        cached.lm.generate_until(search * 2)

    arguments = "a", SAMPLING | {"seed": 0, "max_gen_toks": 1}
    asked = [Instance("generate_until", {}, arguments, 0, ("task", i, 1)) for i in range(140)]
    assert cached.generate_until(asked) == ours().generate_until(asked)


@pytest.mark.parametrize(
    ("kind", "rest"),
    [
        ("loglikelihood", (" is",)),
        ("loglikelihood_rolling", ()),
        ("generate_until", ({"max_gen_toks": 1},)),
    ],
)
def test_a_run_that_stops_leaves_its_first_documents_in_the_cache(kind, rest):
    asked = [Instance(kind, {}, (str(i), *rest), 0, ("task", i, 1)) for i in range(130)]
    cached = CachingLM(HarnessModel(GPT2, quiet=True), "cache.db")

    def perform_once(*arguments):
        engine.side_effect = KeyboardInterrupt
        return perform(*arguments)

    with (
        mock.patch("decodelab.harness.perform", side_effect=perform_once) as engine,
        pytest.raises(KeyboardInterrupt),
    ):
        getattr(cached, kind)(asked)
    assert len(cached.dbdict) == 128
    assert getattr(cached, kind)(asked) == getattr(ours(), kind)(asked)
    assert len(cached.dbdict) == 130


def test_the_command_of_the_manual(lab):
    [command] = [
        line
        for line in (ROOT / "docs/harness.md").read_text().replace("\\\n", "").splitlines()
        if line.startswith("python -m decodelab.harness")
    ]
    words = [sys.executable, *shlex.split(command)[1:], "--limit=2", "--output_path=out"]
    subprocess.run([*words, "--log_samples"], check=True)
    [file] = Path("out").glob("*/samples_*.jsonl")
    for line in file.read_text().splitlines():
        [texts] = json.loads(line)["resps"]
        assert len(texts) == 8 and len(set(texts)) > 1
