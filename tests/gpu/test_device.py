"""The portable backend on $DECODELAB_DEVICE, with pip's torch. check.py runs these."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import families
import numpy as np
import pytest
import timing
import torch
import transformers
from runs import DEVICE, errors_against_tuned, run
from support import call, json_lines

import decodelab as dl

needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="it is about a GPU")

# Trees that branch, from prompts that start alike and are longer than the families' windows.
SWEEP = {
    "prompts": [families.PROMPT[:length] + end for length in (3, 20, 40) for end in "abcd"],
    "samples": 12,
    "max_new_tokens": 8,
    "sweep": {"strategy": ["ancestral", "stochastic_beam"], "temperature": [0.7, 1]},
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return families.write_cases(tmp_path_factory.mktemp("families"))


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return timing.write_random_model("gpt2", tmp_path_factory.mktemp("gpt2"), DEVICE)


def run_and_measure(experiment, model, **settings):
    """Returns the samples, and the most memory that the run held on the GPU."""
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved(DEVICE)
    torch.cuda.reset_peak_memory_stats(DEVICE)
    samples = run(experiment, model, **settings)
    return samples, torch.cuda.max_memory_reserved(DEVICE) - before


def error_against_transformers(sample, model):
    prompts = json_lines(Path("out/prompts.jsonl").read_text())
    [prompt] = [each["tokens"] for each in prompts if each["prompt_id"] == sample["prompt_id"]]
    tokens = torch.tensor([prompt + sample["tokens"]], device=DEVICE)
    with torch.inference_mode():
        logits = timing.load_peer(model, "float32", DEVICE)(tokens).logits[0, len(prompt) - 1 : -1]
    expected = logits.log_softmax(-1).gather(1, tokens[0, len(prompt) :, None])[:, 0]
    return np.abs(expected.cpu().numpy() - sample["token_model_logprobs"]).max()


@pytest.mark.parametrize("family", families.FAMILIES)
def test_a_family_agrees_with_the_tuned_backend_and_transformers(folders, family):
    samples = run(SWEEP, folders[family])
    assert errors_against_tuned(samples, folders[family]).max() < 1e-3
    assert error_against_transformers(samples[-1], folders[family]) < 1e-3


@pytest.mark.parametrize("family", ["gpt2", "gemma3_text", "olmo2"])
def test_bfloat16_is_near_float32_and_not_the_same(folders, family):
    samples = run(SWEEP, folders[family], precision="bfloat16")
    assert 1e-4 < errors_against_tuned(samples, folders[family]).mean() < 0.1


@pytest.mark.parametrize("flags", [{"batch_rows": 5}, {"kv_cache": False}, {"threads": 1}], ids=str)
def test_flags_change_nothing_beyond_rounding(folders, flags):
    samples = run(SWEEP, folders["mistral"], limit=4, **flags)
    assert errors_against_tuned(samples, folders["mistral"]).max() < 1e-3


@pytest.mark.parametrize("family", ["gpt2", "gemma3_text"])
def test_sweeps_wide_enough_for_several_workers(folders, family):
    """On a GPU they share the cache, whose places the later prompts reuse."""
    samples = run(SWEEP, folders[family], samples=128, threads=4)
    assert errors_against_tuned(samples, folders[family]).max() < 1e-3


def test_a_real_size_at_a_thousand_positions_even_with_tf32_on(gpt2):
    prompt = np.random.default_rng(0).integers(1, 50_000, 1000).tolist()
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        samples = run(
            {"prompts": [{"prompt_tokens": prompt}], "samples": 64, "max_new_tokens": 4}, gpt2
        )
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert errors_against_tuned(samples, gpt2).max() < 1e-3
    assert error_against_transformers(samples[0], gpt2) < 1e-3


def test_hidden_vectors_and_a_python_plugin(folders):
    @dl.transform(default=False)
    def only_letters(logits, value, history):
        logits[: ord("a")] = logits[ord("z") + 1 :] = -np.inf

    experiment = {"prompts": SWEEP["prompts"], "strategy": "contrastive", "only_letters": True}
    try:
        ours = run(experiment, folders["llama"])
        tuned = run(experiment, folders["llama"], out="tuned", device="cpu", backend="tuned")
    finally:
        dl.forget(only_letters)
    assert [sample["text"] for sample in ours] == [sample["text"] for sample in tuned]
    assert all(sample["text"].isalpha() for sample in ours)


def test_torch_keeps_its_own_number_of_threads(folders):
    def in_a_new_thread():
        with ThreadPoolExecutor() as pool:
            return pool.submit(torch.get_num_threads).result()

    before = in_a_new_thread()
    run(SWEEP, folders["llama"], limit=1, threads=before + 1)
    assert in_a_new_thread() == before


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_the_transformers_backend(folders, family):
    samples = run(SWEEP, folders[family], backend="transformers", limit=6)
    assert errors_against_tuned(samples, folders[family]).max() < 1e-3


@pytest.mark.parametrize("tree", [True, False])
def test_a_model_in_memory(folders, tree):
    module = timing.load_peer(folders["llama"], "float32", DEVICE)
    tokenizer = transformers.GPT2Tokenizer.from_pretrained(folders["llama"])
    dl.run(SWEEP, model=dl.model(module, tokenizer, tree=tree), limit=6, out="out", report=False)
    samples = json_lines(Path("out/samples.jsonl").read_text())
    assert max(error_against_transformers(each, folders["llama"]) for each in samples[::50]) < 1e-3


@needs_gpu
def test_transformers_spreads_a_model_over_the_gpus(folders):
    samples = run(SWEEP, folders["llama"], backend="transformers", device="auto", limit=6)
    assert errors_against_tuned(samples, folders["llama"]).max() < 1e-3


def test_an_exported_file(folders):
    call("export", "m.pt", f"model={folders['qwen3']}")
    samples = run(SWEEP, "m.pt", limit=3)
    assert errors_against_tuned(samples, folders["qwen3"]).max() < 1e-3


@needs_gpu
def test_the_origin_names_the_gpu(folders):
    run(SWEEP, folders["llama"], limit=1)
    [origin] = json.loads(Path("out/manifest.json").read_text())["files"]["origins"]
    assert torch.cuda.get_device_name(DEVICE) in origin


@needs_gpu
@pytest.mark.parametrize(
    "types", [{}, {"precision": "bfloat16"}, {"kv_precision": "float16"}], ids=str
)
def test_the_gpus_kernels_pass_the_check_on_loading(gpt2, types):
    run(SWEEP, gpt2, limit=1, **types)
    assert "reference" not in Path("out/findings.txt").read_text()


@needs_gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_run_stays_within_its_budget_on_the_gpu(gpt2, precision):
    """With all its sets at once, it would take 3 GB for their cache alone in float32."""
    prompts = np.random.default_rng(0).integers(1, 50_000, (16, 300)).tolist()
    experiment = {"samples": 128, "max_new_tokens": 20}
    experiment["prompts"] = [{"prompt_tokens": prompt} for prompt in prompts]
    samples, peak = run_and_measure(experiment, gpt2, precision=precision, device_memory="2500M")
    assert 2**29 < peak <= 2500 * 2**20
    if precision == "float32":
        assert errors_against_tuned(samples, gpt2).max() < 1e-3


@needs_gpu
def test_long_traces_of_one_prompt_are_right_and_stay_within_the_budget(gpt2):
    """The budget holds enough of them for a step to be split in two, but not all of their 11 GB."""
    experiment = {"prompts": ["a"], "samples": 768, "max_new_tokens": 200, "stop_at_eos": False}
    samples, peak = run_and_measure(experiment, gpt2, device_memory="10G")
    assert 2**32 < peak <= 10 * 2**30
    assert max(error_against_transformers(sample, gpt2) for sample in samples[::59]) < 1e-3


@needs_gpu
def test_an_exported_file_stays_within_the_budget_as_its_past_grows(gpt2):
    call("export", "m.pt", f"model={gpt2}")
    experiment = {"prompts": ["a"], "samples": 16, "max_new_tokens": 300, "stop_at_eos": False}
    _, peak = run_and_measure(experiment, "m.pt", device_memory="3G")
    assert 2**29 < peak <= 3 * 2**30


@needs_gpu
def test_too_little_memory_on_the_gpu_says_so(gpt2):
    experiment = {"prompts": ["a"], "samples": 2}
    with pytest.raises(dl.UserError, match=r"of the GPU's memory.*use a smaller model"):
        run(experiment, gpt2, device_memory="400M")

    torch.cuda.empty_cache()
    share = 2**28 / torch.cuda.get_device_properties(DEVICE).total_memory
    torch.cuda.set_per_process_memory_fraction(share, torch.device(DEVICE).index)
    try:
        with pytest.raises(dl.UserError, match="the GPU has run out of memory"):
            run(experiment, gpt2)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, torch.device(DEVICE).index)
    assert len(run(experiment, gpt2)) == 2
