"""Python's values as the JSON that the library reads in place of YAML."""

import datetime
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ._errors import UserError
from ._in_memory import Model, name_for_library, pretrained_inside
from ._registry import name_of

_MOST_DEPTH = 32


def checked_text(text: object, place: str) -> str:
    if not isinstance(text, str):
        raise UserError(f"{place} must be a text, not {text!r:.200}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{place}: not valid Unicode, at character {error.start}") from None
    return text


def _column(values: Any) -> list[Any]:
    """pandas turns whole numbers into floats beside an empty cell, and 1.0 is not the text 1."""
    if values.dtype.kind != "f":
        return list(values)
    numbers = [float(str(number)) for number in values.to_numpy(na_value=math.nan)]
    if all(
        math.isnan(number) or (number.is_integer() and abs(number) < 2**53) for number in numbers
    ):
        return [None if math.isnan(number) else int(number) for number in numbers]
    return numbers


def _records(frame: Any, place: str) -> list[Any]:
    """An index counts as a column if it has a name."""
    if frame.ndim == 1:
        frame = frame.to_frame(0)
    if list(frame.columns) == [0]:  # One column with no name.
        frame = frame.set_axis(["prompt"], axis="columns")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f"{place}: the data frame has two columns named {repeated!r}")
    columns = [_column(values) for _, values in frame.items()]
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain(value: Any, place: str, in_prompts: bool, depth: int) -> Any:
    if depth > _MOST_DEPTH:
        raise UserError(f"{place:.60}: nested more than {_MOST_DEPTH} deep")
    if isinstance(value, str | os.PathLike):
        return checked_text(os.fspath(value), place)
    if isinstance(value, Model):
        return name_for_library(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)  # As a number it would be rounded.
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        if in_prompts:  # NaN is an empty cell.
            return None if math.isnan(value) else str(value)
        raise UserError(f"{place} is {value}, but must be a finite number")

    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return None
    is_frame = pandas is not None and isinstance(value, pandas.DataFrame)
    is_series = pandas is not None and isinstance(value, pandas.Series)
    if is_frame or (is_series and in_prompts and value.index.name is not None):
        return _plain(_records(value, place), place, in_prompts, depth)
    if numpy is not None and isinstance(value, numpy.ndarray) and value.ndim == 0:
        return _plain(value[()], place, in_prompts, depth)
    if numpy is not None and isinstance(value, numpy.floating):
        return _plain(float(str(value)), place, in_prompts, depth)  # A float32 0.1 stays 0.1.
    if numpy is not None and isinstance(value, numpy.integer | numpy.bool_):
        return value.item()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()

    if isinstance(value, Mapping):
        entries = {}
        for key, entry in value.items():
            inner = f"{place}.{key}" if place else str(key)
            name = checked_text(str(key), inner)
            entries[name] = _plain(entry, inner, in_prompts or key == "prompts", depth + 1)
        return entries
    if isinstance(value, Set):
        raise UserError(f"{place} is a set, which has no order; give a list")
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return [
            _plain(item, f"{place}[{i}]", in_prompts, depth + 1) for i, item in enumerate(value)
        ]
    if pretrained_inside(value) is not None:
        raise UserError(f"{place}: give a model in memory as dl.model(module, tokenizer)")
    if callable(value):
        if registered := name_of(value):
            return registered
        raise UserError(
            f"{place}: {value!r} is not a registered plug-in; "
            "decorate it with dl.strategy or dl.selector, or give the name of its newer version"
        )
    # Such as a Decimal, a UUID or an interval, in a field of a record.
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if in_prompts and has_own_text and not isinstance(value, bytes | bytearray):
        return str(value)
    raise UserError(f"{place}: {value!r:.100} is no text, number, Boolean, list or mapping")


def to_json(mapping: Mapping[str, Any]) -> str:
    """Paths, data frames, NumPy's values and registered functions become what a file would have."""
    return json.dumps(_plain(mapping, "", False, 0), ensure_ascii=False)
