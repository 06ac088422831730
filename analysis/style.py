"""The look of every figure: fit to print, and readable without colour."""

import math
import textwrap
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from .errors import AnalysisError

# Okabe and Ito's palette without its yellow, and two more. Markers repeat what the colours say.
COLOURS = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#882255",
    "#888888",
]
MARKERS = "os^DvPX<>*hp"
DASHES = ["-", "--", "-.", (0, (5, 1, 1, 1, 1, 1))]
FONT_SIZE = 8
_WIDTHS = {"column": 3.3, "page": 6.9}  # In inches.
_CHARACTERS_AN_INCH = 17
_NARROWEST_PANEL = 1.3

Look = dict[str, Any]  # The arguments of `plot` that give a line its appearance.


def apply() -> None:
    mpl.rcParams.update(
        {
            "font.size": FONT_SIZE,
            "axes.titlesize": FONT_SIZE,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.formatter.useoffset": False,
            "figure.labelsize": FONT_SIZE,
            "grid.color": "#ebebeb",
            "legend.frameon": False,
            "legend.columnspacing": 1.2,
            "legend.handletextpad": 0.5,
            "lines.linewidth": 1.2,
            "lines.markersize": 3.5,
            "pdf.fonttype": 42,
            "svg.fonttype": "none",
            "svg.hashsalt": "decodelab",
            "text.parse_math": False,  # A label may hold dollar signs.
        }
    )


def inches(width: str | float) -> float:
    try:
        number = float(_WIDTHS.get(str(width), width))
    except (TypeError, ValueError):
        number = math.nan
    if not 2 <= number <= 20:
        raise AnalysisError(f"width must be column, page, or from 2 to 20 inches, not {width!r}")
    return number


def wrapped(text: str, room: float) -> str:
    """On as many lines as it takes, in `room` inches."""
    return textwrap.fill(text, max(8, int(room * _CHARACTERS_AN_INCH)))


def capitalised(text: str) -> str:
    return text if text.startswith("pass@") else text[:1].upper() + text[1:]


def most_columns(room: float) -> int:
    return max(1, min(4, int(room / _NARROWEST_PANEL)))


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """`height` is that of one row of panels, with their titles."""
    rows = math.ceil(count / columns)
    figure = Figure((width, 0.45 + rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for number in range(count, len(axes)):
        axes[number].set_visible(False)
        axes[number - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def label_log_axis(axis: Axis, values: list[float]) -> None:
    """In plain numbers. An axis of less than a decade has its minor ticks labelled too."""
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    axis.set_major_formatter(plain)
    axis.set_minor_formatter(plain if max(values) < 10 * min(values) else NullFormatter())


def legend(figure: Figure, looks: dict[str, Look]) -> None:
    """Above the panels. The figure grows by its height."""
    if not any(looks):  # No line has a name.
        return
    width = figure.get_figwidth()
    names = [wrapped(name or "others", width - 0.5) for name in looks]
    widest = max(len(line) for name in names for line in name.split("\n"))
    columns = max(1, min(len(names), int(width * _CHARACTERS_AN_INCH) // (widest + 6)))
    handles = [Line2D([], [], **look) for look in looks.values()]
    figure.legend(handles, names, loc="outside upper center", ncols=columns)
    lines = math.ceil(sum(name.count("\n") + 1 for name in names) / columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.17 * lines)
