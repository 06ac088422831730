"""Runs and times the contenders: a command, or a job on another engine."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CACHE = Path(os.environ["DECODELAB_CACHE"]).resolve()


@dataclass
class Finished:
    seconds: float
    peak_bytes: int
    output: str


def run(command):
    """Runs it in an empty folder, so that no run resumes another."""
    with tempfile.TemporaryDirectory() as folder:
        output, errors = Path(folder, "stdout"), Path(folder, "stderr")
        with output.open("w") as out, errors.open("w") as err:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command[:3]))} failed:\n{errors.read_text()}")
        return Finished(seconds, usage.ru_maxrss * 1024, output.read_text(errors="replace"))


@functools.cache
def installed(name):
    """The folder of the programs of `peers` or `llama.cpp`, which are installed when first needed."""
    command = [ROOT / "dev", "bench", "--install", name]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return Path(done.stdout.strip(), "bin")


def call(function, job):
    """Gives function(job) from a new process, which has the peers' packages."""
    script = (
        "import json, sys\n"
        f"sys.path.insert(0, {str(HERE)!r})\n"
        f"from {function.__module__} import {function.__name__} as function\n"
        "print(json.dumps(function(json.load(open(sys.argv[1])))))"
    )
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(job, file)
        file.flush()
        done = run([installed("peers") / "python", "-c", script, file.name])
    return json.loads(done.output.splitlines()[-1])


@dataclass
class Command:
    """A process, which is timed whole."""

    words: list

    def prepare(self):
        """The program is built already."""

    def seconds(self):
        return run(self.words).seconds


@dataclass
class Series:
    """Commands that run one after another."""

    commands: list

    def prepare(self):
        """The program is built already."""

    def seconds(self):
        return sum(command.seconds() for command in self.commands)


@dataclass
class Trial:
    """A short stand-in for a job that takes minutes."""

    changes: dict
    # The real job takes about this many times the trial's time on the prompt, and on the new tokens.
    factors: tuple


@dataclass
class Peer:
    """A job on another engine, which times itself without Python's start and imports."""

    job: dict
    # By key of the job, the values that tuning tries.
    choices: dict = field(default_factory=dict)
    trial: Trial | None = None

    def prepare(self):
        """Installs the engine, and converts the model if the engine needs that."""
        installed("peers")

    def phases(self):
        """Does the job, and gives the seconds of each of its parts."""
        raise NotImplementedError

    def seconds(self):
        return sum(self.phases())

    def changed(self, changes):
        return replace(self, job=self.job | changes)

    def estimate(self):
        """The seconds of the job, as its trial predicts them if it has one."""
        self.prepare()
        if not self.trial:
            return self.seconds()
        phases = self.changed(self.trial.changes).phases()
        return sum(f * phase for f, phase in zip(self.trial.factors, phases, strict=True))


def tuned(name, peer):
    """Tries the values of one setting after another, and keeps the quickest of each."""

    def attempt(candidate):
        seconds = candidate.estimate()
        settings = {key: candidate.job[key] for key in peer.choices}
        note = ", predicted from a trial" if peer.trial else ""
        print(f"  {name} with {settings}: {seconds:.2f} s{note}", flush=True)
        return seconds, candidate

    least, best = attempt(peer)
    for key, values in peer.choices.items():
        others = [best.changed({key: value}) for value in values if value != best.job[key]]
        least, best = min([(least, best), *map(attempt, others)], key=lambda pair: pair[0])
    return best
