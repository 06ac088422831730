"""Nothing is lost, nothing stale is reused, and nothing depends on how the work was done."""

import json
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import (
    PROGRAM,
    ROOT,
    Run,
    call,
    long_experiment,
    outputs,
    refused,
    tiny_tensors,
    write,
    write_tiny_model,
)

ALL = "strategy=" + ",".join(
    s["name"] for s in json.loads(call("list", "strategies", "--json").out)
)


@pytest.fixture(scope="module")
def whole(slow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    start = time.monotonic()
    run = Run(write(folder / "e.yaml", long_experiment(slow)), out=folder / "out")
    run.file, run.seconds = folder / "e.yaml", time.monotonic() - start
    return run


def start(whole, *arguments):
    command = [PROGRAM, "run", whole.file, "--out=out", "--no-report", "--quiet", *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def wait_for_a_stored_set():
    while not list(Path("out/store/sets").glob("*.sets")):
        time.sleep(0.005)


def test_twenty_kills_change_nothing(whole):
    chance = random.Random(0)
    for _ in range(20):
        process = start(whole)
        time.sleep(chance.uniform(0, 0.8))
        process.kill()
        process.wait()
    assert Run(whole.file).bytes == whole.bytes
    assert not list(Path("out").glob(".*.unfinished"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_and_keeps_the_work(whole, number):
    process = start(whole, "--threads=1", "--batch-rows=1")
    wait_for_a_stored_set()
    process.send_signal(number)
    assert process.wait() == 130
    assert not json.loads(Path("out/manifest.json").read_text())["complete"]
    resumed = Run(whole.file)
    assert resumed.bytes == whole.bytes
    assert 0 < resumed.rows < whole.rows


@pytest.mark.parametrize("limit", [20_000, 2_000_000])
def test_a_failed_write_loses_only_the_work_in_flight(whole, limit):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert "cannot write" in call("run", whole.file, "--out=out", status=1, preexec_fn=restrict).err
    assert Run(whole.file).bytes == whole.bytes


def test_a_full_disk_loses_only_the_work_in_flight(whole):
    Path("disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", "disk"]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        assert "No space left" in call("run", whole.file, "--out=disk/out", status=1).err
        subprocess.run(["mount", "-o", "remount,size=64m", "disk"], check=True)
        assert Run(whole.file, out="disk/out").bytes == whole.bytes
    finally:
        subprocess.run(["umount", "disk"], check=True)


def test_two_processes_share_a_folder(whole):
    assert [process.wait() for process in [start(whole), start(whole)]] == [0, 0]
    assert outputs("out") == whole.bytes


def test_shards_merge_and_say_what_is_missing(whole):
    assert [p.wait() for p in [start(whole, f"--shard={i}/3") for i in (0, 2)]] == [0, 0]
    assert {path.name for path in Path("out").iterdir()} == {"store", "experiment.yaml"}
    assert (
        "240 of 720 sets are missing, for 20 prompts (2, 5,"
        in call("analyze", "out", "--no-report").err
    )
    assert not json.loads(Path("out/manifest.json").read_text())["complete"]
    assert start(whole, "--shard=1/3").wait() == 0
    call("analyze", "out", "--no-report")
    assert outputs("out") == whole.bytes


def test_a_damaged_store_is_redone(experiment):
    first = Run(experiment())
    [path] = Path("out/store/sets").glob("*.sets")
    write(path, path.read_bytes()[:-9] + b"123456789")
    again = Run(experiment())
    assert "damaged" in again.done.err
    assert again.bytes == first.bytes


def test_work_is_reused_and_never_deleted(experiment):
    first = Run(experiment())
    assert (Run(experiment()).rows, outputs("out")) == (0, first.bytes)
    alone = Run(experiment(), "temperature=0.5", out="alone")
    assert Run(experiment(), "temperature=1,0.5").rows == alone.rows
    assert (
        Run(experiment(), "prompts=[new, one, two, the]").rows
        == Run(experiment(), "prompts=[new]", out="new").rows
    )
    assert (
        json.loads(call("plan", experiment(), "repeats=2", "--out=out", "--json").out)["sets_left"]
        == 3
    )
    assert (Run(experiment()).rows, outputs("out")) == (0, first.bytes)


def test_nothing_stale_is_reused(experiment):
    model = write_tiny_model("m")
    file = experiment("model: m")
    seen = [Run(file).bytes]
    for i, arguments in enumerate([["seed=1"], ["prompts=[uno, dos, tres]"], []]):
        if not arguments:
            write_tiny_model(model, tiny_tensors(seed=1))
        run, fresh = Run(file, *arguments), Run(file, *arguments, out=f"fresh{i}")
        assert (run.bytes, run.rows) == (fresh.bytes, fresh.rows)
        assert run.bytes not in seen


def test_results_do_not_depend_on_threads_batches_memory_or_neighbours(experiment, slow):
    prompts = [{"id": f"p{i}", "prompt": "ab" * (i + 1), "reference": "the end"} for i in range(5)]
    file = experiment(
        f"model: {slow}\nprompts: {json.dumps(prompts)}\nrepeats: 2\nrecord: [entropy, prompt_logprobs]"
    )
    first = Run(file, ALL)
    for i, flags in enumerate(
        [["--threads=1"], ["--threads=7"], ["--batch-rows=1"], ["--threads=1", "--memory=150M"]]
    ):
        assert Run(file, ALL, *flags, out=f"o{i}").bytes == first.bytes
    assert len(first.prompts[1]["token_model_logprobs"]) == 3

    def essence(samples):
        return [(s["tokens"], s["token_sampler_logprobs"], s["gumbel"]) for s in samples]

    alone = Run(
        file,
        "strategy=stochastic_beam",
        "samples=2",
        f"prompts={json.dumps(prompts[3:4])}",
        out="alone",
    )
    among = [
        s
        for s in first.samples
        if (s["strategy"], s["prompt_id"]) == ("stochastic_beam", "p3") and s["index"] < 2
    ]
    assert essence(alone.samples) == essence(among)


def test_mixing_backends_warns(experiment):
    Run(experiment())
    assert (
        "mix builds, backends or CPUs"
        in Run(experiment(), "seed=0,1", "--backend=portable").done.err
    )


def test_a_folder_of_format_1_still_opens_and_resumes():
    shutil.copytree(ROOT / "tests/data/format-1", "out")
    before = Path("out/samples.jsonl").read_bytes()
    call("analyze", "out", "--no-report")
    assert Path("out/samples.jsonl").read_bytes() == before
    resumed = Run("out/experiment.yaml", f"model={write_tiny_model('m')}")
    assert resumed.rows == 0
    fresh = Run("out/experiment.yaml", "model=m", out="fresh")
    assert [s["tokens"] for s in fresh.samples] == [s["tokens"] for s in resumed.samples]
    write("out/manifest.json", resumed.manifest | {"format_version": 99})
    refused("analyze", "out", saying="later decodelab")
