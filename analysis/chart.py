"""Sorts the values of a view into panels, lines and points. page/chart.js does the same."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from .display import Cell, Display, Interval, Value
from .views import BY_CELL, COSTS, View, stands_apart


class Point(NamedTuple):
    x: float
    y: Interval
    label: str = ""
    x_interval: Interval | None = None


@dataclass
class Line:
    colour: str  # The value of the setting that colours show.
    variant: str  # Those of the settings that nothing else shows.
    points: list[Point] = field(default_factory=list)
    is_level: bool = False  # Whether it has one value, which stands across the whole panel.


@dataclass
class Chart:
    x_title: str
    y_title: str
    panels: dict[tuple[str, ...], list[Line]]  # By the words of their titles.
    colours: list[str]  # Of all cells, so that each keeps its colour from figure to figure.
    rows: list[str]  # Not empty if x is no number. A point's x is then the index of its row.
    log_x: bool
    log_y: bool
    labelled_by: list[str]  # The settings whose values label the points.


def _values(display: Display, view: View) -> list[Value]:
    values = display.values(view.metric, view.difference)
    if not view.difference:
        values = values + display.levels(view.metric)
    if view.metric.is_family and not view.x_is_cost:  # One K for each cell, or pair of cells.
        largest: dict[tuple[int, int | None], Value] = {}
        for value in sorted(values, key=lambda value: value.k):
            if value.k <= display.cells[value.cell].size:
                largest[value.cell, value.baseline] = value
        values = list(largest.values())
    # One sequence has no diversity to set beside that of a larger set.
    other = None if view.x in display.settings else display.metrics.get(view.x)
    depends_on_size = view.metric.depends_on_size or (other and other.depends_on_size)
    of_sets = [value for value in values if display.cells[value.cell].size > 1]
    if depends_on_size and view.x != "samples" and of_sets:
        values = of_sets
    return sorted(values, key=lambda value: (value.cell, value.k))


class _Sorter:
    def __init__(self, display: Display, view: View) -> None:
        self._display = display
        self._view = view
        self._values = _values(display, view)
        self._cells = [
            display.cells[number] for number in dict.fromkeys(v.cell for v in self._values)
        ]
        self._baselines = Counter(cell for cell, _ in {(v.cell, v.baseline) for v in self._values})
        is_setting = view.x in display.settings
        self.has_rows = view.x == BY_CELL or (is_setting and not self._is_number(view.x))
        self.is_scatter = not (is_setting or self.has_rows or view.x_is_cost)
        taken = {view.x, view.colour, *view.panels, *(["samples"] if view.x_is_cost else [])}
        self._rest = [setting for setting in display.settings if setting not in taken]
        self.rows: dict[str, int] = {}
        self.along = self._choose_settings_along_lines() if self.is_scatter else {}
        self._xs: dict[tuple[int, int], Interval] = {}
        if self.is_scatter or (view.x_is_cost and view.x != "K"):
            metric = display.metrics[view.x if self.is_scatter else f"{view.x}_at_K"]
            self._xs = {
                (v.cell, 0 if self.is_scatter else v.k): v.interval for v in display.values(metric)
            }

    def _is_number(self, setting: str) -> bool:
        return all(c.number(setting) is not None for c in self._cells if setting in c.words)

    def _apart(self, cell: Cell, setting: str) -> bool:
        return stands_apart(cell, setting, self._view.metric)

    def colour_of(self, cell: Cell) -> str:
        return self._display.describe(cell, [self._view.colour] if self._view.colour else [])

    def _choose_settings_along_lines(self) -> dict[str, str]:
        """By colour, where both axes are metrics: the number that changes most."""
        values: dict[tuple[str, str], set[str]] = defaultdict(set)
        for setting in filter(self._is_number, self._rest):
            for cell in self._cells:
                if setting in cell.words and setting not in cell.off:
                    values[self.colour_of(cell), setting].add(cell.words[setting])
        by_length = sorted(values, key=lambda key: len(values[key]))
        return {
            colour: setting for colour, setting in by_length if len(values[colour, setting]) > 1
        }

    def _name(self, value: Value, settings: list[str]) -> str:
        cell = self._display.cells[value.cell]
        name = self._display.describe(cell, [s for s in settings if not self._apart(cell, s)])
        if self._baselines[value.cell] < 2:
            return name
        return f"{name} against {self._display.describe(self._display.baseline_of(value))}".strip()

    def _along(self, cell: Cell) -> str:
        """The setting that runs along the cell's line; empty if it is on no line."""
        setting = self.along.get(self.colour_of(cell), "")
        return "" if setting in cell.off else setting

    def _is_level(self, value: Value) -> bool:
        """A transform that is off has no place along x: top-k 0 is no limit, not a tight one."""
        cell, x = self._display.cells[value.cell], self._view.x
        if self._view.x_is_cost:
            return value.k == 0  # It is the same at every K.
        is_number = x in self._display.settings and not self.has_rows
        return is_number and (self._apart(cell, x) or x in cell.off)

    def _variant(self, value: Value) -> str:
        cell = self._display.cells[value.cell]
        if self.has_rows:
            return ""
        settings = [setting for setting in self._rest if setting != self._along(cell)]
        name = self._name(value, [*settings, *cell.off.intersection([self._view.x])])
        # A sampler that is shown beside every temperature must say which it has.
        if "temperature" in cell.fixed and cell.size > 1 and not self.is_scatter:
            name = ", ".join(filter(None, [name, self._display.value_words(cell, "temperature")]))
        return name

    def _row(self, value: Value) -> int:
        view, display = self._view, self._display
        hidden = {*view.panels, *([] if view.x == BY_CELL else [view.colour])}
        name = self._name(value, [s for s in display.settings if s not in hidden])
        name = name or display.describe(display.cells[value.cell], ["strategy"])
        return self.rows.setdefault(name, len(self.rows))

    def _point(self, value: Value) -> Point | None:
        cell, x = self._display.cells[value.cell], self._view.x
        if self.has_rows:
            return Point(self._row(value), value.interval)
        if x == "K" or (self._view.x_is_cost and value.k == 0):
            return Point(value.k, value.interval)
        if self._view.x_is_cost:
            cost = self._xs.get((value.cell, value.k))
            return Point(cost.mean, value.interval) if cost and cost.mean > 0 else None
        if not self.is_scatter:
            return Point(cell.number(x) or 0, value.interval)
        other = self._xs.get((value.cell, 0))
        label = cell.words.get(self._along(cell), "")
        return other and Point(other.mean, value.interval, label, other)

    def _titles_of(self, cell: Cell) -> tuple[str | None, ...]:
        """None stands for every value."""
        return tuple(
            None if self._apart(cell, setting) else self._display.value_words(cell, setting)
            for setting in self._view.panels
        )

    def _panel_titles(self) -> list[tuple[str, ...]]:
        titles = dict.fromkeys(map(self._titles_of, self._cells))
        whole = [tuple(filter(None, words)) for words in titles if None not in words]
        order = {word: n for n, word in enumerate(dict.fromkeys(w for t in whole for w in t))}
        return sorted(whole, key=lambda words: [order[word] for word in words]) or [()]

    def sort(self) -> dict[tuple[str, ...], list[Line]]:
        titles = self._panel_titles()
        lines: dict[tuple[str, ...], dict[tuple[str, str, bool], Line]] = {
            title: {} for title in titles
        }
        values = self._values
        if self._view.x_is_cost:  # Sets that differ only in size make one line.
            by_size = sorted(values, key=lambda value: self._display.cells[value.cell].size)
            largest = {(self._place(v), v.k): v for v in by_size if self._point(v)}
            values = sorted(largest.values(), key=lambda value: (value.cell, value.k))
        for value in values:
            point = self._point(value)
            if point is None:
                continue
            own_titles, colour, variant = self._place(value)
            is_level = self._is_level(value)
            for title in titles:
                if all(own in (None, word) for own, word in zip(own_titles, title, strict=False)):
                    new = Line(colour, variant, is_level=is_level)
                    lines[title].setdefault((colour, variant, is_level), new).points.append(point)
        for line in (line for panel in lines.values() for line in panel.values()):
            # A setting that is off gives no label, and so no place in the order of the labels.
            if all(point.label for point in line.points):
                line.points.sort(key=lambda point: float(point.label))
            else:
                line.points.sort(key=lambda point: point.x)
        return {title: list(panel.values()) for title, panel in lines.items() if panel}

    def _place(self, value: Value) -> tuple[tuple[str | None, ...], str, str]:
        cell = self._display.cells[value.cell]
        return self._titles_of(cell), self.colour_of(cell), self._variant(value)


def _spans(numbers: list[float], factor: float) -> bool:
    return bool(numbers) and 0 < factor * min(numbers) <= max(numbers)


def y_title(view: View) -> str:
    if not view.difference:
        return view.metric.phrase
    change = "log ratio to baseline" if view.metric.log_scale else "change from baseline"
    return f"{view.metric.phrase}: {change}"


def make_chart(display: Display, view: View) -> Chart:
    sorter = _Sorter(display, view)
    panels = sorter.sort()
    lines = [line for panel in panels.values() for line in panel]
    xs = list({point.x for line in lines if not line.is_level for point in line.points})
    ys = [point.y.mean for line in lines for point in line.points]
    is_setting = view.x in display.settings and not sorter.has_rows
    if sorter.is_scatter:
        x_title = display.metrics[view.x].phrase
    elif view.x_is_cost:
        x_title = COSTS[view.x]
    else:
        x_title = display.setting_words(view.x) if is_setting else ""
    doubles = is_setting and view.x != "temperature" and len(xs) > 2 and _spans(xs, 8)
    return Chart(
        x_title=x_title,
        y_title=y_title(view),
        panels=panels,
        colours=list(dict.fromkeys(map(sorter.colour_of, display.cells))),
        rows=list(sorter.rows),
        log_x=doubles or view.x_is_cost,
        # A normalizer may be of any size, and on a linear axis all but the largest would be 0.
        log_y=view.metric.name.startswith("normalizer") and _spans(ys, 1000),
        labelled_by=[display.setting_words(s) for s in dict.fromkeys(sorter.along.values())],
    )
