"""A results folder as data frames. Ids and other text stay exactly as they were written."""

import contextlib
import io
import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from .errors import AnalysisError

FORMAT_VERSION = 3
_TEXT_COLUMNS = {"cell", "prompt_id", "baseline", "metric", "quantity", "estimator", "strategy"}
# The apostrophe that keeps a spreadsheet from running a field, which numbers never get.
_GUARD = re.compile(r"^'(?='*[=+\-@\t\r])(?!'*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$)")
# From 3.1 pandas reads every float exactly, and warns of this option.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


class Results:
    """Each table is read when it is first used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / "manifest.json"
        if not path.is_file():
            raise FileNotFoundError(f"{folder} has no manifest.json; give a results folder")
        self.manifest: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        if self.manifest["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{folder} was written by a later decodelab; upgrade to read it")

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row for each cell: its label and settings. A list is shown as JSON."""
        rows = [
            {"cell": cell["cell"]}
            | {k: json.dumps(v) if isinstance(v, list) else v for k, v in cell["settings"].items()}
            for cell in self.manifest["cells"]
        ]
        return pd.DataFrame(rows, columns=["cell", *self.manifest["columns"]])

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._table("summary.csv")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self._table("comparisons.csv")

    @cached_property
    def summary_by(self) -> pd.DataFrame:
        return self._table("summary_by.csv", "field", "value")

    @cached_property
    def comparisons_by(self) -> pd.DataFrame:
        return self._table("comparisons_by.csv", "field", "value")

    @cached_property
    def forks(self) -> pd.DataFrame:
        return self._table("forks.csv", "answer")

    @cached_property
    def per_prompt(self) -> pd.DataFrame:
        return self._table("per_prompt.csv")

    @cached_property
    def estimates(self) -> pd.DataFrame:
        return self._table("estimates.csv")

    @cached_property
    def estimates_per_repeat(self) -> pd.DataFrame:
        return self._table("estimates_per_repeat.csv")

    @cached_property
    def efficiency(self) -> pd.DataFrame:
        return self._table("efficiency.csv")

    @cached_property
    def answers(self) -> pd.DataFrame:
        return self._table("answers.csv", "answer")

    @cached_property
    def equal_cost(self) -> pd.DataFrame:
        return self._table("equal_cost.csv")

    @cached_property
    def selected(self) -> pd.DataFrame:
        return pd.DataFrame(map(json.loads, self.lines("selected.jsonl")))

    @cached_property
    def positions(self) -> pd.DataFrame:
        return pd.DataFrame(map(json.loads, self.lines("positions.jsonl")))

    @cached_property
    def samples(self) -> pd.DataFrame:
        return pd.DataFrame(map(json.loads, self.lines("samples.jsonl")))

    @cached_property
    def prompts(self) -> pd.DataFrame:
        return pd.DataFrame(map(json.loads, self.lines("prompts.jsonl")))

    def has(self, name: str) -> bool:
        """Whether the analysis wrote this table. A user may keep a file of the same name."""
        return name in self.manifest.get("written", [name]) and (self.folder / name).is_file()

    def open(self, name: str) -> BinaryIO:
        """A file of the folder."""
        return (self.folder / name).open("rb")

    def lines(self, name: str) -> Iterator[str]:
        with io.TextIOWrapper(self.open(name), encoding="utf-8", newline="\n") as file:
            yield from file

    def text(self, name: str) -> str:
        """A file of the folder; empty if there is none."""
        return "".join(self.lines(name)) if (self.folder / name).is_file() else ""

    def parse(self, name: str, *keys: str) -> dict[str, Any]:
        """A JSON file of the folder, which must have these keys."""
        with contextlib.suppress(ValueError):
            parsed = json.loads(self.text(name))
            if isinstance(parsed, dict) and set(keys) <= set(parsed):
                return parsed
        raise AnalysisError(f"{self.folder / name} is damaged; `decodelab analyze` writes it again")

    def _table(self, name: str, *text_columns: str) -> pd.DataFrame:
        text = {*_TEXT_COLUMNS, *text_columns} | {
            key
            for cell in self.manifest["cells"]
            for key, value in cell["settings"].items()
            if isinstance(value, str | list)
        }
        with self.open(name) as file:
            columns = list(pd.read_csv(file, nrows=0).columns)
            file.seek(0)
            table: pd.DataFrame = pd.read_csv(
                file,
                dtype={column: str for column in columns if column in text},
                keep_default_na=False,
                na_values={column: [""] for column in columns if column not in text},
                **_EXACT_FLOATS,
            )
        for column in text.intersection(columns):
            table[column] = table[column].str.replace(_GUARD, "", regex=True)
        return table


def load(folder: str | Path) -> Results:
    return Results(Path(folder))
