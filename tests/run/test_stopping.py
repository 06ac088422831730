"""A run that cannot go on ends with a message, and neither crashes nor hangs."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import PROGRAM, call


@pytest.mark.parametrize("attempt", range(4))
def test_ctrl_c_without_a_cache_stops_cleanly(experiment, slow, attempt):
    file = experiment(f"model: {slow}\nprompts: [{'a' * 30}]\nsamples: 256\nrepeats: 200")
    flags = ["--out=out", "--no-kv-cache", f"--threads={1 + attempt}", "--quiet"]
    process = subprocess.Popen([PROGRAM, "run", file, *flags], stderr=subprocess.PIPE, text=True)
    try:
        while not Path("out/experiment.yaml").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1 * (1 + attempt))  # The attempts stop different steps.
        process.send_signal(signal.SIGINT)
        _, message = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 130, message
    assert "Interrupted" in message


@pytest.mark.skipif("SANITIZED" in os.environ, reason="the sanitizers need terabytes of addresses")
def test_threads_that_cannot_start_are_refused(tiny):
    def restrict():
        resource.setrlimit(resource.RLIMIT_AS, (1_000_000 * 1024,) * 2)
        resource.setrlimit(resource.RLIMIT_STACK, (4 * 2**20,) * 2)

    flags = ["--threads=1024", "--memory=8G"]
    done = call("generate", "a", f"model={tiny}", *flags, status=2, preexec_fn=restrict, timeout=60)
    assert "of 1024 threads could be started" in done.err
    assert "lower --threads" in done.err
