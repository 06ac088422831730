"""`submit`. The tests on a real Slurm run under `.ci/slurm`, and are skipped elsewhere."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from support import HOSTILE, PROGRAM, Run, call, long_experiment, outputs, refused, write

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


@needs_slurm
def test_shards_on_slurm_give_the_bytes_of_one_run(slow):
    file = write("e.yaml", long_experiment(slow) | {"events": {"odd": re.escape(HOSTILE)}})
    done = call("submit", file, "--shards=3", "--wait", "--no-report", "--out=a b%j", timeout=300)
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
