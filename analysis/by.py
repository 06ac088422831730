"""The results for each value of a field of `by`, in the form of a sweep over that field.

Every table and figure can then show the field as it would a setting.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, BinaryIO

import pandas as pd

from .errors import AnalysisError
from .results import Results


def fields_of(results: Results) -> list[str]:
    return list(results.manifest.get("analysis", {}).get("display", {}).get("by", {}))


def _label(value: str, cell: str) -> str:
    return json.dumps([value, cell])


def _as_numbers(values: list[str]) -> Sequence[str | float]:
    """They stay text unless each is a number of its own."""
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return values
    are_distinct = len(set(numbers)) == len(values)
    return numbers if are_distinct and all(map(math.isfinite, numbers)) else values


class Breakdown(Results):
    """Each value has all the cells, as in the program's own Breakdown."""

    def __init__(self, whole: Results, field: str) -> None:
        self.folder = whole.folder
        self._whole = whole
        self._field = field
        analysis = whole.manifest["analysis"]
        own = analysis["display"]["by"][field]
        values = own["values"]
        cells = [
            entry
            | {
                "cell": _label(value, entry["cell"]),
                "settings": {"strategy": entry["cell"], **entry["settings"], field: shown},
            }
            for value, shown in zip(values, _as_numbers(values), strict=True)
            for entry in whole.manifest["cells"]
        ]
        display = analysis["display"] | {
            "units": own["units"],
            "unit": own["unit"],
            "cells": analysis["display"]["cells"] * len(values),
        }
        self.manifest = whole.manifest | {
            "cells": cells,
            "columns": [field, *whole.manifest["columns"]],
            "analysis": analysis | {"display": display},
        }

    def _rows(self, table: pd.DataFrame, *labels: str) -> pd.DataFrame:
        rows = table[table["field"] == self._field]
        return rows.assign(
            **{name: list(map(_label, rows["value"], rows[name])) for name in labels}
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._rows(self._whole.summary_by, "cell")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self._rows(self._whole.comparisons_by, "cell", "baseline")

    def open(self, name: str) -> BinaryIO:
        return self._whole.open(name)

    def parse(self, name: str, *keys: str) -> dict[str, Any]:
        if name != "entries.json":
            return self._whole.parse(name, *keys)
        return dict(self._whole.parse(name, "by")["by"][self._field])


def results_for(
    results: Results, where: Mapping[str, object] | None, *choices: str | Iterable[str] | None
) -> Results:
    """The breakdown by the field that `where` or a figure's choices name, or else the whole."""
    names = set(where or ())
    for choice in choices:
        names.update(choice.split(",") if isinstance(choice, str) else choice or ())
    fields = [field for field in fields_of(results) if field in names]
    if len(fields) > 1:
        raise AnalysisError(
            f"the results are by one field at a time, not by {' and '.join(fields)}"
        )
    return Breakdown(results, fields[0]) if fields else results
