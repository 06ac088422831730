"""The earlier release that decodelab is timed against."""

import os
import subprocess
import sys

from first_result import RELEASE
from timing import CACHE, ROOT, Command

FOLDER = CACHE / f"release-{RELEASE}"
PROGRAM = FOLDER / "build/bin/decodelab"


class Release(Command):
    """The same command line, on the release's program."""

    def __init__(self, ours):
        super().__init__([PROGRAM, *ours.words[1:]])

    def prepare(self):
        """The release builds itself, with the compiler and the libraries that it pins."""
        ready = FOLDER / ".ready"
        if ready.exists():
            return
        source = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], stdout=subprocess.PIPE)
        if source.returncode:
            sys.exit(f"the release is built from commit {RELEASE}, so it needs a full clone")
        FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", FOLDER], input=source.stdout, check=True)
        subprocess.run(
            [FOLDER / "decodelab", "--version"],
            env=os.environ | {"DECODELAB_CUDA": "0"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        ready.touch()
