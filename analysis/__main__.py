"""Draws the report of a results folder: python -m analysis FOLDER."""

import argparse
import sys
from pathlib import Path

from .commands import run
from .report import write_report
from .results import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="processes that draw figures")
    parser.add_argument("--all-figures", action="store_true", help="a figure of every metric")
    arguments = parser.parse_args()
    run(
        lambda: write_report(load(arguments.folder), arguments.jobs, arguments.all_figures),
        sys.stderr,
    )


if __name__ == "__main__":
    main()
