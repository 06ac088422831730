"""The source of plug-ins as it was when their Slurm jobs were submitted.

`submit` saves it, with that of the user's modules that they import, and each job runs that source
under the files' own paths. So a plug-in still finds the data files beside it.
"""

import ast
import importlib.abc
import importlib.util
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from ._errors import UserError
from ._fingerprint import is_library

_sources: dict[Path, bytes] = {}  # In a job, by each file's resolved path.


def read_source(path: Path) -> bytes:
    """The frozen source if there is one, and else the file's."""
    frozen = _sources.get(path.resolve())
    return path.read_bytes() if frozen is None else frozen


def _files_of(name: str, folder: Path) -> list[Path]:
    """Where a module of this dotted name may be in `folder`, in Python's order."""
    place = folder.joinpath(*name.split("."))
    return [place / "__init__.py", place.with_name(f"{place.name}.py")]


def _imported_files(path: Path, source: bytes) -> Iterator[Path]:
    """The user's files that the import statements of `source` name, those in functions too."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # A job fails on it only if it does import it, as it would here.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            level, names = 0, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = f"{node.module}." if node.module else ""
            level, names = node.level, [start + alias.name for alias in node.names]
        else:
            continue
        folders = path.parents[level - 1 : level] if level else list(map(Path, sys.path))
        for name in names:
            if not level and is_library(name):
                continue
            parts = name.split(".")
            # Importing a.b runs a as well.
            modules = [".".join(parts[: n + 1]) for n in range(len(parts))]
            files = (file for m in modules for each in folders for file in _files_of(m, each))
            yield from filter(Path.is_file, files)


def freeze(plugins: Iterable[Path]) -> str:
    """JSON for `thaw`. The plug-ins have run, so what they import by any other means is loaded."""
    waiting = list(plugins)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        is_ours = name == "__main__" or name.startswith("decodelab_plugins_")
        if file.endswith(".py") and not is_ours and not is_library(name) and Path(file).is_file():
            waiting.append(Path(file))
    sources: dict[str, str] = {}
    while waiting:
        path = waiting.pop()
        if str(path.resolve()) not in sources:
            source = read_source(path)
            sources[str(path.resolve())] = source.decode(errors="surrogateescape")
            waiting += _imported_files(path, source)
    return json.dumps(sources, indent=1, sort_keys=True)


class _FrozenLoader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        return read_source(Path(path))

    def path_stats(self, path: str) -> Mapping[str, Any]:
        """Without these, Python neither reads nor writes the cached bytecode of the live file."""
        raise OSError


class _FrozenFinder(importlib.abc.MetaPathFinder):
    """Imports a module from its frozen source, where Python would have read that file."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        name = fullname.rpartition(".")[2]
        if not any(name in (file.stem, file.parent.name) for file in _sources):
            return None
        for folder in sys.path if path is None else path:
            for file in _files_of(name, Path(folder).absolute()):
                if file.resolve() in _sources:
                    loader = _FrozenLoader(fullname, str(file))
                    return importlib.util.spec_from_file_location(fullname, file, loader=loader)
            found = PathFinder.find_spec(fullname, [folder])
            if found is not None and found.loader is not None:
                break
        return None


def thaw(file: Path) -> None:
    """Makes this process run the source that `freeze` gave."""
    try:
        sources = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the plug-ins in {file}: {error}; submit again") from None
    _sources.update({Path(p): text.encode(errors="surrogateescape") for p, text in sources.items()})
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _FrozenFinder())
