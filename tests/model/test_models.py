"""Checkpoints in their many forms, and as TorchScript."""

import json

import numpy as np
import pytest
from support import (
    Run,
    call,
    generate,
    json_lines,
    refused,
    tiny_tensors,
    write,
    write_safetensors,
    write_tiny_model,
)

SETTINGS = "strategy=stochastic_beam,contrastive", "max_new_tokens=8"


def logprobs(model, *arguments):
    samples = generate("the cat", f"model={model}", *SETTINGS, *arguments)
    return [value for sample in samples for value in sample["token_model_logprobs"]]


@pytest.mark.parametrize(
    "form", ["F16", "BF16", "prefixed", "head", "head alone", "sharded", "tokenizer.json"]
)
def test_every_form_of_a_checkpoint_gives_the_same(tiny, form):
    folder, tensors = write_tiny_model("m"), tiny_tensors()
    weights = folder / "model.safetensors"
    if form in ("F16", "BF16"):
        write_safetensors(weights, tensors, form)
    elif form == "prefixed":
        write_safetensors(weights, {f"transformer.{name}": t for name, t in tensors.items()})
    elif form == "head":
        write_safetensors(weights, tensors | {"lm_head.weight": tensors["wte.weight"]})
    elif form == "head alone":
        tensors["lm_head.weight"] = tensors.pop("wte.weight")
        write_safetensors(weights, tensors)
    elif form == "sharded":
        weights.unlink()
        shards = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(tensors)}
        for shard in set(shards.values()):
            write_safetensors(
                folder / shard, {n: t for n, t in tensors.items() if shards[n] == shard}
            )
        write(folder / "model.safetensors.index.json", {"weight_map": shards})
    else:
        model = {
            "vocab": json.loads((folder / "vocab.json").read_text()),
            "merges": [["t", "h"], "th e", "Ġ the"],
        }
        write(folder / form, {"model": model, "pre_tokenizer": {"type": "ByteLevel"}})
        (folder / "vocab.json").unlink()
    assert logprobs(folder) == logprobs(tiny)


def test_backends_an_exported_file_and_no_cache_agree():
    untied = tiny_tensors() | {"lm_head.weight": tiny_tensors(1)["wte.weight"]}
    model = write_tiny_model("m", untied, tie_word_embeddings=False)
    call("export", "m.pt", f"model={model}")
    expected = pytest.approx(logprobs(model), abs=1e-4)
    assert logprobs(model, "--backend=portable", "--batch-rows=3") == expected
    assert logprobs(model, "--no-kv-cache") == expected
    assert logprobs("m.pt") == expected
    assert logprobs("m.pt", "--no-kv-cache") == expected
    assert logprobs(write_tiny_model("tied")) != expected


def test_an_alias_of_a_size_wins():
    aliased = logprobs(write_tiny_model("aliased", n_head=2, num_attention_heads=4))
    assert aliased == logprobs(write_tiny_model("four", n_head=4))
    assert aliased != logprobs(write_tiny_model("two", n_head=2))


@pytest.mark.parametrize(
    ("vocabulary", "saying"), [(200, "cannot read some text"), (2000, "output has no text")]
)
def test_a_tokenizer_of_another_size_is_warned_of(vocabulary, saying):
    model = write_tiny_model("m", tiny_tensors(vocabulary=vocabulary), eos_token_id=0)
    message = call("generate", "a", "model=m", "max_new_tokens=2").err
    assert f"has 260 tokens, but {model} has a vocabulary of {vocabulary}" in message
    assert saying in message
    assert "gpt2" not in message


def test_a_tokenizer_of_the_same_size_with_other_tokens_is_refused(tiny):
    other = write_tiny_model("other")
    arguments = "generate", "a", f"model={tiny}", "tokenizer=other", "max_new_tokens=2"
    assert "warning" not in call(*arguments).err
    vocabulary = json.loads((other / "vocab.json").read_text())
    write(other / "vocab.json", {piece: 259 - i for piece, i in vocabulary.items()})
    refused(*arguments, saying=f"the tokenizer of {other} does not fit {tiny}")


def test_a_model_without_a_tokenizer_takes_the_one_that_is_named(tiny):
    (write_tiny_model("m") / "vocab.json").unlink()
    message = call("generate", "a", "model=m", status=2).err
    assert "tokenizer=" in message
    assert "gpt2" not in message
    assert logprobs("m", f"tokenizer={tiny}") == logprobs(tiny)


def test_padded_rows_are_sampled_and_have_no_text():
    write_tiny_model("m", tiny_tensors(vocabulary=520))
    settings = "strategy=ancestral", "samples=200", "temperature=100", "max_new_tokens=1"
    done = call("generate", "a", "model=m", *settings, "--json")
    assert "warning" not in done.err
    assert {s["text"] for s in json_lines(done.out) if s["tokens"][0] >= 260} == {""}


def damage(folder, fault):
    weights, tensors = folder / "model.safetensors", tiny_tensors()
    if fault == "half":
        write(weights, weights.read_bytes()[: weights.stat().st_size // 2])
    elif fault == "pointer":
        write(weights, "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 5\n")
    elif fault == "merges":
        write(folder / "merges.txt", "")
    elif fault == "missing":
        write_safetensors(
            weights, {name: t for name, t in tensors.items() if name != "h.1.ln_2.bias"}
        )
    elif fault == "compiled":
        write_safetensors(weights, {f"_orig_mod.transformer.{n}": t for n, t in tensors.items()})
    elif fault == "no index":
        weights.rename(folder / "model-00001-of-00002.safetensors")
        write(folder / "training_args.bin", "")
    elif fault == "nan":
        tensors["h.1.mlp.c_fc.weight"][3, 5] = np.nan
        write_safetensors(weights, tensors)
    else:
        write_tiny_model(folder, **fault)


@pytest.mark.parametrize(
    ("fault", "saying"),
    [
        ("half", ["model.safetensors", "cut short", "again"]),
        ("pointer", ["model.safetensors", "git lfs pull"]),
        ("merges", "merges.txt is empty"),
        ("missing", "h.1.ln_2.bias"),
        ("compiled", ["_orig_mod.transformer.wte.weight", "torch.compile"]),
        ("no index", "no model.safetensors.index.json"),
        ("nan", ["model.safetensors", "h.1.mlp.c_fc.weight", "NaN"]),
        ({"model_type": "mixtral"}, ["config.json", "mixtral", "Leave out --backend tuned"]),
        ({"activation_function": "mish"}, "not implemented"),
        ({"add_cross_attention": True}, "not implemented"),
        ({"n_embd": 48}, "shape"),
    ],
)
def test_a_damaged_checkpoint_is_refused_before_anything_is_written(
    experiment, tiny, fault, saying
):
    before = Run(experiment())
    damage(write_tiny_model("m"), fault)
    flags = "--out=out", "--backend=tuned"
    refused("run", experiment(), f"model={tiny},m", "seed=1", *flags, saying=saying)
    assert (before.folder / "samples.jsonl").read_bytes() == before.bytes[0]


def test_a_file_that_is_not_torchscript_is_refused():
    refused("generate", "a", f"model={write('m.pt', 'junk')}", saying="torch.jit.script")
    refused("generate", "a", "model=absent.pt", saying="absent.pt")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "tokenizer.json", "generation_config.json", "chat_template.jinja"]
)
def test_a_broken_link_is_not_taken_for_an_absent_file(name):
    link = write_tiny_model("m") / name
    link.unlink(missing_ok=True)
    link.symlink_to("../../blobs/ab12")
    refused("generate", "a", "model=m", saying=[f"m/{name}", "../../blobs/ab12", "cp -rL"])


@pytest.mark.parametrize("on_hub", [False, True])
def test_our_own_backends_refuse_an_adapter_beside_the_weights(serve, on_hub):
    folder = write_tiny_model("m")
    write(folder / "adapter_config.json", {"peft_type": "LORA"})
    hub = serve(folder)
    arguments = "generate", "a", "--backend=tuned", "model=lab/tiny" if on_hub else "model=m"
    for flags in [[], ["--offline"]]:
        refused(*arguments, *flags, env=hub.env, saying="holds an adapter")
    assert "model.safetensors" not in [request.name for request in hub.requests]


def test_an_adapter_among_the_weights_is_refused():
    write_tiny_model("m", tiny_tensors() | {"lm_head.lora_A.weight": np.ones((2, 24))})
    refused("generate", "a", "model=m", saying=["lm_head.lora_A.weight", "merge_and_unload"])


def test_tensors_outside_the_model_are_warned_of(tiny):
    write_tiny_model("m", tiny_tensors() | {"v_head.weight": np.ones((1, 24))})
    done = call("generate", "a", "model=m")
    assert "1 of the tensors" in done.err
    assert done.out == call("generate", "a", f"model={tiny}").out


def test_a_tokenizer_json_stands_for_its_folder(tiny):
    model = {"vocab": json.loads((tiny / "vocab.json").read_text()), "merges": ["t h"]}
    write("tokenizer.json", {"model": model, "pre_tokenizer": {"type": "ByteLevel"}})
    write("tokenizer_config.json", {"add_bos_token": True, "bos_token": "<|endoftext|>"})
    by_file, by_folder = (
        call("tokenize", "the", f"model={tiny}", f"tokenizer={name}").out
        for name in ("tokenizer.json", ".")
    )
    assert by_file == by_folder != call("tokenize", "the", f"model={tiny}").out
