"""`others`: their tokens, prompts, memory and stored sets, and what is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from chat_model import write_chat_model
from support import (
    Run,
    call,
    least_mebibytes,
    means,
    measured,
    measures_memory,
    refused,
    tiny_tensors,
    tokens_of,
    write,
    write_tiny_model,
)


def test_bits_do_not_depend_on_threads_batches_memory_or_shards(with_others):
    file = with_others(
        "compare_with: blank\nrepetition_penalty: 1.2\nmix: [{}, {small: -0.5, blank: 0.2}]\n"
        "strategy: [ancestral, stochastic_beam, beam]\nrecord: [entropy, prompt_logprobs]"
    )
    expected = Run(file, "--threads=1").bytes
    least = f"--memory={least_mebibytes(file, '--threads=2') + 1}M"
    for number, flags in enumerate(
        [["--threads=3"], ["--batch-rows=1"], [least, "--threads=2"], ["--no-kv-cache"]]
    ):
        assert Run(file, *flags, out=f"out{number}").bytes == expected
    for shard in ("0/2", "1/2"):
        call("run", file, "--shard", shard, "--out=sharded")
    assert Run(file, out="sharded").bytes == expected


def test_stored_sets_are_reused_only_for_the_same_others(with_others, sibling):
    other = shutil.copytree(sibling, "other")
    file = with_others("mix: {small: 0.5, blank: -0.5}")
    first = Run(file, f"others.small.model={other}")
    assert first.manifest["others"][1]["model"] == "other"
    assert Run(file).rows == 0  # The same weights, under another name.
    write_tiny_model(other, tiny_tensors(2))
    for change in [
        "others.small.model=other",
        "others.small.precision=int16",
        "others.blank.template=B:",
        "mix.small=0.4",
        "mix_floor=0.1",
        "compare_with=small",
    ]:
        assert Run(file, change).rows > 0, change
    assert Run(file).bytes == first.bytes
    assert Run("out/experiment.yaml", out="again").bytes == first.bytes


def test_a_chats_default_limit_gives_way_to_every_context():
    model = write_chat_model("chat", context=256)
    experiment = {
        "model": str(model),
        "chat": True,
        "prompts": ["hi"],
        "stop_at_eos": False,
        "samples": 1,
        "others": {"long": {"system": "x" * 50}},
        "mix": [{}, {"long": -0.5}],
    }
    file = write("e.yaml", experiment)
    alone, mixed = (len(each) for each in tokens_of(Run(file).samples))
    longer = Run(file, "mix={}", "system=" + "x" * 50, out="longer")
    assert alone > mixed == 256 - len(longer.prompts[0]["tokens"])
    cut = call("plan", file, "others.long.system=" + "x" * 300, "truncate=left")
    assert "is a chat that `truncate: left` cuts" in cut.err


def test_vocabularies_that_differ_only_in_padding_work_both_ways(experiment, tiny):
    tensors = tiny_tensors()
    padding = np.random.default_rng(0).integers(-40, 41, (124, 24)) / 64
    padded = write_tiny_model(
        "padded", tensors | {"wte.weight": np.vstack([tensors["wte.weight"], padding])}
    )
    for own, other in [(tiny, padded), (padded, tiny)]:
        file = experiment(
            f"model: {own}\nothers: {{b: {{model: {other}}}}}\ncompare_with: b\nsamples: 20"
        )
        run = Run(file, "mix.b=0,-0.5")
        mixed = [sample for sample in run.samples if sample["mix"]]
        assert max(map(max, tokens_of(mixed))) < 260
        assert max(max(sample["token_kl"]) for sample in mixed) < 1e-6
        assert (max(map(max, tokens_of(run.samples))) >= 260) == (own == padded)


def test_other_tokens_are_refused_before_any_weights_are_read(experiment, sibling):
    other = Path(shutil.copytree(sibling, "other"))
    pieces = json.loads((other / "vocab.json").read_text())
    write(other / "vocab.json", pieces | {"a": pieces["b"], "b": pieces["a"]})
    (other / "model.safetensors").unlink()
    file = experiment("others: {b: {model: other}}\nmix: {b: 0.5}")
    refused(
        "plan", file, saying=["others.b", "do not have the same tokens: 2 of 260", "id 97 is 'a'"]
    )


def test_a_base_model_reads_a_chat_as_its_tuned_form_does(chatty):
    base = Path(shutil.copytree(chatty, "base"))
    config = json.loads((base / "tokenizer_config.json").read_text())
    config.pop("chat_template", None)
    write(base / "tokenizer_config.json", config)
    (base / "chat_template.jinja").unlink(missing_ok=True)
    others = {"base": {"model": "base"}, "plain": {"chat": False}, "rude": {"system": "Be rude."}}
    file = write(
        "e.yaml",
        {
            "model": str(chatty),
            "chat": True,
            "system": "Be kind.",
            "prompts": ["hi"],
            "max_new_tokens": 3,
            "others": others,
            "compare_with": list(others),
        },
    )
    prompts = {
        each.get("other"): each["text"]
        for each in json.loads(call("plan", file, "--json").out)["first_prompts"]
    }
    assert prompts == {
        None: prompts[None],
        "plain": "<s>hi",
        "rude": prompts[None].replace("kind", "rude"),
    }
    Run(file)
    assert [each["kl"] > 0 for each in means().values()] == [False, True, True]

    # In proxy tuning the cell's own model is the base one.
    proxy = {"tuned": {"model": str(chatty)}, "untuned": {}}
    mixes = [{}, {"tuned": 1, "untuned": -1}]
    changes = {"model": "base", "others": proxy, "compare_with": None, "mix": mixes}
    run = Run(write("e.yaml", json.loads(file.read_text()) | changes), out="proxy")
    assert [each["prompt"] for each in run.prompts] == [prompts[None]]
    assert "others." not in run.done.err


def test_an_others_prompt_must_fit_its_model(with_others):
    file = with_others("mix: {blank: -1}")
    long = "others.blank.template=" + "x" * 70
    refused(
        "plan", file, long, saying=["others.blank: prompt '1'", "exceed the model's context of 64"]
    )
    cut = Run(file, long, "truncate=left")
    assert cut.bytes[1].count(b"\n") > 1
    assert tokens_of(cut.samples) == tokens_of(
        Run(file, "others.blank.template=" + "x" * 58, out="short").samples
    )


def test_given_tokens_do_not_hide_an_others_template(with_others):
    file = with_others("mix: {blank: -1}")
    given = "prompts=[{prompt_tokens: [111, 110, 101]}]"
    assert tokens_of(Run(file, given).samples) == tokens_of(
        Run(file, "prompts=[one]", out="text").samples
    )
    refused("plan", file, given, "others.blank.template=Not {prompt}", saying="only prompt_tokens")


@measures_memory
def test_the_memory_budget_counts_every_model(experiment):
    large = write_tiny_model("large", {k: v / 4 for k, v in tiny_tensors(width=768).items()})
    weights = (large / "model.safetensors").stat().st_size / 2**20
    file = experiment(f"others: {{a: {{model: {large}}}, b: {{model: {large}, template: 'A:'}}}}")
    alone, one, both = (
        least_mebibytes(file, *mix) for mix in ([], ["mix.a=0.5"], ["mix.a=0.5", "mix.b=0.1"])
    )
    assert weights <= one - alone < 1.5 * weights
    assert both - one < weights / 4
    limit = both + 8
    status, peak, _ = measured(
        "run",
        file,
        "mix.a=0.5",
        "mix.b=0.1",
        "samples=64",
        "max_new_tokens=40",
        f"--memory={limit}M",
        "--no-report",
    )
    assert status == 0
    assert peak <= limit


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("mix: {smal: 1}", "mix names 'smal', which is not among `others`"),
        ("compare_with: large", "compare_with names 'large'"),
        ("mix: small", "mix must give weights"),
        ("mix: {small: much}", "mix.small"),
        ("mix: {small: .nan}", "mix.small"),
        ("mix: {small: 1e9}", "mix.small"),
        ("mix: {small: []}", "mix.small is empty"),
        ("mix: {small: -0.5}\nmix_type: arithmetic", "weights from 0 to 1"),
        ("mix: {small: 0.7, blank: 0.7}\nmix_type: arithmetic", "add up to at most 1"),
        ("sweep: {others: [{}]}", "others cannot be swept"),
    ],
)
def test_a_bad_use_of_others_is_refused(with_others, text, saying):
    refused("plan", with_others(text), saying=saying)


@pytest.mark.parametrize(
    ("others", "saying"),
    [
        ("", "there are no `others`"),
        ("[a]", "others must be a mapping"),
        ("{a: gpt2}", "others.a must be a mapping"),
        ("{a: {temperature: 2}}", "others.a cannot set 'temperature'"),
        ("{a: {precision: [int16, float32]}}", "cannot be swept"),
        ("{a: {system: Hello}}", "others.a: system is set, but no prompt is a chat"),
        ("{a: {template: '{question}'}}", "question"),
        ("{a: {model: ./nowhere}}", "others.a: "),
        ("{a: {}, 'b,c': {}}", "'b,c' cannot name"),
        (json.dumps({f"a{i}": {} for i in range(17)}), "above the limit of 16"),
    ],
)
def test_bad_others_are_refused(experiment, others, saying):
    refused("plan", experiment(f"others: {others}\nmix: {{a: 0.5}}"), saying=saying)


def test_a_fault_of_the_cells_own_model_is_not_laid_to_an_other(experiment, tiny):
    file = experiment(f"others: {{a: {{model: {tiny}}}}}\nmix: {{a: 0.5}}")
    message = call("plan", file, "model=./nowhere", status=2).err
    assert "nowhere" in message and "others.a" not in message


def test_a_mix_with_the_cells_own_context_is_warned_of(experiment):
    done = call("plan", experiment("others: {a: {template: ''}}\nmix: {a: -1}"))
    assert "others.a has the cell's own model" in done.err


def test_a_comparison_with_the_cells_own_context_is_warned_of_unless_it_is_a_control(experiment):
    file = experiment("others: {a: {}}\ncompare_with: a\nprecision: [float32, int16]")
    assert "others.a has the cell's own model" in call("plan", file).err
    assert "others.a" not in call("plan", file, "others.a.precision=float32").err


def test_a_pilot_forecasts_a_mix(with_others):
    file = with_others("mix: {small: 0.5}\ncompare_with: blank")
    done = call("plan", file, "--pilot=1", "--out=out")
    assert "in its 3 contexts" in done.out
    assert "as others.blank sees it" in done.out
    assert Run(file).bytes == Run(file, out="whole").bytes
