"""The table of results: a row for each cell, with intervals and marks of significance."""

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from . import upgrade
from .display import FEWEST_UNITS, Display, Interval, Metric
from .findings import read_findings
from .setting import describe_setting

CLEAR_MARK = "*"
BASELINE_MARK = "†"


class Entry(NamedTuple):
    text: str
    order: float | None = None  # What it sorts by, if that is not its text.
    ends: str = ""  # Its interval, and its n if that is smaller than the table's.
    mark: str = ""


class Table(NamedTuple):
    headings: list[str]
    keys: int  # How many of the first columns hold settings.
    rows: list[list[Entry]]
    caption: str
    setting: str = ""  # The models and the data, which the page has elsewhere.
    name: str = ""
    meanings: Sequence[str] = ()  # Of the columns after the keys.


def entry_of(interval: Interval, shown: list[str], units: int, mark: str = "") -> Entry:
    """`shown` has the texts of its mean and of its ends."""
    mean, ends = shown
    fewer = f"n = {interval.n}" if interval.n < units else ""
    return Entry(
        mean, min(interval.mean, sys.float_info.max), " ".join(filter(None, [ends, fewer])), mark
    )


def _column(display: Display, metric: Metric) -> list[Entry]:
    column = [Entry("–")] * len(display.cells)
    for value in display.values(metric) + display.infinite_values(metric):
        cell = display.cells[value.cell]
        if metric.is_family and value.k != cell.k:
            continue
        name = metric.name_at(value.k)
        shown = display.entries["means"][name][cell.index]
        is_marked = cell.index in display.entries["marked"].get(name, [])
        column[value.cell] = entry_of(value.interval, shown, display.units, CLEAR_MARK * is_marked)
    return column


def _caption(
    display: Display, metrics: list[Metric], rows: list[list[Entry]], k_is_samples: bool
) -> str:
    sentences = [f"Means over {display.count_units()}"]
    if any("n = " in entry.ends for row in rows for entry in row):
        sentences[0] += ", or over n where it is given"
    enough = display.units >= FEWEST_UNITS
    sentences[0] += ", with 95% intervals." if enough else ", which is too few for an interval."
    marks = {entry.mark for row in rows for entry in row}
    if BASELINE_MARK in marks:
        sentences.append(f"{BASELINE_MARK} marks a baseline.")
    if CLEAR_MARK in marks:
        sentences.append(
            f"{CLEAR_MARK} marks a clear difference from the baseline: a paired test gives a "
            "Holm-adjusted p below 0.05."
        )
    if k_is_samples:
        sentences.append("K is the number of samples.")
    of_sets = read_findings(display.results).get("means_of_sets", [])
    if phrases := [f"the {metric.phrase}" for metric in metrics if metric.name in of_sets]:
        verb = "describes" if len(phrases) == 1 else "describe"
        sentences.append(
            f"For a set without replacement, {' and '.join(phrases)} {verb} the set, and not the "
            "distribution that it was drawn from."
        )
    return " ".join(sentences)


def make_table(display: Display, names: Sequence[str] = ()) -> Table:
    """Of the metrics with these names; by default, of those that come first."""
    metrics = [display.metric(name) for name in names] or display.shown
    settings = display.settings or ["strategy"]
    cells = display.cells
    headings = [display.setting_words(setting) for setting in settings]
    rows = [
        [Entry(cell.words.get(setting, "–"), cell.number(setting)) for setting in settings]
        for cell in cells
    ]
    for cell, row in zip(cells, rows, strict=True):
        if cell.label in display.baselines:
            row[0] = row[0]._replace(mark=BASELINE_MARK)

    ks = {cell.k for cell in cells}
    k_varies = len(ks) > 1 and any(metric.is_family for metric in metrics)
    k_is_samples = k_varies and "samples" in settings and all(c.k == c.size for c in cells)
    if k_varies and not k_is_samples:
        headings.append("K")
        for cell, row in zip(cells, rows, strict=True):
            row.append(Entry(str(cell.k or "–"), cell.k))
    keys = len(headings)

    for metric in metrics:
        at_one_k = metric.is_family and not k_varies
        headings.append(re.sub(r"\bK\b", str(max(ks)) if at_one_k else "K", metric.heading))
        for row, entry in zip(rows, _column(display, metric), strict=True):
            row.append(entry)
    return Table(
        headings,
        keys,
        rows,
        _caption(display, metrics, rows, k_is_samples),
        "; ".join(describe_setting(display)),
        upgrade.name(display.results),
        [metric.meaning for metric in metrics],
    )
