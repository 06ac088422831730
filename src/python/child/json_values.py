"""Patterns for the JSON of single values: listed ones, bounded numbers and strings of a form."""

import functools
import json
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

LARGEST_BOUND = 10**18

LEAP_YEAR = r"([0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
MONTH_AND_DAY = (
    r"((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
)
YEAR = r"([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
DATE = rf"({YEAR}-{MONTH_AND_DAY}|{LEAP_YEAR}-02-29)"
TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
FORMATS = {
    "date": DATE,
    "time": TIME,
    "date-time": f"{DATE}T{TIME}",
    "uuid": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}

PART_OF_PATTERN = re.compile(
    r"""(?P<structure> \(\?: | \((?!\?) | [)|] | (?: [*+?] | \{\d+(?:,\d*)?\} ) \?? (?!\+) )
      | (?P<anchor> [$^] )
      | (?P<character> \[ \^? \]? (?: \\. | [^\]\\] )* \] | \\x.. | \\u.... | \\[dDwWsSfnrtv\W_]
                     | (?! \{,\d*\} ) [^\\(*+?] )
      | (?P<other> \(\?.? | \\?. )""",
    re.VERBOSE | re.DOTALL,
)


class Unsayable(Exception):
    """Its text says what no pattern can, and the remedy."""


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)


def _either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def one_of(values: list[Any]) -> str:
    return _either(_literal(json.dumps(value, ensure_ascii=False)) for value in values)


def _digits_between(low: str, high: str) -> str:
    """Both have the same length."""
    rest = len(low) - 1
    if low == high:
        return low
    if low[1:] == "0" * rest and high[1:] == "9" * rest:
        return f"[{low[0]}-{high[0]}]" + "[0-9]" * rest
    if low[0] == high[0]:
        return low[0] + _digits_between(low[1:], high[1:])
    split = int(low[0] + "9" * rest)
    upper = str(split + 1).zfill(len(low))
    return _either([_digits_between(low, str(split).zfill(len(low))), _digits_between(upper, high)])


def _naturals(low: float, high: float) -> list[str]:
    """The whole numbers from 0 that lie within these bounds, which are whole or infinite."""
    low = int(max(low, 0))
    if high == math.inf:
        digits = len(str(low))
        return [*_naturals(low, 10**digits - 1), f"[1-9][0-9]{{{digits},}}"]
    patterns = []
    while low <= high:
        last = min(int(high), 10 ** len(str(low)) - 1)
        patterns.append(_digits_between(str(low), str(last)))
        low = last + 1
    return patterns


def bounded(bounds: dict[str, Any], is_integer: bool) -> str:
    """`bounds` has some of minimum, maximum and their exclusive forms."""
    low, high = -math.inf, math.inf
    for keyword, bound in bounds.items():
        if type(bound) not in (int, float) or abs(bound) > LARGEST_BOUND:
            raise Unsayable(f"{keyword} must be a number of at most 19 digits, not {bound!r:.60}")
        is_exclusive = keyword.startswith("exclusive")
        if not is_integer and (is_exclusive or bound != int(bound)):
            raise Unsayable("a number can have only a whole minimum and a whole maximum")
        if keyword.endswith("inimum"):
            low = max(low, math.floor(bound) + 1 if is_exclusive else math.ceil(bound))
        else:
            high = min(high, math.ceil(bound) - 1 if is_exclusive else math.floor(bound))
    if low > high:
        raise Unsayable("its bounds leave no number, so nothing fits")
    whole = _either([*_naturals(low, high), *("-" + n for n in _naturals(max(1, -high), -low))])
    if is_integer:
        return whole
    before_fraction = [*_naturals(low, high - 1), *("-" + n for n in _naturals(-high, -low - 1))]
    return _either([whole + r"(?:\.0+)?", *(start + r"\.[0-9]+" for start in before_fraction)])


def of_format(name: str) -> str:
    if name not in FORMATS:
        raise Unsayable(f"the format {name!r:.60} is none of {', '.join(FORMATS)}; write a pattern")
    return f'"{FORMATS[name]}"'


@functools.cache
def _unescaped_characters() -> str:
    """Those that a JSON string can hold as they are."""
    codes = [*range(0x20, 0xD800), *range(0xE000, sys.maxunicode + 1)]
    return "".join(map(chr, codes)).replace('"', "").replace("\\", "")


@functools.cache
def _class_of(part: str) -> str:
    """Validators differ on whether \\d and its like are ASCII, so a character must fit both."""
    in_unicode = "".join(re.findall(part, _unescaped_characters()))
    runs: list[list[int]] = []
    for code in map(ord, re.findall(part, in_unicode, re.ASCII)):
        if runs and runs[-1][1] == code - 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])
    if not runs:
        raise Unsayable(f"a pattern cannot ask for {part!r}, which JSON writes with a backslash")
    return "[" + "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in runs) + "]"


def matching(pattern: str) -> str:
    """A string that the whole of `pattern` matches. No part of it may end the string early."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise Unsayable(f"its pattern cannot be read: {error}") from None
    parts = []
    depth = 0
    for found in PART_OF_PATTERN.finditer(pattern):
        part = found[0]
        if found["structure"]:
            depth += part.startswith("(") - (part == ")")
            parts.append(part)
        elif found["character"]:
            parts.append(part if part.isalnum() else _class_of(part))
        else:
            beside = pattern[: found.start()][-1:] if part == "^" else pattern[found.end() :][:1]
            if not found["anchor"] or depth > 0 or beside not in ("", "|"):
                raise Unsayable(
                    f"{part!r} is not supported at character {found.start()} of a pattern"
                )
    return f'"(?:{"".join(parts)})"'
