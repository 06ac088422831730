"""The look of every figure: fit to print, and readable without colour."""

import math
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

# Okabe and Ito's palette without its yellow. Markers and dashes repeat what the colours say.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "os^DvPX<>*hp"
_DASHES = ["-", "--", "-.", ":"]
_PANEL_LABEL = 22  # The most characters of a value in a panel's title.
WIDTH = 7.0

Look = dict[str, Any]  # The arguments of `plot` that give a line its appearance.


def apply() -> None:
    mpl.rcParams.update(
        {
            "font.size": 9,
            "axes.titlesize": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.formatter.useoffset": False,
            "grid.color": "#e6e6e6",
            "legend.frameon": False,
            "lines.linewidth": 1.2,
            "lines.markersize": 4,
            "pdf.fonttype": 42,
            "svg.fonttype": "none",
            "svg.hashsalt": "decodelab",
            "text.parse_math": False,  # A label may hold dollar signs.
        }
    )


def label(value: object, most: int = 60) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return text if len(text) <= most else text[: most // 3] + "…" + text[1 - 2 * most // 3 :]


def with_distinct_labels(cells: pd.DataFrame) -> pd.DataFrame:
    """Numbers the values of any setting that would look alike once shortened, as templates may."""
    cells = cells.copy()
    for name in cells.columns.drop("cell"):
        texts = [value for value in cells[name].unique() if isinstance(value, str)]
        if len({label(text, _PANEL_LABEL) for text in texts}) < len(texts):
            numbered = {text: f"{text} ({number})" for number, text in enumerate(texts, start=1)}
            cells[name] = cells[name].map(numbered)
    return cells


def looks(values: Iterable[Any]) -> dict[str, Look]:
    """A colour, marker and dash for each distinct value, by its label."""
    names = dict.fromkeys(map(label, values))
    styles = zip(cycle(_COLOURS), cycle(_MARKERS), cycle(_DASHES))
    return {
        name: {"color": colour, "marker": marker, "linestyle": dash}
        for name, (colour, marker, dash) in zip(names, styles, strict=False)
    }


def groups(table: pd.DataFrame, names: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """The parts of a table that agree on some columns, each with a title."""
    if not names:
        return [("", table)]
    parts = []
    for values, part in table.groupby(names, dropna=False):
        lines = [
            f"{name} = {label(value, _PANEL_LABEL)}"
            for name, value in zip(names, values, strict=True)
            if pd.notna(value)  # type: ignore[call-overload]
        ]
        parts.append(("\n".join(lines), part))
    return parts


def panels(count: int, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    columns = 3 if count in (5, 6, 9) else min(count, 4)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, height if rows == 1 else 0.6 + 1.9 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for unused in axes[count:]:
        unused.set_visible(False)
    return figure, axes[:count]


def label_log_axis(axis: Axis, values: "pd.Series[Any]") -> None:
    """In plain numbers. An axis of less than a decade has its minor ticks labelled too."""
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    axis.set_major_formatter(plain)
    axis.set_minor_formatter(plain if values.max() < 10 * values.min() else NullFormatter())


def legend(figure: Figure, styles: dict[str, Look], title: str | None) -> None:
    if len(styles) < 2:
        return
    handles = [figure.axes[0].plot([], [], **style)[0] for style in styles.values()]
    columns = max(1, min(len(styles), 90 // (max(map(len, styles)) + 8)))
    title = None if title == "strategy" else title
    figure.legend(handles, list(styles), loc="outside upper center", ncols=columns, title=title)
