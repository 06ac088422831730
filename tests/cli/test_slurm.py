"""`submit`. The tests on a real Slurm run under `.ci/slurm`, and are skipped elsewhere."""

import os
import re
import resource
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import (
    HOSTILE,
    PROGRAM,
    Run,
    call,
    long_experiment,
    outputs,
    refused,
    write,
    write_tiny_model,
)

needs_slurm = pytest.mark.skipif("DECODELAB_TEST_SLURM" not in os.environ, reason="needs .ci/slurm")


def test_the_scripts_keep_hostile_text_as_text(experiment):
    out = "o $(touch pwned) 'x' `touch pwned`"
    scripts = call(
        "submit", experiment(), "--shards=2", "--dry-run", "--out", out, "--", "--time=5"
    ).out
    assert "--time=5 --array=0-1" in scripts
    assert not Path(out).exists()
    script = scripts.split("\n\n")[0].replace(f"exec {Path(PROGRAM).resolve()}", "printf '%s\\n'")
    words = subprocess.check_output(
        ["sh", "-c", script], env={"SLURM_ARRAY_TASK_ID": "1"}, text=True
    ).split("\n")
    assert words[2:6] == ["--out", str(Path(out).resolve()), "--shard", "1/2"]
    assert not Path("pwned").exists()


def test_without_slurm_the_error_says_so(experiment):
    refused("submit", experiment(), "--shards=2", env={"PATH": "/nowhere"}, saying="--dry-run")


def dry_run(*arguments):
    """The words of the sbatch command and of the script, for the shards and for the analysis."""
    jobs = call("submit", *arguments[:1], "--shards=100", "--dry-run", *arguments[1:]).out
    lines = [job.splitlines() for job in jobs.strip().split("\n\n")]
    return [(shlex.split(job[0]), shlex.split(job[-1])) for job in lines]


def test_memory_and_a_gpu_are_asked_for_the_shards_only(experiment):
    (shards, run), (analysis, analyze) = dry_run(experiment(), "--memory=16G", "--device=cuda")
    assert {"--mem=16G", "--gres=gpu:1"} <= set(shards)
    assert {"--memory=16G", "--device=cuda"} <= set(run)
    assert not [w for w in analysis + analyze if w.startswith(("--mem", "--gres", "--device"))]


def requests_in(sbatch):
    starts = "--mem", "--gres", "--tres", "gpu", "--gpu", "-G", "--cpus", "-c"
    return [word for word in sbatch if word.startswith(starts)]


def test_a_gpu_comes_with_cores_and_memory_and_the_analysis_with_none(experiment):
    (shards, _), (analysis, _) = dry_run(experiment(), "--device=cuda")
    assert requests_in(shards) == ["--cpus-per-task=8", "--mem=17G", "--gres=gpu:1"]
    assert requests_in(analysis) == []
    assert requests_in(dry_run(experiment())[0][0]) == []

    [(shards, _), _] = dry_run(experiment(), "--device=cuda", "--threads=3")
    assert requests_in(shards) == ["--cpus-per-task=3", "--mem=17G", "--gres=gpu:1"]
    large_set = "samples=65536", "repeats=1", "max_new_tokens=60", "record=top_logprobs"
    [(shards, _), _] = dry_run(experiment(), *large_set, "--device=cuda")
    assert int(requests_in(shards)[1].removeprefix("--mem=").removesuffix("G")) > 17


@pytest.mark.parametrize(
    ("own", "left"),
    [
        (["--mem-per-cpu=9G", "-c4", "--gres", "gpu:a100:1"], ["--mem-per-cpu=9G", "-c4"]),
        (["-G1", "--cpus-per-gpu=4", "--mem-per-gpu=9G", "--gpu-bind=closest"], []),
        (["--mem=9G", "-c4", "--gres=shard:1"], ["--mem=9G", "-c4"]),
        (["--mem=9G", "--tres-per-task=cpu=4,gres/gpu=1"], ["--mem=9G", "--tres-per-task=cpu=4"]),
        (["--mem=9G", "-c4", "--gres=tmp:1G,gpu:1"], ["--mem=9G", "-c4", "--gres=tmp:1G"]),
    ],
)
def test_the_users_own_gpus_go_to_the_analysis_only_for_a_judge(experiment, tiny, own, left):
    (shards, _), (analysis, analyze) = dry_run(experiment(), "--device=cuda", "--", *own)
    assert requests_in(shards) == own
    assert requests_in(analysis) == left
    assert "--device=cuda" not in analyze
    for sbatch, script in dry_run(experiment(), f"judge={tiny}", "--device=cuda", "--", *own):
        assert requests_in(sbatch) == own
        assert "--device=cuda" in script


def test_a_request_for_each_gpu_goes_only_where_there_is_one(experiment, tiny):
    arguments = f"judge={tiny}", "--device=cuda", "--threads=2", "--", "--cpus-per-gpu=6"
    (shards, _), (analysis, _) = dry_run(experiment(), *arguments)
    assert requests_in(shards) == ["--cpus-per-gpu=6", "--mem=17G", "--gres=gpu:1"]
    assert requests_in(analysis) == ["--cpus-per-task=2"]


def test_a_gpu_that_nothing_would_use_gets_a_warning(experiment):
    command = "submit", experiment(), "--shards=2", "--dry-run"
    assert "add --device cuda" in call(*command, "--", "--gres=gpu:1").err
    assert "add --device" not in call(*command, "--device=cuda", "--", "--gres=gpu:1").err


def test_the_users_own_requests_stand(experiment):
    for sbatch, script in dry_run(experiment(), "--memory=1500M", "--", "--mem-per-cpu=9G"):
        assert requests_in(sbatch) == ["--mem-per-cpu=9G"]
        assert "--memory=1500M" in script
    shards = dry_run(experiment(), "--memory=1500M", "--device=cuda:1", "--", "--gres=tmp:1G")[0][0]
    assert shards[-2:] == ["--mem=1500M", "--gres=tmp:1G,gpu:2"]


@pytest.mark.parametrize("words", [["--array=0-99%10"], ["--array", "0-99%10"], ["-a0-99%10"]])
def test_an_array_throttles_the_shards_and_leaves_one_analysis(experiment, words):
    (shards, _), (analysis, _) = dry_run(experiment(), "--", *words)
    of_array = [word for word in shards if "%10" in word or word.startswith(("-a", "--array"))]
    assert of_array == ["--array=0-99%10"]
    assert not [word for word in analysis if "0-99" in word]


def test_what_a_gpu_will_hold_is_not_charged_to_the_hosts_memory(experiment):
    wide = experiment(), "strategy=beam", "beam_width=65536", "max_new_tokens=40", "--memory=1G"
    refused("submit", *wide, "--shards=2", "--dry-run", saying="raise --memory")
    (_, run), (_, analyze) = dry_run(*wide, "--device=cuda", "--device-memory=40G")
    assert "--device-memory=40G" in run and "--device-memory=40G" not in analyze


def test_another_range_is_not_dropped_in_silence(experiment):
    done = call("submit", experiment(), "--shards=3", "--dry-run", "--", "--array=0-99%2")
    assert "--array=0-2%2" in done.out
    assert "only a limit after % is used" in done.err


def test_both_jobs_go_to_the_cluster_that_slurm_chose(experiment):
    """A Slurm of one machine has no second cluster, so a script stands in for sbatch."""
    write("bin/sbatch", '#!/bin/sh\necho "$@" >>calls\necho "7;b"\n').chmod(0o755)
    path = {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}
    call("submit", experiment(), "--shards=2", "--", "--clusters=a,b", env=path)
    shards, analysis = (line.split() for line in Path("calls").read_text().splitlines())
    assert "--clusters=a,b" in shards
    assert [word for word in analysis if "clusters" in word] == ["--clusters=b"]
    assert "--dependency=afterany:7" in analysis


PLUGIN = """
from pathlib import Path
import decodelab as dl
import numpy as np
from neighbour import BANNED

@dl.transform(default=0)
def ban(logits, value, history):
    return np.where(np.arange(len(logits)) < BANNED, -np.inf, logits)

@dl.scorer
def mark(sample):
    from tools.marks import MARK
    return MARK + int(Path(__file__).with_name("bonus.txt").read_text())
"""


def test_jobs_run_the_plugins_as_they_were_submitted(experiment):
    """A script stands in for sbatch, and saves the jobs for the test to run."""
    write("bin/sbatch", '#!/bin/sh\ncat >"job-$(ls | grep -c job-).sh"\necho 7\n').chmod(0o755)
    write("code/mine.py", PLUGIN)
    write("code/neighbour.py", "BANNED = 200")
    write("code/tools/marks.py", "from .base import MARK")
    write("code/tools/base.py", "MARK = 1")
    write("code/bonus.txt", "10")
    write_tiny_model("m")
    file = experiment("model: m\nplugins: [code/mine.py]\nban: 1")
    whole = Run(file, out="whole")
    assert {sample["mark"] for sample in whole.samples} == {11}
    path = {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}
    call("submit", file, "--shards=2", "--out=out", "--no-report", env=path)

    def run_job(number, shard=""):
        script = Path(f"job-{number}.sh").resolve()
        call(script, program="sh", env={"SLURM_ARRAY_TASK_ID": shard}, cwd="bin")

    run_job(0, "0")
    write("code/mine.py", PLUGIN.replace("<", ">"))
    write("code/neighbour.py", "BANNED = 10")
    Path("code/tools/base.py").unlink()
    run_job(0, "1")
    run_job(1)
    assert outputs("out") == whole.bytes
    assert str(Path.cwd()) not in Path("out/manifest.json").read_text()


@pytest.mark.parametrize(
    ("variables", "address_space", "threads", "mebibytes"),
    [
        ({"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "1000"}, None, 1, 1000),
        ({"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_CPU": "900"}, None, 1, 900),
        ({"SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_NODE": "3000"}, 2000, 1, 2000),
        ({"SLURM_CPUS_PER_TASK": "9999", "SLURM_MEM_PER_NODE": "0"}, 2000, None, 2000),
    ],
)
@pytest.mark.skipif("SANITIZED" in os.environ, reason="the sanitizers reserve terabytes")
def test_the_least_limit_is_the_default(experiment, variables, address_space, threads, mebibytes):
    def limit():
        if address_space:
            resource.setrlimit(resource.RLIMIT_AS, (address_space << 20, address_space << 20))

    unlimited = Run(experiment()).manifest["threads"]
    last = Run(experiment(), out="limited", env=variables, preexec_fn=limit).manifest
    assert last["threads"] == (threads or unlimited)
    assert last["invocations"][-1]["memory_bytes"] == (mebibytes << 20) // 2


@needs_slurm
def test_ctrl_c_during_the_wait_says_how_to_stop_the_jobs(experiment):
    def queued():
        return subprocess.check_output(["squeue", "-h", "-o%F", "-nheld,held-analyze"], text=True)

    command = [PROGRAM, "submit", experiment("name: held"), "--shards=2", "--wait", "--", "--hold"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as submit:
        while len(set(queued().split())) < 2 and submit.poll() is None:
            time.sleep(0.05)
        time.sleep(0.5)  # For sbatch to print the id that Slurm already shows.
        submit.send_signal(signal.SIGINT)
        message = submit.communicate(timeout=60)[1]
    assert submit.returncode == 130
    assert "The jobs go on" in message
    scancel = re.search("scancel.*", message)[0].split()
    assert set(scancel[1:]) == set(queued().split())
    subprocess.run(scancel, check=True)
    assert queued() == ""


@needs_slurm
def test_shards_on_slurm_give_the_bytes_of_one_run(slow):
    file = write("e.yaml", long_experiment(slow) | {"events": {"odd": re.escape(HOSTILE)}})
    flags = "--shards=3", "--wait", "--no-report", "--out=a b%j"
    done = call("submit", file, *flags, "--", "--quiet", "--array=0-2%2", timeout=300)
    assert "stochastic_beam against ancestral" in done.out
    assert outputs("a b%j") == Run(file).bytes


@needs_slurm
def test_a_preempted_job_resumes(slow):
    file = write("e.yaml", long_experiment(slow))
    flags = "--shards=1", "--no-report", "--out=slurm", "--threads=1", "--batch-rows=1"
    with subprocess.Popen(
        [PROGRAM, "submit", file, "--wait", *flags], stdout=subprocess.PIPE, text=True
    ) as submit:
        job = re.search(r"job (\d+)", submit.stdout.readline())[1]
        while not list(Path("slurm/store/sets").glob("*.sets")) and submit.poll() is None:
            time.sleep(0.01)
        subprocess.run(["scontrol", "requeue", job], check=True)  # What preemption does.
        assert submit.wait(300) == 0
    assert "Interrupted" in Path("slurm/logs/shard-0.log").read_text()
    assert outputs("slurm") == Run(file).bytes
