"""The figures of a results folder, by name. They show the tables' numbers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from . import style, views
from .chart import make_chart
from .display import Display
from .drawing import draw
from .errors import AnalysisError
from .findings import answer_metric
from .spread import spread_chart, spreads

TRADEOFF = "quality-diversity"
BUDGET_CURVE = "accuracy-against-tokens"
_CURVE = re.compile(r"(pass|vote|hit|rows|tokens)-against-(k|rows|tokens)")
_USUAL_DIFFERENCES = [
    "duplicate_rate",
    "distinct_2",
    "mass_covered",
    "model_logprob_per_token",
    "self_bleu",
    "loop_rate",
]


@dataclass(frozen=True)
class Drawing:
    name: str
    draw: Callable[[], Figure]


def file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:80]


def name_of(view: views.View) -> str:
    start = "difference-" if view.difference else ""
    if view.x in ("distinct_1", "distinct_2"):
        return start + TRADEOFF
    if (view.metric.name, view.x) == ("accuracy", "length"):
        return start + BUDGET_CURVE
    if view.x_is_cost:
        return f"{start}{view.metric.name.removesuffix('_at_K')}-against-{view.x.lower()}"
    return start + view.metric.name


def _draw_view(display: Display, view: views.View, width: float) -> Figure:
    chart = make_chart(display, view)
    if not chart.panels:
        lacking = "a baseline of the same size" if view.metric.depends_on_size else "a baseline"
        cause = f"no cell with {lacking}" if view.difference else f"no cell with {view.x}"
        raise AnalysisError(f"there is nothing to draw: {cause} has {view.metric.name}")
    return draw(chart, width, zero=view.difference)


def _draw_spread(display: Display, name: str, width: float) -> Figure:
    tables = spreads(display)
    for quantity, table in tables.items():
        if file_name(f"spread-{quantity}") == file_name(name):
            return draw(spread_chart(display, quantity, table), width)
    known = ", ".join(file_name(f"spread-{quantity}") for quantity in tables)
    remedy = f"choose from {known}" if tables else "it needs a sampler, and repeats above 1"
    raise AnalysisError(f"there is no figure {name!r}; {remedy}")


def find_view(
    display: Display,
    name: str | None,
    x: str | None = None,
    colour: str | None = None,
    panels: Sequence[str] | None = None,
) -> views.View:
    """Without a name it is the figure that the report opens with."""
    if name is None:
        main = views.main_view(display, answer_metric(display.results))
        if main is None:
            raise AnalysisError("there is nothing to draw: no metric is defined on these samples")
        if main.x in display.metrics:
            x = x or main.x
        return views.choose(display, main.metric, main.difference, x, colour, panels)
    if name == TRADEOFF:
        axes = views.tradeoff(display)
        if axes is None:
            raise AnalysisError(f"{TRADEOFF} needs log-probabilities, or long references")
        return views.choose(display, axes[0], False, x or axes[1], colour, panels)
    metric = name.removeprefix("difference-")
    difference = metric != name
    if metric == BUDGET_CURVE:
        metric, x = "accuracy", x or "length"
    if curve := _CURVE.fullmatch(metric):
        metric, x = f"{curve[1]}_at_K", x or curve[2]
    by_file = {file_name(each): each for each in display.metrics}
    found = display.metric(metric if metric in display.metrics else by_file.get(metric, metric))
    x = "K" if x == "k" and x not in display.settings else x
    return views.choose(display, found, difference, x, colour, panels)


def figure(
    display: Display,
    name: str | None = None,
    x: str | None = None,
    colour: str | None = None,
    panels: str | Sequence[str] | None = None,
    width: str | float = "column",
) -> Figure:
    """docs/paper.md lists the names.

    `x` is a setting, a field of `by`, another metric, or "cell" for one row a cell. For a metric at
    K it may also be "K", "rows" or "tokens". `colour` is a setting and `panels` are settings; each
    may be "none". `width` is "column", "page" or a number of inches.
    """
    if isinstance(panels, str):
        panels = [] if panels == "none" else panels.split(",")
    if name is not None and name.startswith("spread-"):
        if (x, colour, panels) != (None, None, None):
            raise AnalysisError("a figure of spread has its x, its colours and its panels fixed")
        return _draw_spread(display, name, style.inches(width))
    return _draw_view(display, find_view(display, name, x, colour, panels), style.inches(width))


def _every_view(display: Display) -> Iterator[views.View]:
    """Those of --all-figures."""
    metrics = [m for m in display.metrics.values() if m in display.main_metrics or m.misleading]
    for metric in metrics:
        yield views.choose(display, metric)
        for cost in views.costs_of(display, metric):
            yield views.choose(display, metric, x=cost)
    usual = [display.metrics[name] for name in _USUAL_DIFFERENCES if name in display.metrics]
    compared = set(display.results.comparisons["metric"])
    for metric in [*usual, *metrics]:
        if compared.intersection(display.names_of(metric)):
            yield views.choose(display, metric, difference=True)


def main_drawings(display: Display, all_figures: bool = False) -> list[Drawing]:
    """The answer's figure comes first, and then one for each metric that is shown."""
    width = style.inches("column")
    main = views.main_view(display, answer_metric(display.results))
    wanted = [main] if main else []
    wanted += [views.choose(display, metric) for metric in display.shown]
    by_name: dict[str, views.View] = {}
    for view in [*wanted, *(_every_view(display) if all_figures else [])]:
        by_name.setdefault(name_of(view), view)
    if all_figures and (axes := views.tradeoff(display, even_if_misleading=True)):
        by_name[TRADEOFF] = views.choose(display, axes[0], x=axes[1])

    charts = {name: (make_chart(display, v), v.difference) for name, v in by_name.items()}
    for quantity, table in spreads(display).items() if all_figures else ():
        charts[f"spread-{quantity}"] = (spread_chart(display, quantity, table), False)
    return [
        Drawing(name, partial(draw, chart, width, zero))
        for name, (chart, zero) in charts.items()
        if chart.panels or all_figures
    ]


def drawings_by(display: Display, field: str, first: str | None) -> list[Drawing]:
    """Each shown metric of a breakdown, with `first` before the rest."""
    metrics = sorted(display.shown, key=lambda metric: first not in display.names_of(metric))
    charts = {m.name: make_chart(display, views.view_by(display, m, field)) for m in metrics}
    return [
        Drawing(f"{name}-by-{field}", partial(draw, chart, style.inches("column"), False))
        for name, chart in charts.items()
        if chart.panels
    ]
