"""Keeps, in a store, what a plug-in read while it made the sets or scores of a key.

What a function will read is not known before it runs, so it cannot be part of the key from the
start. Instead, a key is used only while everything in its log is unchanged. Otherwise the changes
give the next key, which has a log of its own. All processes follow one chain, so shards agree.
If a file changes back, so does the key, and the earlier sets are used again.
"""

import hashlib
import json
import os
import uuid
from pathlib import Path

from ._errors import UserError
from ._reads import Notes, Read, Source
from ._registry import Plugin


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def contents_of(source: Source) -> str:
    """A hash of what is there. A variable may hold a secret, so its value is never stored."""
    if source.kind == "variable":
        return _hash(os.environ.get(source.name))
    path = Path(source.name)
    try:
        if path.is_dir():
            return _hash(sorted(each.name for each in path.iterdir()))
        if not path.is_file():
            return "no file"
        hasher = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                hasher.update(block)
        return hasher.hexdigest()
    except OSError:
        return "unreadable"


class ReadLog:
    """`functions` are those of the plug-in."""

    def __init__(
        self, store: Path, fingerprint: str, functions: list[Notes], plugin: Plugin
    ) -> None:
        self._store, self._functions, self._plugin = store, functions, plugin
        self._home = plugin.folder
        self._name = uuid.uuid4().hex  # Each process has a file of its own, so none needs a lock.
        self._looked_at = [0] * len(functions)
        self._settled = {read for each in functions for read in each.reads if read.is_outdated()}
        self._saved: dict[Source, str] = {}
        self.key = fingerprint
        """It stands for the code, and for the present contents of what that reads."""
        while changes := self._changes():
            self.key = _hash([self.key, changes])

    def save(self) -> None:
        """Adds the reads that are new. To be called before anything is stored under the key."""
        lines = []
        for read in self._new_reads():
            contents = contents_of(read.source)
            if read.is_outdated() or self._saved.get(read.source, contents) != contents:
                contents = self._when_changing(read.source)
            if self._saved.get(read.source) != contents:
                self._saved[read.source] = contents
                lines.append(json.dumps([*self._portable(read.source), contents]) + "\n")
        if not lines:
            return
        self._folder().mkdir(parents=True, exist_ok=True)
        with (self._folder() / f"{self._name}.jsonl").open("a") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())

    def _when_changing(self, source: Source) -> str:
        """A change during a run stops its decoding. A scorer goes on, but none of it is reused."""
        if self._plugin.decodes:
            raise UserError(
                f"the {self._plugin.kind} '{self._plugin.name}' reads the {source.kind} "
                f"{source.name}, which changed during the run; run again, or give it a revision= "
                "if that change cannot matter"
            )
        return "changing"

    def _folder(self) -> Path:
        return self._store / "reads" / self.key[:32]

    def _new_reads(self) -> list[Read]:
        reads: list[Read] = []
        for i, notes in enumerate(self._functions):
            more = notes.reads[self._looked_at[i] :]
            self._looked_at[i] += len(more)
            reads += [read for read in more if read not in self._settled]
            self._settled.update(more)
        return [read for read in reads if self._is_input(read.source)]

    def _is_input(self, source: Source) -> bool:
        if any(notes.has_made(source) for notes in self._functions):
            return False
        # Results and the logs of jobs appear in these folders, so their lists always change.
        busy = [Path.cwd(), *self._store.parents]
        return source.kind != "file" or Path(source.name).absolute() not in busy

    def _portable(self, source: Source) -> tuple[str, str]:
        """A file beside the plug-in is looked for there, also in a copy of the project."""
        if source.kind == "file" and self._home and Path(source.name).is_relative_to(self._home):
            return "neighbour", str(Path(source.name).relative_to(self._home))
        return source

    def _changes(self) -> list[tuple[str, ...]]:
        """Each source in the key's log that is not as it was, with its present contents."""
        lines: set[bytes] = set()
        for file in self._folder().glob("*.jsonl"):
            # Nothing was stored after a last line that is unfinished.
            lines.update(file.read_bytes().split(b"\n")[:-1])
        changes: set[tuple[str, ...]] = set()
        for line in lines:
            try:
                kind, name, before = map(str, json.loads(line))
            except (ValueError, TypeError):
                changes.add(("a damaged line",))
                continue
            source = Source(kind, name)
            if kind == "neighbour":
                source = Source("file", str((self._home or Path()) / name))
            if (now := contents_of(source)) != before:
                changes.add((kind, name, now))
        return sorted(changes)
