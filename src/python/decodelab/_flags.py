"""The command line's flags as keywords. They say how to compute, and not what."""

import numbers
import re
from typing import Any

from ._errors import UserError
from ._values import checked_text

# The defaults are the library's, in which 0 and "" leave the choice to it.
_DEFAULTS: dict[str, Any] = {
    "threads": 0,
    "memory": "",
    "batch_rows": 0,
    "device_memory": "",
    "device": "cpu",
    "backend": "",
    "kv_cache": True,
    "offline": False,
    "quiet": False,
}


NAMES = (*_DEFAULTS, "out", "shard", "report", "all_figures")


def checked_switch(value: object, name: str) -> bool:
    if value not in (True, False):
        raise UserError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _checked(name: str, value: Any) -> Any:
    default = _DEFAULTS[name]
    if isinstance(default, bool):
        return checked_switch(value, name)
    if name in ("memory", "device_memory") and isinstance(value, numbers.Real):
        return f"{value:.0f}"
    if isinstance(default, str):
        return checked_text(value, name)
    if not isinstance(value, numbers.Integral) or not 0 < int(value) < 2**31:
        raise UserError(f"{name} must be a whole number from 1, not {value!r}")
    return int(value)


def take_flags(keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes the flags from `keywords`, and returns them all, with their defaults."""
    given = {name: keywords.pop(name, None) for name in _DEFAULTS}
    return _DEFAULTS | {name: _checked(name, v) for name, v in given.items() if v is not None}


def with_hint_on_flags(message: str) -> str:
    """The library's messages name flags as the command line has them."""
    words = re.findall(r"--[a-z-]+", message)
    flags = {name: "--" + name.replace("_", "-") for name in NAMES}
    hints = [f"{flag} is the keyword {name}=" for name, flag in flags.items() if flag in words]
    if not hints:
        return message
    was_given_as_setting = any(f"unknown key '{name}'" in message for name in _DEFAULTS)
    owner = " of run and of LanguageModel" if was_given_as_setting else ""
    return f"{message}. In Python, {', and '.join(hints)}{owner}"
