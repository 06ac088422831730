import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import call, generate, json_lines, write

import decodelab as dl


@pytest.fixture(scope="module")
def model(tiny):
    return dl.LanguageModel(tiny)


def test_samples_have_the_fields_of_the_command_line(tiny, model):
    samples = model.generate("a", strategy="stochastic_beam", samples=3, top_p=0.9, record=["rank"])
    settings = "strategy=stochastic_beam", "samples=3", "top_p=0.9", "record=rank"
    assert [vars(sample) | {"model": str(tiny)} for sample in samples] == generate(
        "a", f"model={tiny}", *settings
    )
    assert pickle.loads(pickle.dumps(samples)) == samples
    with pytest.raises(AttributeError, match=r"no 'log_weight'; it has .*gumbel"):
        _ = samples[0].log_weight


def test_chats_scores_and_tokens(chatty):
    model = dl.LanguageModel(chatty)
    printed = call("tokenize", "a b", f"model={chatty}", "chat=true").out
    assert model.tokenize("a b", chat=True) == [int(token) for token in printed.split()]
    assert model.detokenize(model.tokenize("né")) == "<s>né"
    file = write("c.jsonl", {"prompt": "a", "continuation": " the"})
    [expected] = json_lines(call("score", file, f"model={chatty}", "chat=true").out)
    [scored] = model.score("a", [" the"], chat=True)
    assert (scored.tokens, scored.model_logprob) == (expected["tokens"], expected["model_logprob"])
    [reply] = model.generate("a", chat=True, samples=1)
    assert reply.tokens == generate("a", f"model={chatty}", "chat=true")[0]["tokens"]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda model: model.generate("a", temperature=[1, 2]), "temperature"),
        (lambda model: model.generate("a", repeats=2), "key of experiments"),
        (lambda model: model.generate("a", threads=2), "threads= of run and of LanguageModel"),
        (lambda model: model.generate(["a"]), "must be a text"),
        (lambda model: model.score("a", "b"), "a list"),
        (lambda model: model.score("a", ["b"], top_k=1), "does not shape a prompt"),
        (lambda model: model.detokenize([999]), "not a token"),
        (lambda model: dl.LanguageModel(model.name, temperature=1), "settings go to generate"),
    ],
)
def test_mistakes(model, mistake, words):
    with pytest.raises(dl.UserError, match=words):
        mistake(model)


def test_threads_share_a_model_and_a_later_plugin(model):
    @dl.transform(default=0.0)
    def favour_a(logits, value, history):
        logits[ord("a")] += value

    def texts(seed):
        return [sample.text for sample in model.generate("x", seed=seed, favour_a=9)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(texts, range(12))) == list(map(texts, range(12)))
    assert model.generate("x", favour_a=99, max_new_tokens=2)[0].text == "aa"


def test_a_precision_is_chosen_at_loading_and_survives_a_copy(model, tiny):
    narrow = dl.LanguageModel(tiny, precision="int16")
    [exact], [rounded] = model.score("a", ["bcd"]), narrow.score("a", ["bcd"])
    assert 0 < abs(exact.model_logprob - rounded.model_logprob) < 0.01
    assert pickle.loads(pickle.dumps(narrow)).score("a", ["bcd"]) == [rounded]
    assert narrow.generate("a")[0].precision == "int16"
    with pytest.raises(dl.UserError, match="loaded with precision=int16"):
        narrow.generate("a", precision="float32")
    with pytest.raises(dl.UserError, match="bfloat16"):
        dl.LanguageModel(tiny, precision="half")
    with pytest.raises(dl.UserError, match="keyword device_memory="):
        dl.LanguageModel(tiny, device_memory="1G")


def resident_mebibytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@pytest.mark.parametrize("strategy", ["stochastic_beam", "likeliest_first"])
def test_a_thousand_calls_do_not_grow_memory(model, strategy):
    if strategy == "likeliest_first":

        @dl.strategy(size="one")
        async def likeliest_first(search):
            [following] = await search.next([search.root])
            return [search.extend(search.root, following.best())]

    def calls(count):
        for seed in range(count):
            model.generate(f"prompt {seed}", strategy=strategy, seed=seed, max_new_tokens=3)
        return resident_mebibytes()

    settled = calls(200)
    assert calls(1000) - settled < 1  # A leak of a kibibyte a call would show.
