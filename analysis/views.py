"""A view is one figure's choices: its metric, and what goes on x, in colours and in panels."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .display import Cell, Display, Metric, Value
from .errors import AnalysisError

BY_CELL = "cell"  # As x, it gives each cell a row.
COSTS = {"K": "samples, K", "rows": "cost in model rows", "tokens": "cost in tokens"}
MOST_PANELS = 24
_MOST_USUAL_PANELS = 8
_MOST_COLOURS = 12
_MOST_USUAL_LINES = 6
_MOST_USUAL_ROWS = 60


class View(NamedTuple):
    metric: Metric
    difference: bool
    x: str  # A setting, a metric, BY_CELL, or one of COSTS.
    colour: str | None
    panels: tuple[str, ...]
    x_is_cost: bool


def stands_apart(cell: Cell, setting: str, metric: Metric) -> bool:
    """Whether the cell has no place along this setting, and so is shown beside all its values."""
    if setting not in cell.words:
        return True
    return setting in cell.fixed and not (setting == "samples" and metric.depends_on_size)


def count_kinds(cells: Sequence[Cell], settings: Sequence[str], metric: Metric) -> int:
    """How many combinations of these settings there are."""
    return len(
        {
            tuple(None if stands_apart(cell, s, metric) else cell.words[s] for s in settings)
            for cell in cells
        }
    )


def count_panels(cells: Sequence[Cell], settings: Sequence[str], metric: Metric) -> int:
    placed = [c for c in cells if not any(stands_apart(c, s, metric) for s in settings)]
    return count_kinds(placed, settings, metric)


def costs_of(display: Display, metric: Metric) -> list[str]:
    """Those that can be x."""
    if not metric.is_family or len(display.names_of(metric)) < 2:
        return []
    has = {cost for cost in COSTS if cost == "K" or f"{cost}_at_K" in display.metrics}
    has -= {*display.settings, *display.metrics}  # A user's name wins.
    return [cost for cost in COSTS if cost in has and metric.name != f"{cost}_at_K"]


def _length_of_sweep(display: Display, setting: str) -> int:
    """The most values that it takes within one strategy; 0 unless they are numbers."""
    values: dict[str, set[float | None]] = defaultdict(set)
    for cell in display.cells:
        if setting in cell.words and setting not in cell.off:
            values[cell.words["strategy"]].add(cell.number(setting))
    if setting == "seed" or any(None in own for own in values.values()):
        return 0
    return max(map(len, values.values()), default=0)


def _usual_x(display: Display) -> str:
    lengths = {setting: _length_of_sweep(display, setting) for setting in display.settings}
    sweeps = [setting for setting, length in lengths.items() if length > 1]
    return max(
        sweeps, key=lambda s: (s == "temperature" and lengths[s] > 2, lengths[s]), default=BY_CELL
    )


def _usual_colour(display: Display, free: list[str], x: str) -> str | None:
    if "strategy" in free and display.count_values("strategy") <= _MOST_COLOURS:
        return "strategy"
    few = [setting for setting in free if display.count_values(setting) <= _MOST_COLOURS]
    return None if x == BY_CELL else min(few, key=display.count_values, default=None)


def _usual_panels(display: Display, free: list[str], metric: Metric, x: str) -> tuple[str, ...]:
    def must_be_apart(setting: str) -> bool:
        return setting == "samples" and metric.depends_on_size

    def every_strategy_sweeps(setting: str) -> bool:
        """A cell with one sample, such as greedy decoding's, does not count: every panel has it."""
        values: dict[str, set[str]] = defaultdict(set)
        for cell in display.cells:
            if not stands_apart(cell, setting, metric):
                values[cell.words["strategy"]].add(cell.words[setting])
            elif cell.size > 1 and not (x != BY_CELL and setting == "temperature"):
                return False
        return len(set(map(frozenset, values.values()))) == 1

    panels: list[str] = []
    for setting in sorted(free, key=lambda s: (not must_be_apart(s), display.count_values(s))):
        if setting == "strategy" or not (must_be_apart(setting) or every_strategy_sweeps(setting)):
            continue
        if setting == "temperature" and x in display.metrics:
            continue  # It runs along each line.
        count = count_panels(display.cells, [*panels, setting], metric)
        leaves_rows = x != BY_CELL or len(display.cells) >= 2 * count
        if 0 < count <= _MOST_USUAL_PANELS and leaves_rows:
            panels.append(setting)
    return tuple(panels)


def _complete(
    display: Display,
    metric: Metric,
    difference: bool,
    x: str,
    colour: str | None,
    panels: Sequence[str] | None,
) -> View:
    """Chooses the colour and the panels, where they are None. "none" is a choice."""
    x_is_cost = x in costs_of(display, metric)
    taken = {x, colour, *(panels or ()), *(["samples"] if x_is_cost else [])}
    if x == "length":
        taken.add("thinking_budget")  # It runs along each line.
    free = [setting for setting in display.settings if setting not in taken]
    is_ours = colour is None
    if colour is None:
        colour = _usual_colour(display, free, x)
    if panels is None:
        panels = _usual_panels(display, [s for s in free if s != colour], metric, x)
    # Dashes tell fewer values apart than colours do.
    left = [s for s in free if s not in panels and all(s in cell.words for cell in display.cells)]
    longest = max(left, key=display.count_values, default=None)
    if is_ours and longest and x != BY_CELL and 3 < display.count_values(longest) <= _MOST_COLOURS:
        colour = colour if colour and display.count_values(colour) > 3 else longest
    return View(
        metric, difference, x, None if colour == "none" else colour, tuple(panels), x_is_cost
    )


def _reads_well_as_lines(display: Display, view: View) -> bool:
    """A union of unlike grids would give many lines, most of them single points."""
    if len(display.cells) > _MOST_USUAL_ROWS:
        return True
    others = [s for s in display.settings if s != view.x and s not in view.panels]
    lines = count_kinds(display.cells, others, view.metric)
    is_long = _length_of_sweep(display, view.x) > 2
    is_grid = not any(stands_apart(cell, view.x, view.metric) for cell in display.cells)
    return lines <= _MOST_USUAL_LINES if is_long else is_grid and lines <= _MOST_USUAL_LINES // 2


def _check(display: Display, view: View) -> None:
    settings = display.settings
    xs = [*settings, BY_CELL, *costs_of(display, view.metric)]
    is_metric = view.x in display.metrics and not display.metrics[view.x].is_family
    if view.x not in xs and not is_metric:
        raise AnalysisError(f"x cannot be {view.x!r}; choose a metric, or from {', '.join(xs)}")
    chosen = [name for name in (view.colour, *view.panels) if name is not None]
    for name in chosen:
        if name not in settings:
            raise AnalysisError(
                f"the cells do not differ in {name!r}, so it cannot give colours or panels; "
                f"choose from {', '.join([*settings, 'none'])}"
            )
        if name == view.x or view.panels.count(name) > 1:
            raise AnalysisError(f"{name} is chosen twice, among x, the colours and the panels")
    count = count_panels(display.cells, view.panels, view.metric)
    if not 0 < count <= MOST_PANELS:
        raise AnalysisError(f"that gives {count} panels, and a figure has from 1 to {MOST_PANELS}")


def choose(
    display: Display,
    metric: Metric,
    difference: bool = False,
    x: str | None = None,
    colour: str | None = None,
    panels: Sequence[str] | None = None,
) -> View:
    """The view with these choices, and with the usual ones in place of None."""
    colour = colour and display.setting_named(colour)
    panels = panels and [display.setting_named(name) for name in panels]
    if x is not None:
        view = _complete(display, metric, difference, x, colour, panels)
    elif costs := costs_of(display, metric):
        by_rows = metric.name == "hit_at_K" and "rows" in costs and not difference
        view = _complete(display, metric, difference, "rows" if by_rows else "K", colour, panels)
    else:
        x = _usual_x(display)
        if x == colour or x in (panels or ()):
            x = BY_CELL
        view = _complete(display, metric, difference, x, colour, panels)
        if x != BY_CELL and not _reads_well_as_lines(display, view):
            view = _complete(display, metric, difference, BY_CELL, colour, panels)
    _check(display, view)
    return view


def tradeoff(display: Display, even_if_misleading: bool = False) -> tuple[Metric, str] | None:
    """The metric of quality, and the name of that of diversity, if there are both."""
    usable = [
        name
        for name, metric in display.metrics.items()
        if even_if_misleading or not metric.misleading
    ]
    quality = [name for name in ("model_logprob_per_token", "bleu_mean") if name in usable]
    diversity = [name for name in ("distinct_2", "distinct_1") if name in usable]
    return (display.metrics[quality[0]], diversity[0]) if quality and diversity else None


def _has_budget_curve(display: Display) -> bool:
    """Whether the accuracy is to be drawn against the tokens that it cost."""
    shown = {metric.name for metric in display.shown}
    return "thinking_budget" in display.settings and {"accuracy", "length"} <= shown


def _hides_its_gaps(display: Display, metric: Metric) -> bool:
    """Whether a figure of means would lose among their intervals what one of differences shows."""

    def widths(values: list[Value]) -> list[float]:
        return [v.interval.high - v.interval.low for v in values if v.interval.is_worth_showing]

    differences = display.values(metric, difference=True)
    clear_gaps = [abs(value.interval.mean) for value in differences if value.is_clear]
    of_means = widths(display.values(metric))
    if not clear_gaps or not of_means:
        return False
    return max(clear_gaps + widths(differences)) < statistics.median(of_means)


def main_view(display: Display, metric_name: str | None) -> View | None:
    """The one that shows the answer, which is about this metric. None if there is no metric.

    If `show` starts with quality and diversity, it is the one against the other. A sweep of
    thinking budgets has the accuracy against the length.
    """
    axes = tradeoff(display)
    if axes and {metric.name for metric in display.shown[:2]} == {axes[0].name, axes[1]}:
        return choose(display, axes[0], x=axes[1])
    if _has_budget_curve(display):
        return choose(display, display.metrics["accuracy"], x="length")
    metrics = display.main_metrics
    if answered := display.metrics.get(metric_name or ""):
        family = display.metrics.get(answered.family)
        metrics = [family if family and family in display.shown else answered]
    if not metrics:
        return None
    metric = metrics[0]
    is_hidden = _hides_its_gaps(display, metric)
    return choose(display, metric, difference=is_hidden and not metric.is_family)


def view_by(display: Display, metric: Metric, field: str) -> View:
    """For a breakdown. A few values of the field each get a curve along the longest sweep."""
    if field not in display.settings:
        return choose(display, metric, x=BY_CELL)
    lengths = {s: _length_of_sweep(display, s) for s in display.settings if s != field}
    longest = max(lengths, key=lengths.__getitem__, default=field)
    if display.count_values(field) < lengths.get(longest, 0):
        return choose(display, metric, x=longest, colour=field)
    return choose(display, metric, x=field)
