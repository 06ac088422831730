"""The plug-ins that this process knows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _core
from ._errors import UserError


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    function: Callable[..., Any]
    add_to: Callable[[_core.Call], None]
    identity: object = None
    """All that its sets or scores depend on. It is None for the kinds that store nothing."""
    before_run: dict[str, str] = field(default_factory=dict)
    """A plug-in may change what it has captured, such as a cache or a count of calls, and that is
    no edit. So this maps the state that a run left behind to the fingerprint it began with."""

    @property
    def decodes(self) -> bool:
        return self.kind in ("strategy", "transform", "constraint")

    @property
    def module(self) -> str:
        return getattr(self.function, "__module__", None) or "__main__"

    @property
    def folder(self) -> Path | None:
        """That of the file in which it is defined. A notebook's plug-in has none."""
        file = getattr(sys.modules.get(self.module), "__file__", None)
        return Path(file).absolute().parent if file else None

    @property
    def key(self) -> tuple[str, str]:
        """Strategies have their own names, and so do selectors. All other kinds share theirs."""
        return (self.kind if self.kind in ("strategy", "selector") else "", self.name)


Plugins = dict[tuple[str, str], Plugin]

_known: ContextVar[Plugins | None] = ContextVar("plugins", default=None)
_of_process: Plugins = {}


def known() -> Plugins:
    temporary = _known.get()
    return _of_process if temporary is None else temporary


@contextmanager
def temporarily() -> Iterator[None]:
    """What is registered inside is forgotten afterwards."""
    token = _known.set(dict(known()))
    try:
        yield
    finally:
        _known.reset(token)


def register(plugin: Plugin) -> None:
    """A plug-in replaces one of its name. If the library refuses it, nothing changes."""
    trial = _core.Call(object(), takes_warnings=False, takes_progress=False)
    for other in known().values():
        if other.key != plugin.key:
            other.add_to(trial)
    plugin.add_to(trial)
    trial.check_names()
    known()[plugin.key] = plugin


def name_of(function: object) -> str | None:
    """The name under which a function is registered, if it is."""
    return next((each.name for each in known().values() if each.function is function), None)


def forget(*plugins: str | Callable[..., Any]) -> None:
    """Removes plug-ins, given by name or as functions. With no arguments, it removes them all.

    Every scorer and metric is computed in every run, until it is forgotten.
    """
    if not plugins:
        known().clear()
    for given in plugins:
        keys = [key for key, each in known().items() if given in (each.name, each.function)]
        if not keys:
            names = ", ".join(each.name for each in known().values()) or "none"
            raise UserError(f"{given!r} is not a plug-in; there are {names}")
        for key in keys:
            del known()[key]
