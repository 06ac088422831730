"""Notes which files and environment variables each function reads.

A read counts for every function on the stack, so it does not matter which helper or library opens
the file. All functions are watched while decodelab works. At other times only those behind a
functools cache are, since a plug-in may later get from the cache what they have read.

What compiled code, another process or a server reads by itself goes unseen, except for the files
and folders that a command names. So does a test of whether a file exists.
"""

import functools
import itertools
import os
import re
import sys
import sysconfig
import weakref
from collections.abc import Callable, Iterable, Iterator, KeysView
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

_PYTHON = sysconfig.get_path("stdlib") + os.sep
# What is in these describes the machine, and so may differ between the shards of a run.
_SYSTEM = ("/proc/", "/sys/", "/etc/", _PYTHON)
# These read source files, and a fingerprint covers the code itself.
_SOURCE_READERS = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "linecache")
# The functions of Python's own that look up a variable for their caller.
_LOOKUPS = ("get", "getenv", "__contains__", "expandvars")
_PROGRAMS = (*_SYSTEM, "/bin/", "/dev/", "/usr/")
_WORD_OF_SHELL = re.compile(r"""[^\s'"<>|;&=()]+""")
_IS_HIDDEN_OR_CACHE = re.compile(r"(^|/)(\.|__pycache__)")
_MOST_FILES_OF_FOLDER = 1000
_CACHE = type(functools.cache(len))


class Source(NamedTuple):
    kind: str
    """A "file", which may be a folder that was listed, or a "variable"."""
    name: str
    """As the function gave it, so a relative path stays one."""

    def stamp(self) -> object:
        """A value that is quick to get, and that changes whenever the source does."""
        if self.kind == "variable":
            return os.environ.get(self.name)
        try:
            status = Path(self.name).stat()
        except (OSError, ValueError):
            return None
        is_stored = Path(self.name).is_file() or Path(self.name).is_dir()
        return (status.st_ino, status.st_size, status.st_mtime_ns) if is_stored else "a device"

    def absolute(self) -> "Source":
        return Source("file", str(Path(self.name).absolute())) if self.kind == "file" else self


class Read(NamedTuple):
    source: Source
    stamp: object

    def is_outdated(self) -> bool:
        return self.stamp != self.source.stamp()


@dataclass
class Notes:
    """What one function has done so far."""

    reads: list[Read] = field(default_factory=list)
    """In order, and each only once."""
    _known: set[Read] = field(default_factory=set)
    _written: set[Source] = field(default_factory=set)
    _temporary_folders: set[Path] = field(default_factory=set)

    def add_read(self, read: Read) -> None:
        if read not in self._known and not self.has_made(read.source):
            self._known.add(read)
            self.reads.append(read)

    def add_write(self, source: Source) -> None:
        self._written.add(source.absolute())
        if source.kind == "file":  # The list of its folder changes too.
            self._written.add(Source("file", str(Path(source.name).absolute().parent)))

    def add_temporary_folder(self, folder: str) -> None:
        self._temporary_folders.add(Path(folder).absolute())

    def has_made(self, source: Source) -> bool:
        """What a function writes itself, such as a log or a cache, is none of its inputs."""
        if source.absolute() in self._written:
            return True
        if source.kind != "file" or not self._temporary_folders:
            return False
        path = Path(source.name).absolute()
        return not self._temporary_folders.isdisjoint([path, *path.parents])


# By the id of a function's code, since the code of two functions may be equal.
_notes: dict[int, Notes] = {}
_watchers: list[object] = []


def notes_of(code: CodeType) -> Notes:
    if id(code) not in _notes:
        _notes[id(code)] = Notes()
        weakref.finalize(code, _notes.pop, id(code), None)
    return _notes[id(code)]


def inputs_of(functions: list[Notes]) -> list[Read]:
    """What these functions have read, except the files that one of them wrote."""
    reads = dict.fromkeys(read for each in functions for read in each.reads)
    return [read for read in reads if not any(each.has_made(read.source) for each in functions)]


NewReads = dict[int, list[Read]]
"""By the id of a function's code, which is the same in a forked process."""


def follow_reads() -> Callable[[], NewReads]:
    """For a forked process: a function that gives what has been read since it was last called."""
    counts = {key: len(notes.reads) for key, notes in _notes.items()}

    def take() -> NewReads:
        new = {key: _notes[key].reads[count:] for key, count in counts.items() if key in _notes}
        counts.update((key, counts[key] + len(reads)) for key, reads in new.items())
        return {key: reads for key, reads in new.items() if reads}

    return take


def add_reads_of_child(reads: NewReads) -> None:
    for key in reads.keys() & _notes.keys():
        for read in reads[key]:
            _notes[key].add_read(read)


@contextmanager
def watching() -> Iterator[None]:
    """Inside it, all functions are watched, on every thread."""
    _watchers.append(None)
    try:
        yield
    finally:
        _watchers.pop()


def _is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def _is_pythons(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    return path.startswith((_PYTHON, "<frozen ")) and not _is_installed(path)


def _is_ours(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__package__") == __package__)


def _watched(frame: FrameType | None) -> Iterator[Notes]:
    """The notes of the watched functions from `frame` outwards, as far as decodelab's own."""
    while frame is not None and not _is_ours(frame):
        if str(frame.f_globals.get("__name__")).startswith(_SOURCE_READERS):
            return
        is_watched = _watchers or type(frame.f_globals.get(frame.f_code.co_name)) is _CACHE
        if is_watched and not _is_pythons(frame):
            yield notes_of(frame.f_code)
        frame = frame.f_back


def _note(functions: list[Notes], source: Source, writes: bool) -> None:
    if not functions:
        return
    read = None if writes else Read(source, source.stamp())
    for notes in functions:
        if read is None:
            notes.add_write(source)
        else:
            notes.add_read(read)


def _files_at(path: str) -> list[str]:
    """The file, or those in the folder. One that holds the working folder is left out."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path raises an error for a name that is too long.)
        return [path] if os.path.isfile(path) else []  # noqa: PTH113
    if Path.cwd().is_relative_to(Path(path).resolve()):
        return []
    inside = itertools.islice(Path(path).rglob("*"), _MOST_FILES_OF_FOLDER)
    kept = (each for each in inside if not _IS_HIDDEN_OR_CACHE.search(str(each.relative_to(path))))
    return [str(each) for each in kept if each.is_file()]


def _hear_named_files(words: Iterable[Any], folder: Any = None) -> None:
    """What other code reads cannot be seen, but it is likely to read the files that it is given."""
    functions = list(_watched(sys._getframe(1).f_back))
    for word in set(map(os.fsdecode, words if functions else [])) - {sys.executable, ""}:
        path = os.path.join(os.fsdecode(folder or ""), word)  # noqa: PTH118
        if not path.startswith(_PROGRAMS) and not _is_installed(path):
            for file in _files_at(path):
                _note(functions, Source("file", file), writes=False)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen":
        words = [os.fsdecode(word) for word in arguments[1]]
        is_for_shell = len(words) > 2 and words[0].endswith("sh") and words[1] == "-c"
        _hear_named_files(_WORD_OF_SHELL.findall(words[2]) if is_for_shell else words, arguments[2])
    if event == "os.system":
        _hear_named_files(_WORD_OF_SHELL.findall(os.fsdecode(arguments[0])))
    if event == "sqlite3.connect":
        _hear_named_files(arguments[:1])
    if event not in ("open", "os.listdir", "os.scandir", "tempfile.mkdtemp"):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):  # It is open already.
        return
    path = os.fsdecode(arguments[0])
    if path.startswith(_SYSTEM) or _is_installed(path):
        return
    functions = list(_watched(sys._getframe().f_back))
    if event == "tempfile.mkdtemp":
        for notes in functions:
            notes.add_temporary_folder(path)
    else:
        writes = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT))
        _note(functions, Source("file", path), writes)


def _askers() -> list[Notes]:
    """The functions for which the method of os.environ that calls this one is working."""
    frame = sys._getframe(1).f_back
    while frame is not None and _is_pythons(frame) and frame.f_code.co_name in _LOOKUPS:
        frame = frame.f_back
    if frame is None or _is_pythons(frame) or _is_ours(frame):
        return []
    # A library asks about the machine, such as its GPUs. That says nothing about its caller.
    if _is_installed(frame.f_code.co_filename):
        return [notes_of(frame.f_code)] if _watchers else []
    return list(_watched(frame))


def _instruction_of(frame: FrameType) -> tuple[int, int]:
    return id(frame.f_code), frame.f_lasti


class _WatchedEnvironment(type(os.environ)):  # type: ignore[misc]
    """Python has an audit event for a file that is opened, but none for a variable."""

    _copied_at: tuple[int, int] | None = None

    def keys(self) -> KeysView[str]:
        """{**os.environ} calls this, and then asks for each variable, which it does not use."""
        self._copied_at = _instruction_of(sys._getframe(1))
        return KeysView(self)

    def __getitem__(self, name: str) -> str:
        if isinstance(name, str) and _instruction_of(sys._getframe(1)) != self._copied_at:
            _note(_askers(), Source("variable", name), writes=False)
        value: str = super().__getitem__(name)
        return value

    def __setitem__(self, name: str, value: str) -> None:
        super().__setitem__(name, value)
        _note(_askers(), Source("variable", name), writes=True)


sys.addaudithook(_hear)
os.environ.__class__ = _WatchedEnvironment
