"""Draws a chart with matplotlib."""

import math
from collections import Counter
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import style
from .chart import Chart, Line, Point

_MOST_NAMED_LINES = 12  # Beyond this only colours are named, and the lines are faint.
_MOST_LABELLED_ROWS = 60
_MOST_TICKS = 7
_MOST_MARKED_POINTS = 7
_ROW_HEIGHT = 0.17
_GREY = "#555555"

Title = tuple[str, ...]


def _lines_of(chart: Chart) -> list[Line]:
    return [line for lines in chart.panels.values() for line in lines]


def _means_of(chart: Chart) -> list[float]:
    return [point.y.mean for line in _lines_of(chart) for point in line.points]


def _name(line: Line) -> str:
    return ", ".join(filter(None, [line.colour, line.variant]))


def _is_dense(chart: Chart) -> bool:
    names = {(line.colour, line.variant) for line in _lines_of(chart)}
    variants = max(Counter(colour for colour, _ in names).values())
    has_own_looks = len(chart.colours) == 1 or variants <= len(style.DASHES)
    return len(names) > _MOST_NAMED_LINES or not has_own_looks


def _is_level(line: Line, chart: Chart) -> bool:
    """A lone point among curves, such as greedy decoding's, is a level to compare them with."""
    among_curves = any(len(other.points) > 1 for other in _lines_of(chart))
    is_scatter = line.points[0].x_interval is not None
    return line.is_level or (len(line.points) == 1 and among_curves and not is_scatter)


def _looks(chart: Chart) -> dict[str, style.Look]:
    """By the name of a line; in a dense chart, by its colour."""
    colours = dict(
        zip(chart.colours, zip(cycle(style.COLOURS), cycle(style.MARKERS)), strict=False)
    )
    dense = _is_dense(chart)
    looks: dict[str, style.Look] = {}
    variants: dict[str, int] = {}
    for line in _lines_of(chart):
        name = line.colour if dense else _name(line)
        if name in looks:
            continue
        variant = variants[line.colour] = variants.get(line.colour, -1) + 1
        colour, marker = colours[line.colour]
        if len(colours) == 1:
            colour = style.COLOURS[variant % len(style.COLOURS)]
        dashes = style.DASHES[variant % len(style.DASHES)]
        if chart.rows:
            dashes = ""
        elif not dense and variant == 0 and _is_level(line, chart):
            dashes = ":"
        looks[name] = {
            "color": colour,
            "marker": "" if line.is_level else marker,
            "linestyle": dashes,
            "fillstyle": "none" if variant % 2 else "full",
        }
    return looks


def _ends(points: list[Point]) -> tuple[list[float], list[float]]:
    """NaN leaves an interval undrawn."""
    shown = [point.y if point.y.is_worth_showing else None for point in points]
    return [y.low if y else math.nan for y in shown], [y.high if y else math.nan for y in shown]


def _draw_line(axes: Axes, line: Line, look: style.Look, chart: Chart) -> None:
    xs, ys = [point.x for point in line.points], [point.y.mean for point in line.points]
    lows, highs = _ends(line.points)
    colour = look["color"]
    if line.is_level:
        axes.axhline(ys[0], **look)
        if line.points[0].y.is_worth_showing:
            axes.axhspan(lows[0], highs[0], color=colour, alpha=0.12, linewidth=0)
        return
    # Where x is a metric, no tick says where the points are, so each has its marker.
    x_is_metric = line.points[0].x_interval is not None
    stride = 1 if x_is_metric else math.ceil(len(xs) / _MOST_MARKED_POINTS)
    marked = list(range(len(xs) - 1, -1, -stride))
    axes.plot(xs, ys, markevery=marked, **look)
    if x_is_metric:
        axes.vlines(xs, lows, highs, colour, alpha=0.3, linewidth=0.8)
        across = [(p.y.mean, p.x_interval) for p in line.points if p.x_interval]
        for y, interval in across:
            if interval.is_worth_showing:
                axes.hlines(y, interval.low, interval.high, colour, alpha=0.3, linewidth=0.8)
    elif len(xs) > 1:
        # A value on which all prompts agree has no interval, and the band narrows to it.
        lows = [y if math.isnan(low) else low for y, low in zip(ys, lows, strict=True)]
        highs = [y if math.isnan(high) else high for y, high in zip(ys, highs, strict=True)]
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.15, linewidth=0)
    else:
        axes.vlines(xs, lows, highs, colour, linewidth=0.9)
        if _is_level(line, chart):
            axes.axhline(ys[0], color=colour, linestyle=":", linewidth=0.9)


def _draw_faint_lines(axes: Axes, lines: list[Line], looks: dict[str, style.Look]) -> None:
    """NaN between lines lets one artist draw all of a colour, and pixels keep the file small."""
    for colour, look in looks.items():
        xs: list[float] = []
        ys: list[float] = []
        for line in lines:
            if line.colour != colour:
                continue
            if line.is_level:
                axes.axhline(line.points[0].y.mean, color=look["color"], linestyle=":", alpha=0.6)
                continue
            xs += [*(point.x for point in line.points), math.nan]
            ys += [*(point.y.mean for point in line.points), math.nan]
        faint: style.Look = {"alpha": 0.6, "markersize": 2, "linewidth": 0.6, "rasterized": True}
        axes.plot(xs, ys, **(look | faint))


def _label_points(axes: Axes, lines: list[Line]) -> None:
    """A label that would run into an earlier one is left out."""
    axes.autoscale_view()
    to_share = axes.transScale + axes.transLimits
    taken: list[tuple[float, float]] = []
    for point in (point for line in lines for point in line.points if point.label):
        x, y = to_share.transform((point.x, point.y.mean))
        if all(abs(x - a) > 0.07 or abs(y - b) > 0.06 for a, b in taken):
            taken.append((x, y))
            place = (point.x, point.y.mean)
            axes.annotate(point.label, place, (3, 3), textcoords="offset points", fontsize=7)


def _draw_rows(axes: Axes, lines: list[Line], looks: dict[str, style.Look], chart: Chart) -> None:
    many = len(chart.rows) > _MOST_LABELLED_ROWS
    shares_rows = sum(len(line.points) for line in lines) > len(
        {point.x for line in lines for point in line.points}
    )
    for number, line in enumerate(lines):
        look = looks[line.colour]
        dodge = 0.6 * ((number + 0.5) / len(lines) - 0.5) if shares_rows else 0
        rows = [point.x + dodge for point in line.points]
        axes.hlines(rows, *_ends(line.points), look["color"], rasterized=many)
        axes.plot([point.y.mean for point in line.points], rows, rasterized=many, **look)
    axes.set_ylim(len(chart.rows) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=4)
    if chart.log_y:
        axes.set_xscale("log")
        style.label_log_axis(axes.xaxis, _means_of(chart))


def _log_ticks(low: float, high: float) -> list[float]:
    """The finest series of round numbers that has no more than five of them in this range."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    series = [[step * 10.0**decade for decade in decades for step in (1, 1.5, 2, 3, 4, 5, 6, 8)]]
    series += [[float(base) ** power for power in range(-20, 40)] for base in (2, 4, 10, 100)]
    within = [[tick for tick in each if low / 1.1 <= tick <= high * 1.1] for each in series]
    return next((ticks for ticks in within if len(ticks) <= 5), within[-1]) or [low, high]


def _scale_x(axes: Axes, chart: Chart) -> None:
    points = [point for line in _lines_of(chart) if not line.is_level for point in line.points]
    xs = sorted({point.x for point in points})
    if not xs:
        return
    if chart.log_x:
        axes.set_xscale("log")
        ticks = _log_ticks(xs[0], xs[-1])
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
    are_settings = all(point.x == round(point.x, 4) for point in points)
    if len(xs) <= _MOST_TICKS and are_settings and points[0].x_interval is None:
        axes.set_xticks(xs, [f"{x:g}" for x in xs])
        axes.minorticks_off()


def _arrange(titles: list[Title], most_columns: int) -> tuple[list[Title], int]:
    """The panels in order, and how many go in a row: if it fits, one for each of some values."""
    counts = [len(set(words)) for words in zip(*titles, strict=True)]
    fitting = [i for i, count in enumerate(counts) if count <= most_columns]
    if len(titles) <= most_columns or not fitting:
        return titles, math.ceil(len(titles) / math.ceil(len(titles) / most_columns))
    across = max(fitting, key=lambda i: counts[i])
    rows = list(dict.fromkeys(title[:across] + title[across + 1 :] for title in titles))
    in_order = sorted(titles, key=lambda title: rows.index(title[:across] + title[across + 1 :]))
    return in_order, counts[across]


def _heading(title: Title, room: float) -> str:
    """On one line, or else with a line for each setting."""
    whole = style.wrapped(", ".join(title), room)
    return "\n".join(style.wrapped(words, room) for words in title) if "\n" in whole else whole


def _make_panels(chart: Chart, width: float) -> tuple[Figure, dict[Title, Axes]]:
    labels = [style.wrapped(row, min(2.0, 0.42 * width)) for row in chart.rows]
    room = width - (min(2.0, 0.42 * width) if labels else 0.5)
    titles, columns = _arrange(list(chart.panels), style.most_columns(room))
    headings = {title: _heading(title, room / columns) for title in titles}
    title_lines = max(heading.count("\n") + bool(heading) for heading in headings.values())
    if len(labels) > _MOST_LABELLED_ROWS:
        height = 4.0
    elif labels:
        label_lines = max(label.count("\n") + 1 for label in labels)
        height = 0.15 + len(labels) * _ROW_HEIGHT * (0.3 + 0.7 * label_lines)
    else:
        height = min(2.8, 0.75 * room / columns)
    figure, panels = style.panels(len(titles), columns, width, height + 0.16 * title_lines)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(headings[title])
    if len(labels) > _MOST_LABELLED_ROWS:
        figure.supylabel("Cell, in the order of the table")
    elif labels:
        panels[0].set_yticks(range(len(labels)), labels)
    return figure, dict(zip(titles, panels, strict=True))


def draw(chart: Chart, width: float, zero: bool = False) -> Figure:
    """`width` is in inches. With `zero`, a line shows where that is."""
    if not chart.panels:
        figure = Figure((width, 1))
        text = f"{style.capitalised(chart.y_title)}. No two cells of one size have it."
        figure.text(0.5, 0.5, style.wrapped(text, width), ha="center", va="center")
        return figure
    figure, panels = _make_panels(chart, width)
    looks, dense = _looks(chart), _is_dense(chart)
    for title, axes in panels.items():
        lines = chart.panels[title]
        if chart.rows:
            _draw_rows(axes, lines, looks, chart)
        elif dense:
            _draw_faint_lines(axes, lines, looks)
        else:
            for line in lines:
                _draw_line(axes, line, looks[_name(line)], chart)
        if zero:
            (axes.axvline if chart.rows else axes.axhline)(0, color=_GREY, linewidth=0.8)
        if not chart.rows:
            _scale_x(axes, chart)
            if chart.log_y:
                axes.set_yscale("log")
                style.label_log_axis(axes.yaxis, _means_of(chart))
    if not dense:
        for title, axes in panels.items():
            _label_points(axes, chart.panels[title])

    x_title = chart.y_title if chart.rows else chart.x_title
    if chart.labelled_by and not dense:
        x_title += f" (points are labelled by {' or '.join(chart.labelled_by)})"
    figure.supxlabel(style.wrapped(style.capitalised(x_title), width - 0.3))
    if not chart.rows:
        room = figure.get_figheight() - 0.2
        figure.supylabel(style.wrapped(style.capitalised(chart.y_title), room))
    if not (chart.rows and all(any(name in row for row in chart.rows) for name in looks)):
        style.legend(figure, looks)
    return figure
