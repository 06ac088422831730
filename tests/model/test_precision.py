"""`precision`, and the portable backend against the tuned one."""

import json

import families
import numpy as np
import pytest
from families import CASES, PROMPT
from support import (
    Run,
    call,
    generate,
    json_lines,
    least_mebibytes,
    means,
    refused,
    tiny_tensors,
    write,
    write_tiny_model,
)

# Trees that branch, from prompts that start alike and are longer than the families' windows.
TREES = {
    "prompts": [PROMPT[:length] + end for length in (2, 30) for end in "abc"],
    "samples": 6,
    "max_new_tokens": 7,
    "sweep": {"strategy": ["ancestral", "stochastic_beam"]},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return families.write_cases(tmp_path_factory.mktemp("families"))


def sweep_of(folders, cases):
    sweep = TREES["sweep"] | {"model": [str(folders[case]) for case in cases]}
    return write("e.yaml", TREES | {"sweep": sweep})


def errors_by_model(samples, reference):
    """The errors of log-probabilities, up to where rounding has made two samples part."""
    errors = {}
    for ours, theirs in zip(samples, reference, strict=True):
        pairs = zip(ours["token_model_logprobs"], theirs["token_model_logprobs"], strict=False)
        for i, (a, b) in enumerate(pairs):
            if ours["tokens"][: i + 1] == theirs["tokens"][: i + 1]:
                errors.setdefault(ours["model"], []).append(abs(a - b))
    return {model: np.array(values) for model, values in errors.items()}


def test_the_portable_backend_follows_the_tuned_one_through_trees_in_every_family(folders):
    """With small batches, later prompts reuse the slots of earlier ones."""
    file = sweep_of(folders, CASES)
    tuned = Run(file, out="tuned")
    portable = Run(file, "--backend=portable", "--batch-rows=40", "--threads=1")
    errors = errors_by_model(portable.samples, tuned.samples)
    assert len(errors) == len(CASES)
    for model, of_model in errors.items():
        assert len(of_model) > 400 and of_model.max() < 1e-3, model


@pytest.mark.long
@pytest.mark.parametrize("family", families.FAMILIES)
def test_it_follows_through_long_branches_and_beams_in_too_little_memory(family):
    model = families.write_long_family("m", family)
    file = write("e.yaml", families.LONG_TREES | {"model": str(model)})
    flags = "--backend=portable", "--threads=1", "--batch-rows=16"
    tight = Run(file, *flags, f"--memory={least_mebibytes(file, *flags)}M")
    made = np.concatenate([sample["token_model_logprobs"] for sample in tight.samples])
    scored = json_lines(call("score", "out", "--backend=tuned").out)
    assert len(made) == 3 * 3 * 5 * 90
    assert np.abs(made - np.concatenate([s["token_model_logprobs"] for s in scored])).max() < 1e-3
    assert tight.rows > Run(file, out="roomy").rows  # Some positions were evicted.


@pytest.mark.parametrize(("precision", "most"), [("int16", 1e-3), ("bfloat16", 0.05)])
def test_a_narrower_precision_is_near_float32_in_every_family(folders, precision, most):
    file = sweep_of(folders, families.FAMILIES)
    exact, narrow = Run(file, out="exact"), Run(file, f"precision={precision}", "--threads=1")
    errors = errors_by_model(narrow.samples, exact.samples)
    assert len(errors) == len(families.FAMILIES)
    for model, of_model in errors.items():
        assert len(of_model) > 200 and most / 100 < of_model.mean() < most, model


def test_the_bits_of_int16_depend_on_no_flag(folders):
    file = sweep_of(folders, ["gpt2", "gemma3_text"])
    expected = Run(file, "precision=int16", "--threads=1").bytes
    for i, flags in enumerate([["--threads=5"], ["--batch-rows=7"], ["--no-kv-cache"]]):
        assert Run(file, "precision=int16", *flags, out=str(i)).bytes == expected, flags


def test_a_sweep_gives_each_cell_its_backend_and_its_own_sets(experiment):
    file = experiment("record: [prompt_logprobs]")
    plain = Run(file)
    assert Run(file, "precision=float32").rows == 0
    swept = Run(file, "precision=float32,int16,bfloat16")
    assert "warning" not in swept.done.err
    assert swept.manifest["backend"] == "tuned and portable"
    assert [model.get("precision") for model in swept.manifest["models"]] == [
        None,
        "int16",
        "bfloat16",
    ]
    assert {"tuned", "portable"} == {
        origin.split(", ")[1].split()[0] for origin in swept.manifest["files"]["origins"]
    }
    first_prompts = [p["token_model_logprobs"] for p in swept.prompts if p["prompt_id"] == "1"]
    assert len({tuple(logprobs) for logprobs in first_prompts}) == 3

    def logprobs(samples, precision=None):
        return [s["token_model_logprobs"] for s in samples if s.get("precision") == precision]

    assert logprobs(swept.samples, "float32") == logprobs(plain.samples)
    alone = Run(file, "precision=int16", out="alone")
    assert logprobs(swept.samples, "int16") == logprobs(alone.samples, "int16")
    assert logprobs(alone.samples, "int16") != logprobs(plain.samples)
    assert Run(file, "precision=int16").rows == 0


def test_score_takes_the_precision_of_a_folder_unless_one_is_named(experiment):
    def scored(*arguments):
        return [s["token_model_logprobs"] for s in json_lines(call("score", *arguments).out)]

    made = [s["token_model_logprobs"] for s in Run(experiment(), "precision=int16").samples]
    assert scored("out") == made
    assert scored("out", "precision=float32") != made

    Run(experiment(), "precision=int16,float32", out="both")
    refused("score", "both", saying=["several precisions", "precision=float32"])
    assert scored("both", "precision=int16")[: len(made)] == made


def test_generate_score_and_perplexity_agree_in_int16(tiny):
    write("text.txt", "abcdefg")
    write("pairs.jsonl", {"prompt": "a", "continuation": "bcdefg"})

    def by_each_command(precision):
        keys = f"model={tiny}", f"precision={precision}"
        [sample] = generate("abcdefg", *keys, "strategy=greedy", "record=prompt_logprobs")
        return [
            sum(sample["prompt_logprobs"]),
            json.loads(call("score", "pairs.jsonl", *keys).out)["model_logprob"],
            json.loads(call("perplexity", "text.txt", *keys, "--json").out)["logprob"],
        ]

    narrow, exact = by_each_command("int16"), by_each_command("float32")
    assert narrow == pytest.approx([narrow[0]] * 3, abs=1e-9)
    assert 1e-6 < abs(narrow[0] - exact[0]) < 0.05


@pytest.mark.parametrize("strategy", ["stochastic_beam", "astar"])
def test_check_passes_in_int16(strategy):
    lines = call("check", strategy, "precision=int16").out.splitlines()
    assert len(lines) >= 5 and all(line.startswith("ok") for line in lines)


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["precision=int16", "--backend=portable"], "only on the tuned backend"),
        (["precision=float32,int16", "--backend=portable"], "only on the tuned backend"),
        (["precision=int16", "--device=cuda"], "only on the tuned backend"),
        (["precision=bfloat16", "--backend=tuned"], "only on the portable backend"),
        (["precision=int16", "model=m.pt"], "needs a checkpoint"),
        (["precision=bfloat16", "model=m.pt"], "needs a checkpoint"),
        (["precision=float16"], "bfloat16"),
        (["dtype=bfloat16"], "write precision"),
        (["--device-memory=1G"], "add --device cuda"),
    ],
)
def test_what_a_backend_lacks_is_refused(experiment, arguments, saying):
    refused("run", experiment(), *arguments, saying=saying)


def test_commands_that_cannot_follow_a_precision_refuse_it(tiny):
    refused("check", "beam", "precision=bfloat16", saying="does not promise")
    refused("export", "m.pt", f"model={tiny}", "precision=bfloat16", saying="precision")


def test_a_score_called_precision_in_another_engines_texts_is_still_a_metric():
    lines = [{"prompt_id": 1, "text": "a b", "precision": value} for value in (0.25, 0.75)]
    write("texts.jsonl", "\n".join(map(json.dumps, lines)))
    call("analyze", "texts.jsonl", "--out=out", "--no-report")
    assert [cell["precision"] for cell in means().values()] == [0.5]


def test_check_says_that_it_tests_no_device():
    assert "tests no --device" in call("check", "greedy", "--device=cuda").err


@pytest.mark.parametrize("backend", ["tuned", "portable"])
def test_a_cache_of_float16_is_near_float32_in_every_family(folders, backend):
    file = sweep_of(folders, families.FAMILIES)
    exact = Run(file, out="exact")
    narrow = Run(file, "kv_precision=float16", f"--backend={backend}", "--threads=1")
    errors = errors_by_model(narrow.samples, exact.samples)
    assert len(errors) == len(families.FAMILIES)
    for model, of_model in errors.items():
        assert len(of_model) > 200 and 5e-5 < of_model.mean() < 5e-3, model


def test_the_bits_of_a_cache_of_float16_depend_on_no_flag(folders):
    file = sweep_of(folders, ["gpt2", "gemma3_text"])
    expected = Run(file, "kv_precision=float16", "--threads=1").bytes
    for i, flags in enumerate([["--threads=5"], ["--batch-rows=7"], ["--no-kv-cache"]]):
        assert Run(file, "kv_precision=float16", *flags, out=str(i)).bytes == expected, flags


def test_each_precision_of_the_cache_has_its_own_sets_and_scores(experiment):
    plain = Run(experiment())
    narrow = Run(experiment(), "kv_precision=float16")
    assert narrow.rows > 0
    made = [s["token_model_logprobs"] for s in narrow.samples]
    assert made != [s["token_model_logprobs"] for s in plain.samples]
    assert [s["token_model_logprobs"] for s in json_lines(call("score", "out").out)] == made
    assert Run(experiment(), "kv_precision=auto,float16").rows == 0


def test_keys_that_float16_cannot_hold_are_refused():
    tensors = tiny_tensors()
    tensors["h.1.attn.c_attn.bias"][30] = 1e5
    model = write_tiny_model("large", tensors)
    assert generate("a", f"model={model}")
    refused("generate", "a", f"model={model}", "kv_precision=float16", saying="layer 1")
