"""Draws the report of a results folder: python -m analysis FOLDER."""

import argparse
import signal
import sys
from pathlib import Path

from analysis.report import write_report
from analysis.results import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="processes that draw figures")
    arguments = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM):  # Leave quietly, and end the drawing processes.
        signal.signal(number, lambda *_: sys.exit(130))
    write_report(load(arguments.folder), arguments.jobs)


if __name__ == "__main__":
    main()
