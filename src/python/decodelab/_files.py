"""Runs the files that `plugins` names."""

import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ._errors import UserError
from ._fingerprint import is_library
from ._frozen import read_source
from ._registry import known, temporarily


def run_file(path: Path) -> None:
    """Runs the file afresh, as a module that can import its neighbours."""
    name = f"decodelab_plugins_{path.stem}"
    callers = [frame.f_globals for frame, _ in traceback.walk_stack(None)]
    if any((each.get("__name__"), each.get("__file__")) == (name, str(path)) for each in callers):
        raise UserError(
            f'{path} names itself in plugins; put that call under if __name__ == "__main__"'
        )
    try:
        source = read_source(path)
    except OSError as error:
        raise UserError(f"cannot read the plug-ins in {path}: {error.strerror}") from None
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = types.ModuleType(name)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _unload(modules: set[str], folders: set[Path]) -> None:
    """The next call must run the user's modules again, for their plug-ins and their edits."""
    with_plugins = {each.module for each in known().values()}
    for name in modules:
        file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
        is_neighbour = any(file.is_relative_to(folder) for folder in folders)
        if name in with_plugins or (is_neighbour and not is_library(name)):
            del sys.modules[name]


@contextmanager
def with_files(paths: Iterable[Path]) -> Iterator[None]:
    """Adds the plug-ins of these files for a while. They win over those of the process."""
    paths = list(paths)
    if not paths:
        yield
        return
    folders = {path.parent for path in paths}
    added = set(map(str, folders)) - set(sys.path)
    imported = set(sys.modules)
    with temporarily():
        try:
            for path in paths:
                run_file(path)
            yield
        finally:
            _unload(set(sys.modules) - imported, folders)
            sys.path[:] = [folder for folder in sys.path if folder not in added]
