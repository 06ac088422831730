"""Long sequences from the command line: memory by use, the plan, and the pilot."""

import json
import random
import re
from pathlib import Path

import families
import pytest
from support import Run, call, generate, measured, measures_memory, refused, write

STRATEGIES = ["ancestral", "stochastic_beam", "incremental", "mirostat", "coupled_ancestral"]
THREADS = "--threads=2"


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    """A position takes 14K, and about one token in 260 ends a sequence."""
    folder = tmp_path_factory.mktemp("models") / "long"
    return families.write_family(folder, "qwen3-layer_types", max_position_embeddings=16_384)


def experiment_of(model, **keys):
    return write("e.yaml", {"model": str(model), "prompts": ["one", "two", "the"]} | keys)


def plan(file, *arguments):
    return json.loads(call("plan", file, *arguments, "--json", "--out=out").out)


def mebibytes_for(file, positions):
    """The least --memory whose cache holds that many positions."""
    message = call("plan", file, THREADS, "--memory=1M", status=2).err
    mebibytes = int(re.search(r"needs (\d+)M", message)[1])
    while plan(file, THREADS, f"--memory={mebibytes}M")["caches"][0]["positions"] < positions:
        mebibytes += 1
    return mebibytes


@measures_memory
@pytest.mark.parametrize("seed", range(3))
def test_random_experiments_give_the_same_bytes_under_eviction(long_model, seed):
    chance = random.Random(seed)
    sweep = {"strategy": chance.sample(STRATEGIES, 2), "temperature": [1.0, chance.uniform(2, 3)]}
    keys = {"samples": chance.randint(4, 7), "max_new_tokens": chance.randint(70, 140), "limit": 2}
    keys |= chance.choice([{"dry_multiplier": 0.5}, {"kv_precision": "float16"}, {"top_p": 0.9}])
    file = experiment_of(long_model, sweep=sweep, seed=seed, **keys)
    roomy = Run(file, out="roomy")
    limit = mebibytes_for(file, 200)
    flags = "--no-report", "--out=tight", THREADS, f"--memory={limit}M"
    status, peak, messages = measured("run", file, *flags)
    assert status == 0, messages
    assert peak <= limit
    assert json.loads(Path("tight/manifest.json").read_text())["work"]["model_rows"] > roomy.rows
    assert Path("tight/samples.jsonl").read_bytes() == roomy.bytes[0]


@pytest.mark.parametrize("strategy", ["stochastic_beam", "beam", "smc"])
def test_a_generous_limit_needs_no_room(long_model, strategy):
    stops = [chr(letter) for letter in range(ord("A"), ord("z"))]
    file = experiment_of(long_model, strategy=strategy, samples=64, stop=stops, temperature=3)
    generous = Run(file, "max_new_tokens=16000", THREADS, "--memory=200M")
    modest = Run(file, "max_new_tokens=200", out="modest")
    assert [s["tokens"] for s in generous.samples] == [s["tokens"] for s in modest.samples]


def test_a_search_that_outgrows_the_memory_names_a_size_and_keeps_the_rest(long_model):
    keys = {"samples": 8, "max_new_tokens": 100, "stop_at_eos": False, "temperature": 3}
    file = experiment_of(long_model, sweep={"strategy": ["smc", "ancestral"]}, **keys)
    tight = f"--memory={mebibytes_for(file, 250)}M"
    message = call("run", file, "--out=out", THREADS, tight, status=2).err
    assert "error: smc, prompt '1': a set of smc outgrew the memory" in message
    assert "So did 2 other sets" in message
    assert plan(file)["sets_left"] == 3
    assert list(Path("out/store/queues").iterdir())  # The prompts that did fit are the short ones.
    enough = re.search(r"--memory (\w+)", message.splitlines()[-1])[1]
    assert Run(file, THREADS, f"--memory={enough}").bytes == Run(file, out="whole").bytes


def test_a_length_that_is_certain_and_cannot_fit_is_refused_at_once(long_model):
    file = experiment_of(long_model, max_new_tokens=16_000, stop_at_eos=False)
    refused("plan", file, THREADS, "--memory=200M", saying=["one set needs", "max_new_tokens"])


def test_plan_says_how_many_sequences_fit(long_model):
    file = experiment_of(long_model, max_new_tokens=997)
    [cache] = plan(file, "--memory=1G")["caches"]
    keys_and_values = 7 * 2 * 2 * 128 * 4  # Layers, key and value, kv heads, head size, float32.
    assert keys_and_values < cache["position_bytes"] < keys_and_values + 2000
    assert 0.7 * 2**30 < cache["positions"] * cache["position_bytes"] < 2**30
    assert cache["full_sequences"] == cache["positions"] // 1000
    [half] = plan(file, "kv_precision=float16")["caches"]
    assert cache["position_bytes"] - half["position_bytes"] == keys_and_values // 2
    assert f"{cache['full_sequences']} sequences of full" in call("plan", file, "--memory=1G").out


def test_a_pilot_reports_on_its_samples_and_the_run_reuses_them(long_model):
    prompts = [f"question {i}" for i in range(8)]
    keys = {"samples": 4, "max_new_tokens": 60, "sweep": {"temperature": [1.0, 3.0]}}
    file = experiment_of(long_model, prompts=prompts, **keys)
    facts = plan(file, "--pilot=2")
    assert (facts["sets_done"], facts["sets_left"]) == (4, 12)
    whole = Run(file, out="whole")
    tried = [s for s in whole.samples if s["prompt_id"] in ("3", "7")]
    lengths = [len(s["tokens"]) for s in tried]
    pilot = facts["pilot"]
    assert (pilot["samples"], pilot["longest"]) == (16, max(lengths))
    assert pilot["mean_length"] == pytest.approx(sum(lengths) / 16)
    assert pilot["cut_rate"] == sum(s["finish"] == "length" for s in tried) / 16
    assert 0 < pilot["hours_left"] < pilot["hours"]

    text = call("plan", file, "--out=out", "--pilot=1").out
    assert "6 of 16 sets done" in text and "The pilot made 8 samples of 1 prompt" in text
    rest = Run(file, f"--memory={pilot['memory_bytes']}")
    assert rest.bytes == whole.bytes
    assert rest.rows < 0.8 * whole.rows
    assert "nothing for a pilot" in call("plan", file, "--out=out", "--pilot=1").out


def test_a_pilot_of_another_experiment_leaves_the_results_in_its_folder(experiment):
    def files():
        return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}

    Run(experiment())
    before = files()
    assert plan(experiment(), "max_new_tokens=9", "--pilot=1")["sets_done"] == 1
    assert files() == before


def test_generate_holds_short_results_under_a_generous_limit(long_model):
    keys = "samples=64", "repeats=20", "max_new_tokens=16000", "temperature=3", "--memory=300M"
    stops = json.dumps([chr(letter) for letter in range(ord("A"), ord("z"))])
    assert len(generate("a", f"model={long_model}", f"stop={stops}", THREADS, *keys)) == 64 * 20


def test_without_a_cache_a_limit_that_cannot_fit_is_named(long_model):
    file = experiment_of(long_model, max_new_tokens=16_000)
    refused("plan", file, THREADS, "--no-kv-cache", "--memory=200M", saying="max_new_tokens")


def test_a_pilot_needs_some_prompts(experiment):
    refused("plan", experiment(), "--pilot=0", saying="--pilot")
    refused("run", experiment(), "--pilot=1", saying="pilot")


@measures_memory
def test_generate_prints_its_finished_sets_when_memory_runs_out(long_model):
    # With top_k=1 the samples share every pass, so only the results are large.
    keys = "top_k=1", "samples=100", "repeats=200", "max_new_tokens=500"
    done = call("generate", "one", f"model={long_model}", *keys, THREADS, "--memory=400M", status=2)
    assert "outgrown" in done.err
    sets = len(re.findall(r"^ logprob  ", done.out, re.MULTILINE))
    assert 0 < sets < 200
    assert done.out.count("\n") == sets * 101
