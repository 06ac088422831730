"""The table of results: a row for each cell, with intervals and marks of significance."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .display import Display, Metric, Value
from .findings import read_findings
from .intervals import FEWEST_UNITS, Interval
from .results import Results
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


def entry_of(interval: Interval, units: int, mark: str = "") -> Entry:
    fewer = f"n = {interval.n}" if interval.n < units else ""
    ends = " ".join(filter(None, [interval.show_ends(), fewer]))
    return Entry(interval.show_mean(), interval.mean, ends, mark)


def _column(display: Display, metric: Metric) -> list[Entry]:
    def is_shown(value: Value) -> bool:
        return not metric.is_kind or value.k == display.cells[value.cell].k

    clear: dict[int, list[bool]] = defaultdict(list)
    for value in filter(is_shown, display.values(metric, difference=True)):
        clear[value.cell].append(value.is_clear)
    entries = [Entry("–")] * len(display.cells)
    for value in filter(is_shown, display.values(metric)):
        baselines = display.baseline_counts[display.cells[value.cell].label]
        differs = 0 < baselines == sum(clear[value.cell])
        entries[value.cell] = entry_of(value.interval, display.units, CLEAR_MARK * differs)
    return entries


def _means_of_sets(results: Results) -> list[str]:
    """The names of the metrics that are plain means of sets without replacement."""
    if "groups" not in read_findings(results):  # It also refuses a damaged file.
        return []
    return list(json.loads(results.text("findings.json")).get("means_of_sets", []))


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
    of_sets = _means_of_sets(display.results)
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
    k_varies = len(ks) > 1 and any(metric.is_kind for metric in metrics)
    k_is_samples = k_varies and "samples" in settings and all(c.k == c.size for c in cells)
    if k_varies and not k_is_samples:
        headings.append("K")
        for cell, row in zip(cells, rows, strict=True):
            row.append(Entry(str(cell.k or "–"), cell.k))
    keys = len(headings)

    for metric in metrics:
        at_one_k = metric.is_kind and not k_varies
        headings.append(metric.heading.replace("K", str(max(ks))) if at_one_k else metric.heading)
        for row, entry in zip(rows, _column(display, metric), strict=True):
            row.append(entry)
    return Table(
        headings,
        keys,
        rows,
        _caption(display, metrics, rows, k_is_samples),
        "; ".join(describe_setting(display)),
        display.results.manifest.get("name", display.results.folder.name),
    )
