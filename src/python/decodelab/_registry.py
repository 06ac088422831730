"""The plug-ins that this process knows, and those of an experiment's files."""

import sys
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _core
from ._errors import UserError
from ._fingerprint import is_library


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    function: Callable[..., Any]
    add_to: Callable[[_core.Call], None]
    settings: tuple[str, ...] = ()
    identity: object = None
    """All that its sets depend on. It is None for the kinds that decode nothing."""

    @property
    def key(self) -> tuple[str, str]:
        """The other kinds name a column or a metric, so they share their names."""
        return (self.kind if self.kind in ("strategy", "selector") else "", self.name)


Plugins = dict[tuple[str, str], Plugin]

# While an experiment's files run, this is a copy, so that their plug-ins serve that call alone.
_known: ContextVar[Plugins | None] = ContextVar("plugins", default=None)
_of_process: Plugins = {}


def known() -> Plugins:
    of_files = _known.get()
    return _of_process if of_files is None else of_files


def register(plugin: Plugin) -> None:
    """A plug-in replaces one of its name. If the library refuses it, nothing changes."""
    trial = _core.Call(str, takes_warnings=False, takes_progress=False)
    for other in known().values():
        if other.key != plugin.key:
            other.add_to(trial)
    plugin.add_to(trial)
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


def run_file(path: Path) -> None:
    """Runs the file as it is now, as a module that can import its neighbours."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UserError(f"plugins: cannot read {path}: {error.strerror}") from None
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = types.ModuleType(f"decodelab_plugins_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


@contextmanager
def with_files(paths: Iterable[Path]) -> Iterator[None]:
    """Adds the plug-ins of these files for a while. They win over those of the process."""
    paths = list(paths)
    if not paths:
        yield
        return
    folders = {str(path.parent) for path in paths} - set(sys.path)
    imported = set(sys.modules)
    token = _known.set(dict(known()))
    try:
        for path in paths:
            run_file(path)
        yield
    finally:
        # The next call must run the user's modules again, for their plug-ins and their edits.
        with_plugins = {getattr(each.function, "__module__", "") for each in known().values()}
        for name in set(sys.modules) - imported:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            is_neighbour = any(Path(file).is_relative_to(path.parent) for path in paths)
            if name in with_plugins or (is_neighbour and not is_library(name)):
                del sys.modules[name]
        sys.path[:] = [folder for folder in sys.path if folder not in folders]
        _known.reset(token)
