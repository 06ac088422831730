"""Where a model's end tokens come from, and which stored results they keep."""

import json

import pytest
from families import write_family
from support import Run, call, generate, refused, write, write_tiny_model

GREEDY = "strategy=greedy", "max_new_tokens=8"


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    """The model's greedy tokens when nothing ends them."""
    model = write_family(tmp_path_factory.mktemp("model"), "llama")
    [sample] = generate("one", f"model={model}", *GREEDY)
    assert sample["finish"] == "length"
    return sample["tokens"]


def greedy(*arguments):
    [sample] = generate("one", "model=m", *GREEDY, *arguments)
    return sample


def until(tokens, end):
    return tokens[: tokens.index(end) + 1]


def test_generation_config_wins_and_gives_nothing_else(tokens):
    end = next(token for token in tokens if token != tokens[0])
    write_family("m", "llama", eos_token_id=tokens[0])
    assert greedy()["tokens"] == tokens[:1]
    sampling = {"do_sample": True, "repetition_penalty": 9.0, "max_new_tokens": 1}
    write("m/generation_config.json", sampling | {"eos_token_id": [259, end]})
    sample = greedy()
    assert (sample["tokens"], sample["finish"]) == (until(tokens, end), "eos")
    write("m/generation_config.json", sampling)
    assert greedy()["tokens"] == tokens[:1]


def test_stop_at_eos_and_min_new_tokens_cover_every_end_token(tokens):
    write_family("m", "llama", eos_token_id=None)
    write("m/generation_config.json", {"eos_token_id": sorted(set(tokens))})
    assert greedy()["tokens"] == tokens[:1]
    assert greedy("stop_at_eos=false")["tokens"] == tokens
    delayed = greedy("min_new_tokens=5")["tokens"]
    assert len(delayed) > 5
    assert not set(delayed[:5]) & set(tokens)


@pytest.mark.parametrize("ids", [50256, -1, [259, 2**40]])
def test_an_id_outside_the_vocabulary_yields_to_the_tokenizers_own(tokens, ids):
    folder = write_family("m", "llama", eos_token_id=ids)
    pieces = {i: piece for piece, i in json.loads((folder / "vocab.json").read_text()).items()}
    write("m/tokenizer_config.json", {"eos_token": pieces[tokens[0]]})
    done = call("generate", "one", "model=m", *GREEDY, "--json")
    assert json.loads(done.out)["tokens"] == tokens[:1]
    assert f"warning: {folder}/config.json: eos_token_id" in done.err
    assert (
        f"outside the model's vocabulary of 270; the tokenizer's end token, {tokens[0]}" in done.err
    )


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        ({"eos_token_id": "</s>"}, "eos_token_id must be"),
        ({"eos_token_id": [1.5]}, "eos_token_id must be"),
        ([259], "not a JSON object"),
        ('{"eos', "m/generation_config.json"),
    ],
)
def test_a_broken_generation_config_is_refused(content, saying):
    write_family("m", "llama")
    write("m/generation_config.json", content)
    refused("generate", "a", "model=m", saying=["m/generation_config.json", saying])


def test_stored_sets_are_reused_only_while_the_end_tokens_are_the_same(tokens):
    write_family("m", "llama")
    file = write("e.yaml", {"model": "m", "prompts": ["one"]})
    first = Run(file, *GREEDY)
    write("m/generation_config.json", {"eos_token_id": [259], "temperature": 0.6})
    same = Run(file, *GREEDY)
    assert (same.rows, same.bytes) == (0, first.bytes)
    write("m/generation_config.json", {"eos_token_id": [259, tokens[0]]})
    assert [sample["tokens"] for sample in Run(file, *GREEDY).samples] == [tokens[:1]]


def test_only_beam_searches_of_the_first_release_are_redone_for_several_end_tokens():
    released = {"stochastic_beam": "4d49270d", "beam": "dcec76fb", "diverse_beam": "8ec169c1"}
    write_tiny_model("m", eos_token_id=[259, 10])
    settings = {"model": "m", "prompts": ["one"], "max_new_tokens": 2, "strategy": list(released)}
    cells = Run(write("e.yaml", settings)).manifest["cells"]
    kept = [cell["fingerprint"][:8] in released.values() for cell in cells]
    assert kept == [True, False, False]
