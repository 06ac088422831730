"""A hash of a function, and of all that it can be seen to depend on.

It is taken from the code that will run, and not from a file, which may have been edited since.
Installed libraries count by their name and version, so an attribute that the user sets on a library
goes unseen.
"""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import inspect
import io
import os
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._read_log import contents_of
from ._reads import Notes, Source, inputs_of, notes_of

_PLAIN = (type(None), bool, int, float, complex, str)
_NOTES_OF_CLASS = ("_abc_impl", "__annotate_func__", "__dict__", "__signature__", "__weakref__")
# transformers keeps this in a model's generation_config, and it differs in every process.
_NOTE_OF_OBJECT = "_original_object_hash"


def is_library(module: str) -> bool:
    """Whether a module is part of Python or is installed, and so is not being edited."""
    package = module.partition(".")[0]
    if package == "decodelab":
        return True
    try:
        spec = sys.modules[package].__spec__ if package in sys.modules else None
        spec = spec or (None if package == "__main__" else importlib.util.find_spec(package))
    except (ImportError, ValueError):
        return False
    if spec is None or package == "__main__":
        return False
    if spec.origin in ("built-in", "frozen"):
        return True
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    is_installed = bool({"site-packages", "dist-packages"} & set(place.parts))
    return is_installed or place.is_relative_to(sysconfig.get_path("stdlib"))


@functools.cache
def _version(package: str) -> str:
    if package in sys.stdlib_module_names or package == "decodelab":
        return ""
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # It is installed under another name.
        names = metadata.packages_distributions().get(package, [])
        return " ".join(sorted(map(metadata.version, names)))


def _release(module: str) -> list[object]:
    return [module, _version(module.partition(".")[0])]


def _is_note(key: object) -> bool:
    return isinstance(key, str) and key == _NOTE_OF_OBJECT


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and classes inside it."""
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _captured(function: types.FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # The variable has no value yet.
            values.append(None)
    return values


def _outdated_contents(cache: Any) -> list[object]:
    """A cache may still hold what its function read from a file that has changed since."""
    code = getattr(cache.__wrapped__, "__code__", None)
    reads = inputs_of([notes_of(code)]) if code and cache.cache_info().currsize else []
    return [ascii(reads)] if any(read.is_outdated() for read in reads) else []


def _is_open_for_reading(value: Any) -> bool:
    if not isinstance(value, io.TextIOWrapper | io.BufferedReader) or value.closed:
        return False
    name = getattr(value, "name", None)
    return not value.writable() and isinstance(name, str) and Path(name).is_file()


class Fingerprint:
    """`home` is the plug-in's own module, whose package is read even if it is installed."""

    def __init__(self, value: object, home: str) -> None:
        self.unseen: set[str] = set()
        """What could not be looked into, in words."""
        self.functions: list[Notes] = []
        """For each function that it covers, what that has read. The text does not cover this."""
        self._home = home.partition(".")[0]
        # By id. Each value is kept, so that no other can take its id.
        self._digests: dict[int, tuple[object, bytes]] = {}
        self._is_library = functools.cache(is_library)
        self.text = self._digest((sys.implementation.cache_tag, value)).hex()
        self._digests.clear()

    def _digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return ascii(value).encode()
        if type(value) in (bytes, bytearray, memoryview):
            return hashlib.sha256(value).digest()
        if id(value) not in self._digests:
            self._digests[id(value)] = (value, b"a cycle")
            hasher = hashlib.sha256()
            for part in self._parts_if_seen(value):
                hasher.update(b"%d:%s" % (len(part), part))
            self._digests[id(value)] = (value, hasher.digest())
        return self._digests[id(value)][1]

    def _parts_if_seen(self, value: Any) -> list[bytes]:
        try:
            if isinstance(value, set | frozenset):  # Their order differs between processes.
                return [b"set", *sorted(map(self._digest, value))]
            return [self._digest(part) for part in self._parts(value)]
        except Exception:  # Any object may refuse to be pickled, in any way.
            kind = type(value)
            if kind.__module__ != "_thread" and not isinstance(value, io.IOBase):
                self.unseen.add(f"a {kind.__module__}.{kind.__qualname__}")
            return [kind.__qualname__.encode()]

    def _parts(self, value: Any) -> list[object]:
        if type(value) in (list, tuple):
            return [type(value).__name__, *value]
        if type(value) in (dict, types.MappingProxyType):
            keys = [key for key in value if not _is_note(key)]
            return ["dict", *keys, *(value[key] for key in keys)]
        if isinstance(value, types.CodeType):
            self.functions.append(notes_of(value))
            signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            handlers = getattr(value, "co_exceptiontable", b"")
            return [value.co_code, value.co_consts, value.co_names, signature, handlers]
        if isinstance(value, types.FunctionType):
            return self._parts_of_function(value)
        if isinstance(value, type):
            return self._parts_of_class(value)
        if isinstance(value, types.ModuleType):
            if self._is_foreign(value.__name__):
                return _release(value.__name__)
            return [{name: each for name, each in vars(value).items() if not _is_special(name)}]
        return self._parts_of_object(value)

    def _parts_of_function(self, function: types.FunctionType) -> list[object]:
        module = function.__globals__.get("__name__", "__main__")
        if self._is_foreign(module):  # It may wrap one of the user's.
            return [*_release(module), function.__qualname__, _captured(function)]
        used: list[object] = []
        instructions = list(_instructions(function.__code__))
        for at, instruction in enumerate(instructions):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not _is_special(name):
                used.append(function.__globals__.get(name))
                if name in ("globals", "eval", "exec"):
                    self.unseen.add(f"{name}()")
            elif instruction.opname == "IMPORT_NAME":
                level, names = (each.argval for each in instructions[at - 2 : at])
                used.append(self._imported(function, name, names or (), level))
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, defaults, vars(function), _captured(function), used]

    def _imported(
        self, function: types.FunctionType, module: str, names: tuple[str, ...], level: int
    ) -> object:
        """What an import statement inside the function would give."""
        if level == 0 and self._is_foreign(module):
            return _release(module)
        try:
            imported = __import__(module, function.__globals__, None, names, level)
        except ImportError:  # The function may expect that, or may first change sys.path.
            self.unseen.add(f"the module {module}")
            return None
        return [getattr(imported, name, None) for name in names] if names else imported

    def _parts_of_class(self, kind: type) -> list[object]:
        if self._is_foreign(kind.__module__):
            return [*_release(kind.__module__), kind.__qualname__]
        # Python keeps notes of its own in a class, such as its line, under special names.
        members = {
            name: member
            for name, member in vars(kind).items()
            if name not in _NOTES_OF_CLASS
            and (not _is_special(name) or callable(member) or hasattr(member, "__get__"))
        }
        # These say what a schema, such as a TypedDict or a pydantic model, allows.
        fields = inspect.get_annotations(kind), vars(kind).get("__pydantic_fields__")
        return [kind.__name__, kind.__bases__, type(kind), members, fields]

    def _parts_of_object(self, value: Any) -> list[object]:
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if hasattr(type(value), "cache_info"):  # From functools.cache.
            return [value.__wrapped__, *_outdated_contents(value)]
        if value is os.environ:  # The variables that are read count one by one.
            return ["os.environ"]
        if _is_open_for_reading(value):
            return [contents_of(Source("file", value.name))]
        if hasattr(type(value), "_decodelab_hash"):
            return [value._decodelab_hash()]
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):  # Its pickle holds an address.
            flat = value.detach().cpu().contiguous().reshape(-1)
            return [str(value.dtype), list(value.shape), flat.view(torch.uint8).numpy().data]
        # What pickle would store: a name, or the means to make the object again.
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [getattr(value, "__module__", None), reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _is_foreign(self, module: str) -> bool:
        return module.partition(".")[0] != self._home and self._is_library(module)
