"""Reads a plug-in's name, summary and settings from its function, and checks them."""

import inspect
import math
import numbers
from collections.abc import Callable
from typing import Any

from . import _core, _flags
from ._errors import UserError
from ._registry import Plugin, register

Range = tuple[float, float]

UNBOUNDED = (-math.inf, math.inf)


def _as_setting(default: object, annotation: object = None) -> Any:
    """The default as the library takes it, or None if no setting can have its type."""
    if type(default) is int and annotation in (float, "float"):
        return float(default)
    if isinstance(default, list | tuple) and all(isinstance(item, str) for item in default):
        return list(default)
    if isinstance(default, bool | str):
        return default
    if isinstance(default, numbers.Integral):
        return int(default)
    return float(str(default)) if isinstance(default, numbers.Real) else None


def checked_range(range: Any) -> Range:
    try:
        low, high = map(float, range)
    except (TypeError, ValueError):
        raise UserError(f"range must be (least, greatest), not {range!r}") from None
    return low, high


class Declaration:
    """What a function says about itself. `receives` names the arguments that it will be given."""

    def __init__(self, kind: str, function: Any, name: str | None, receives: list[str]) -> None:
        if not callable(function):
            raise UserError(
                f"dl.{kind} takes a function, and its options by name, not {function!r}"
            )
        self.kind = kind
        self.function = function
        self.name = str(name or getattr(function, "__name__", "<lambda>"))
        if self.name == "<lambda>":
            raise UserError(f"this {kind} has no name of its own; give it one with name=")
        self.summary = " ".join((function.__doc__ or "").strip().split("\n\n")[0].split())
        self.summary = self.summary or f"A {kind} in Python."
        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )
        if is_async != (kind == "strategy"):
            keyword = "def" if is_async else "async def"
            raise UserError(f"the {kind} '{self.name}' must be written with `{keyword}`")
        signature = inspect.signature(function)
        try:
            signature.bind(*receives)
        except TypeError as error:
            raise UserError(
                f"the {kind} '{self.name}' must take ({', '.join(receives)}), and have a default "
                f"for any other argument: {error}"
            ) from None
        self._parameters = list(signature.parameters.values())[len(receives) :]

    def defaults(self) -> dict[str, Any]:
        """Of the further parameters, each of which is a setting if its type allows."""
        defaults = {
            each.name: _as_setting(each.default, each.annotation)
            for each in self._parameters
            if each.kind is not each.POSITIONAL_ONLY
        }
        return {name: default for name, default in defaults.items() if default is not None}

    def own_settings(self, free_text: bool = False) -> list[_core.Setting]:
        # The same words for all, since strategies share a setting only if they declare it alike.
        about = f"A setting of a {self.kind} in Python."
        return [
            _core.Setting(name, default, about, UNBOUNDED, free_text and isinstance(default, str))
            for name, default in self.defaults().items()
        ]

    def switch(self, default: object, range: Range, free_text: bool = False) -> _core.Setting:
        """The setting that has the function's name."""
        value = _as_setting(default)
        if value is None:
            raise UserError(
                f"the {self.kind} '{self.name}' needs default=, the value at which it is off: "
                f"a number, a Boolean, a text or a list of texts, not {default!r}"
            )
        free_text = free_text and isinstance(value, str)
        return _core.Setting(self.name, value, self.summary, checked_range(range), free_text)

    def register(
        self, add_to: Callable[[_core.Call], None], revision: object = None, traits: object = None
    ) -> None:
        """A kind that decodes gives `traits`: what else its sets depend on."""
        if traits is None:
            register(Plugin(self.kind, self.name, self.function, add_to))
            return
        settings = [*self.defaults(), *([] if self.kind == "strategy" else [self.name])]
        if taken := set(settings) & set(_flags.NAMES):
            raise UserError(
                f"a setting cannot be named {taken.pop()}, which is a keyword of dl.run"
            )
        code = self.function if revision is None else str(revision)
        identity = (code, traits, self.defaults())
        register(Plugin(self.kind, self.name, self.function, add_to, identity))
