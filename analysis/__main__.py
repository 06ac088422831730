"""Draws the report of a results folder: python -m analysis FOLDER."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TextIO

from .errors import describe
from .processes import end_with_parent
from .report import write_report
from .results import load


def _draw(folder: Path, jobs: int, complaints: TextIO) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # Leave quietly, and end the drawing processes.
        signal.signal(number, lambda *_: sys.exit(130))
    try:
        write_report(load(folder), jobs)
    except ImportError:
        raise
    except Exception as error:
        print(describe(error), file=complaints)
        sys.exit(1)


def draw_for_program(folder: str, jobs: int) -> None:
    """What decodelab calls. It reads the cause of a failure from stdout."""
    end_with_parent(os.getppid())  # That may be a script which DECODELAB_PYTHON names.
    _draw(Path(folder), jobs, sys.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="processes that draw figures")
    arguments = parser.parse_args()
    _draw(arguments.folder, arguments.jobs, sys.stderr)


if __name__ == "__main__":
    main()
