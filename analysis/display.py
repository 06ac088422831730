"""What there is to show of a results folder: its cells and metrics, with their names in words.

The program puts the words into the manifest. It writes entries.json too, which has each mean as
people read it, and says which differences are clear.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from . import upgrade
from .errors import AnalysisError
from .results import Results

FEWEST_UNITS = 4  # For an interval.
_LONGEST_VALUE = 28


def shortened(text: str, most: int = _LONGEST_VALUE) -> str:
    """On one line, and without its middle if it is long."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return text if len(text) <= most else text[: most // 3] + "…" + text[1 - 2 * most // 3 :]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _distinct_labels(texts: list[str], words: dict[str, str]) -> dict[str, str]:
    """Numbers those that would look alike once shortened, as templates may."""
    labels = {text: shortened(words.get(text, text), 40) or "none" for text in texts}
    if len(set(labels.values())) == len(labels):
        return labels
    return {text: f"{label} ({number})" for number, (text, label) in enumerate(labels.items(), 1)}


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    n: int

    @property
    def is_worth_showing(self) -> bool:
        """Not if it has no width, or is from the two or three prompts of an older folder."""
        return self.n >= FEWEST_UNITS and self.low < self.high


@dataclass
class Cell:
    index: int  # Its place among all the folder's cells.
    label: str  # As the tables have it.
    settings: dict[str, Any]
    size: int
    k: int  # The largest K at which it has metrics, or 0.
    only_truncates: bool
    is_deterministic: bool
    off: set[str]  # Its transforms that are switched off.
    words: dict[str, str] = field(default_factory=dict)  # For each of its settings' values.
    # Of temperature and samples, those that other strategies sweep and its own does not.
    fixed: set[str] = field(default_factory=set)
    weight: float | None = None  # In its mix, if the cells mix with only one other between them.

    def number(self, setting: str) -> float | None:
        if setting == "mix":
            return self.weight
        value = self.settings.get(setting)
        if setting in ("distinct_until", "fork_at") and str(value).isdecimal():
            return float(str(value))
        return float(value) if type(value) in (int, float) else None  # type: ignore[arg-type]


def _set_weights(cells: list[Cell], entries: list[dict[str, Any]]) -> None:
    """A sweep of one weight can then run along an axis."""
    if not any("others" in entry for entry in entries):
        return
    mixes = [json.loads(cell.settings.get("mix") or "{}") for cell in cells]
    if len({name for mix in mixes for name in mix}) == 1:
        for cell, mix in zip(cells, mixes, strict=True):
            cell.weight = float(sum(mix.values()))


class Metric(NamedTuple):
    name: str  # For a metric at K this may be the whole family, such as hit_at_K.
    heading: str
    phrase: str
    meaning: str
    depends_on_size: bool
    log_scale: bool
    misleading: bool
    family: str  # Such as hit_at_K for hit_at_4; empty unless the metric is at one K.
    k: int

    @property
    def is_family(self) -> bool:
        return self.name.endswith("_at_K")

    def name_at(self, k: int) -> str:
        return f"{self.name[:-1]}{k}" if self.is_family else self.name


class Value(NamedTuple):
    """A cell's mean of one metric, or its difference from one baseline."""

    cell: int
    k: int  # 0 unless the metric is at K.
    interval: Interval
    baseline: int | None = None
    is_clear: bool = False


class Display:
    """`where` keeps only the cells with those settings, and `most_cells` only the first of them."""

    def __init__(
        self,
        results: Results,
        where: Mapping[str, object] | None = None,
        most_cells: int | None = None,
    ) -> None:
        if not (results.folder / "summary.csv").is_file():
            raise AnalysisError(f"{results.folder} has no tables yet; `analyze` makes them")
        self.results = results
        self._words = upgrade.words(results)
        self.all_cells = self._read_cells()
        self.cells = self.all_cells
        for setting, wanted in (where or {}).items():
            self.cells = self._having(setting, wanted)
        self.cells = self.cells[:most_cells]
        self.settings = self._settings_that_vary()
        self._mark_fixed_settings()

    def _read_cells(self) -> list[Cell]:
        entries = self.results.manifest["cells"]
        cells = [
            Cell(
                index=index,
                label=entry["cell"],
                settings=entry["settings"],
                size=known["size"],
                k=known["k"],
                only_truncates=known["only_truncates"],
                is_deterministic=entry.get("guarantee") == "deterministic",
                off=set(entry.get("idle", [])) - {"samples"},
            )
            for index, (entry, known) in enumerate(zip(entries, self._words["cells"], strict=True))
        ]
        for cell in cells:  # Another engine's texts have only their labels.
            cell.settings = {"strategy": cell.label} | cell.settings
        for setting in {name for cell in cells for name in cell.settings}:
            having = [cell for cell in cells if setting in cell.settings]
            if setting == "samples":  # The size of a set of choices is not a setting.
                having = [cell for cell in having if "uses_choices" not in entries[cell.index]]
            texts = [_as_text(cell.settings[setting]) for cell in having]
            labels = _distinct_labels(texts, self._words["values"].get(setting, {}))
            for cell, text in zip(having, texts, strict=True):
                cell.words[setting] = "off" if setting in cell.off else labels[text]
        _set_weights(cells, entries)
        return cells

    def _having(self, setting: str, wanted: object) -> list[Cell]:
        """The cells with this value, or one of these, and those to which it does not apply."""
        setting = self.setting_named(setting)
        having = [cell for cell in self.cells if setting in cell.settings]
        if not having:
            known = dict.fromkeys(name for cell in self.cells for name in cell.settings)
            raise AnalysisError(f"no cell has the setting {setting!r}; choose from {_list(known)}")

        def matches(cell: Cell, value: object) -> bool:
            own = cell.settings[setting]
            return own == value or value in (_as_text(own), str(own), cell.words[setting])

        values = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
        if isinstance(wanted, str) and not any(matches(cell, wanted) for cell in having):
            values = [*wanted.split(",")]
        for value in values:
            if not any(matches(cell, value) for cell in having):
                known = dict.fromkeys(cell.words[setting] for cell in having)
                raise AnalysisError(f"no cell has {setting}={value}; choose from {_list(known)}")
        return [
            cell
            for cell in self.cells
            if setting not in cell.settings or any(matches(cell, value) for value in values)
        ]

    def _settings_that_vary(self) -> list[str]:
        """`repeats` is among them only if nothing else tells two cells apart."""
        columns = ["cell", *self.results.manifest["columns"]]
        frame = pd.DataFrame([cell.words for cell in self.cells]).reindex(columns=columns)
        names = [name for name in columns[1:] if frame[name].nunique() > 1]
        widths = frame["beam_width"]
        if "beam_width" in names and (widths.isna() | (widths == frame["samples"])).all():
            names.remove("beam_width")  # It only repeats `samples`.
        others = [name for name in names if name != "repeats"]
        return others if others and not frame.duplicated(others).any() else names

    def _mark_fixed_settings(self) -> None:
        for setting in {"temperature", "samples"}.intersection(self.settings):
            values: dict[str, set[str | None]] = defaultdict(set)
            for cell in self.cells:
                values[cell.words["strategy"]].add(cell.words.get(setting))
            if all(len(own) == 1 for own in values.values()):
                continue
            for cell in self.cells:
                if len(values[cell.words["strategy"]]) == 1:
                    cell.fixed.add(setting)

    def setting_named(self, name: str) -> str:
        """Another engine's cells have only labels, which stand where a strategy would."""
        return "strategy" if name == "cell" and "texts" in self.results.manifest else name

    def setting_words(self, setting: str) -> str:
        if setting == "strategy" and "texts" in self.results.manifest:
            return "cell"
        return str(self._words["settings"].get(setting, setting.replace("_", " ")))

    def value_words(self, cell: Cell, setting: str) -> str:
        """A value that can be read without its setting's name beside it: "temperature 0.5"."""
        value = cell.words[setting]
        if setting in ("strategy", "model"):
            return value
        if setting == "samples":
            return "1 sample" if value == "1" else f"{value} samples"
        return f"{self.setting_words(setting)} {value}"

    def describe(self, cell: Cell, settings: list[str] | None = None) -> str:
        """By those of `settings` that it has; by default, by all that vary."""
        if settings is None:
            settings = self.settings or ["strategy"]
        own = [name for name in settings if name in cell.words]
        # That a transform is off is said only if there is nothing else to say.
        telling = [name for name in own if name not in cell.off] or own
        return ", ".join(self.value_words(cell, name) for name in telling)

    @property
    def units(self) -> int:
        """The most prompts, or repeats of one prompt, that any mean is over."""
        return int(self._words["units"])

    def count_units(self) -> str:
        return f"{self.units:,} {self._words['unit']}{'s' * (self.units != 1)}"

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Those that have a value. Each family, such as hit_at_K, precedes its metrics at one K."""
        known = self._words["metrics"]
        names = [each for name in self._means for each in (known[name]["family"], name) if each]
        return {name: self._metric(name) for name in names}

    def _metric(self, name: str) -> Metric:
        words = self._words["metrics"][name]
        metric = Metric(name, *(words[field] for field in Metric._fields[1:]))
        return metric._replace(
            heading=shortened(metric.heading, 60), phrase=shortened(metric.phrase, 60)
        )

    def _k_of(self, name: str) -> int:
        """0 unless it is a metric at one K."""
        return int(self._words["metrics"][name]["k"])

    def metric(self, name: str) -> Metric:
        if name not in self.metrics:
            known = [each for each in self.metrics if not self._k_of(each)]
            raise AnalysisError(f"there is no metric {name!r}; choose from {_list(known)}")
        return self.metrics[name]

    @cached_property
    def shown(self) -> list[Metric]:
        """Those that come first."""
        return [self.metrics[name] for name in self._words["table"] if name in self.metrics]

    @cached_property
    def main_metrics(self) -> list[Metric]:
        """Each family in place of its metrics at every K, and none that would mislead."""
        others = [m for m in self.metrics.values() if not m.misleading and not self._k_of(m.name)]
        return list(dict.fromkeys(self.shown + others))

    def names_of(self, metric: Metric) -> list[str]:
        if not metric.is_family:
            return [metric.name]
        return [
            name for name in self._means if self._words["metrics"][name]["family"] == metric.name
        ]

    def values(self, metric: Metric, difference: bool = False) -> list[Value]:
        """Infinite means, and differences that size alone would make, are left out.

        A family has those at every K that all of a cell's prompts have, so that a curve compares
        like with like.
        """
        table = self._differences if difference else self._means
        values = [value for name in self.names_of(metric) for value in table.get(name, [])]
        values = [value for value in values if not math.isinf(value.interval.mean)]
        if metric.is_family:
            most: dict[tuple[int, int | None], int] = defaultdict(int)
            for v in values:
                most[v.cell, v.baseline] = max(most[v.cell, v.baseline], v.interval.n)
            values = [v for v in values if v.interval.n == most[v.cell, v.baseline]]
        if not difference or not metric.depends_on_size:
            return values
        return [v for v in values if self.cells[v.cell].size == self.baseline_of(v).size]

    def infinite_values(self, metric: Metric) -> list[Value]:
        """A table can show them, but a figure cannot."""
        return [v for v in self._means.get(metric.name, []) if math.isinf(v.interval.mean)]

    def levels(self, metric: Metric) -> list[Value]:
        """For pass@K and votes: the accuracy of each cell that gives one answer at every draw."""
        name = self.names_of(metric)[0]
        if not self._k_of(name) or not name.startswith(("pass", "vote")):
            return []
        accuracies = self._means.get("accuracy", [])
        return [value for value in accuracies if self.cells[value.cell].is_deterministic]

    def baseline_of(self, value: Value) -> Cell:
        assert value.baseline is not None
        return self.all_cells[value.baseline]

    @cached_property
    def entries(self) -> dict[str, Any]:
        """The contents of entries.json, which DescribeEntries in conclude.cc describes."""
        if not self.results.has("entries.json"):
            sizes = [cell.size for cell in self.all_cells]
            return upgrade.entries(self.results, self._words["metrics"], sizes)
        return self.results.parse("entries.json", "means", "clear", "marked", "worths")

    def _rows(self, table: pd.DataFrame, columns: list[str]) -> Any:
        numbers = {cell.label: number for number, cell in enumerate(self.cells)}
        table = table[table["cell"].isin(numbers) & table[columns[0]].notna()]
        names = ["metric", *columns]
        return zip(table["cell"].map(numbers), *(table[n].tolist() for n in names), strict=True)

    @cached_property
    def _means(self) -> dict[str, list[Value]]:
        values: dict[str, list[Value]] = defaultdict(list)
        columns = ["mean", "ci_low", "ci_high", "n"]
        for cell, name, *interval in self._rows(self.results.summary, columns):
            values[name].append(Value(cell, self._k_of(name), Interval(*interval)))
        return dict(values)

    @cached_property
    def _differences(self) -> dict[str, list[Value]]:
        numbers = {cell.label: number for number, cell in enumerate(self.all_cells)}
        values: dict[str, list[Value]] = defaultdict(list)
        columns = ["difference", "ci_low", "ci_high", "n", "baseline"]
        clear = {(name, *pair) for name, pairs in self.entries["clear"].items() for pair in pairs}
        for cell, name, *interval, baseline in self._rows(self.results.comparisons, columns):
            is_clear = (name, self.cells[cell].index, numbers[baseline]) in clear
            value = Value(cell, self._k_of(name), Interval(*interval), numbers[baseline], is_clear)
            values[name].append(value)
        return dict(values)

    @cached_property
    def baselines(self) -> set[str]:
        """Their labels."""
        return set(self.results.comparisons["baseline"])

    def count_values(self, setting: str) -> int:
        return len({cell.words[setting] for cell in self.cells if setting in cell.words})


def _list(names: Any) -> str:
    return ", ".join(names)
