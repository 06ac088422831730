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
    table,
    tiny_tensors,
    without_marks,
    write,
    write_tiny_model,
)

ALL = "strategy=" + ",".join(
    s["name"] for s in json.loads(call("list", "strategies", "--json").out)
)


@pytest.fixture(scope="module")
def whole(slow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    run = Run(write(folder / "e.yaml", long_experiment(slow)), out=folder / "out")
    run.file = folder / "e.yaml"
    return run


def start(whole, *arguments):
    command = [PROGRAM, "run", whole.file, "--out=out", "--no-report", "--quiet", *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def stored_bytes():
    return sum(path.stat().st_size for path in Path("out/store/sets").glob("*.sets"))


def wait_for_more_sets(process):
    """Returns once the store has grown by more than a file's first line, or the process has ended."""
    enough = stored_bytes() + 1000
    while stored_bytes() < enough and process.poll() is None:
        time.sleep(0.005)


def sets_left(whole):
    return json.loads(call("plan", whole.file, "--out=out", "--json").out)["sets_left"]


def test_kills_keep_the_work_and_change_no_result(whole):
    """Every other kill waits for a save. The first runs are slow, so that they are still at work."""
    chance = random.Random(0)
    left = [sets_left(whole)]
    killed_after_saving = 0
    for attempt in range(8):
        process = start(whole, "--threads=1", f"--batch-rows={1 if attempt < 2 else 256}")
        if attempt % 2 == 0:
            wait_for_more_sets(process)
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        killed = process.wait() == -signal.SIGKILL
        left.append(sets_left(whole))
        killed_after_saving += killed and 0 < left[-1] < left[-2]
    assert killed_after_saving > 0
    assert left == sorted(left, reverse=True)
    resumed = Run(whole.file)
    assert resumed.bytes == whole.bytes
    assert resumed.rows < whole.rows
    assert not list(Path("out").rglob("*.unfinished"))


def test_a_process_writes_one_file_and_never_changes_what_it_wrote(whole):
    process = start(whole, "--threads=1", "--batch-rows=1")
    wait_for_more_sets(process)
    [path] = Path("out/store/sets").iterdir()
    early = path.read_bytes()
    wait_for_more_sets(process)
    process.kill()
    process.wait()
    assert list(Path("out/store/sets").iterdir()) == [path]
    assert len(path.read_bytes()) > len(early)
    assert path.read_bytes().startswith(early)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_and_keeps_the_work(whole, number):
    process = start(whole, "--threads=1", "--batch-rows=1")
    wait_for_more_sets(process)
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
        seen.append(run.bytes)


def test_results_do_not_depend_on_threads_batches_memory_or_neighbours(experiment, slow):
    prompts = [
        {
            "id": f"p{i}",
            "prompt": "ab" * (i + 1),
            "reference": "the end",
            "choices": ["the end", "a start"],
        }
        for i in range(5)
    ]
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


def test_an_event_on_the_command_line_joins_those_of_the_file(experiment):
    def events():
        quantities = {row["quantity"] for row in table("out/estimates.csv")}
        return {name for name in quantities if name.startswith("event:")}

    Run(experiment("events: {a: a, b: b}"))
    call("analyze", "out", "events.c=c", "--no-report")
    assert events() == {"event:a", "event:b", "event:c"}
    call("analyze", "out", "events={d: d}", "--no-report")
    assert events() == {"event:d"}
    Run("e.yaml", "events.e=e")
    assert events() == {"event:a", "event:b", "event:e"}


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
    assert without_marks("out/samples.jsonl") == before
    resumed = Run("out/experiment.yaml", f"model={write_tiny_model('m')}")
    assert resumed.rows == 0
    fresh = Run("out/experiment.yaml", "model=m", out="fresh")
    assert [s["tokens"] for s in fresh.samples] == [s["tokens"] for s in resumed.samples]
    write("out/manifest.json", resumed.manifest | {"format_version": 99})
    refused("analyze", "out", saying="later decodelab")
