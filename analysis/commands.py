"""What the program asks of Python: the report, one figure, or one table."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from . import figures, paper
from .by import results_for
from .display import Display
from .errors import AnalysisError, describe
from .files import render, write_whole
from .processes import end_with_parent
from .report import write_report
from .results import load
from .table import make_table

_REFUSED = 2  # The program's exit status for input that the user can fix.
_FORMATS = (".pdf", ".svg", ".png")


def _open(operands: list[str], *choices: str | None) -> tuple[Display, list[str]]:
    """From the folder, and then any names and setting=value pairs. Returns the names too."""
    folder, *rest = operands
    try:
        results = load(folder)
    except (FileNotFoundError, ValueError) as error:
        raise AnalysisError(f"cannot open the results: {error}") from None
    where = dict(word.split("=", 1) for word in rest if "=" in word)
    return Display(results_for(results, where, *choices), where), [
        word for word in rest if "=" not in word
    ]


def _report(arguments: argparse.Namespace) -> str:
    return f"{write_report(load(arguments.operands[0]), arguments.jobs, arguments.all_figures)}\n"


def _plot(arguments: argparse.Namespace) -> str:
    display, names = _open(arguments.operands, arguments.x, arguments.colour, arguments.panels)
    if len(names) > 1:
        raise AnalysisError(f"unexpected argument {names[1]!r}; `plot` draws one figure")
    name = names[0] if names else None
    stem = name or figures.name_of(figures.find_view(display, None))
    path = Path(arguments.out or f"{figures.file_name(stem)}.pdf")
    if path.suffix.lower() not in _FORMATS:
        raise AnalysisError(f"--out must name a file that ends in {' or '.join(_FORMATS)}")
    choices = arguments.x, arguments.colour, arguments.panels, arguments.width
    [image] = render(
        lambda: figures.figure(display, name, *choices), [path.suffix.lower()[1:]], warns=True
    )
    write_whole(path, image, path.with_name(f".{path.name}.unfinished"))
    return f"Figure: {path}\n"


def _table(arguments: argparse.Namespace) -> str:
    display, names = _open(arguments.operands)
    table = make_table(display, [name for word in names for name in word.split(",")])
    return paper.markdown(table) if arguments.markdown else paper.latex(table)


def run(work: Callable[[], object], complaints: TextIO) -> None:
    """Turns any failure but that of an import into one line, and an exit status."""
    for number in (signal.SIGINT, signal.SIGTERM):  # Leave quietly, and end the drawing processes.
        signal.signal(number, lambda *_: sys.exit(130))
    try:
        work()
    except ImportError:
        raise
    except Exception as error:
        print(describe(error), file=complaints)
        sys.exit(_REFUSED if isinstance(error, AnalysisError) else 1)


def run_for_program(words: list[str]) -> None:
    """The program has checked the flags, and reads the result or a failure's cause from stdout."""
    end_with_parent(os.getppid())  # That may be a script which DECODELAB_PYTHON names.
    parser = argparse.ArgumentParser()
    parser.add_argument("operands", nargs="+")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--width", default="column")
    for flag in ("--x", "--colour", "--panels", "--out"):
        parser.add_argument(flag)
    for switch in ("--all-figures", "--markdown"):
        parser.add_argument(switch, action="store_true")
    command = {"report": _report, "plot": _plot, "table": _table}[words[0]]
    arguments = parser.parse_args(words[1:])
    run(lambda: sys.stdout.buffer.write(os.fsencode(command(arguments))), sys.stdout)
