"""Writes the report's files into a results folder, without losing any file of the user's.

A file is ours to replace only while it has the hash that the manifest lists under `written`.
src/decodelab/results/store/own_files.h holds the tables to the same rule.
"""

import hashlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path

from .files import write_whole

_UNFINISHED = ".report.unfinished"  # The program removes it if this process is killed.
_PAGE = "report.html"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _with_checksum(hashes: dict[str, str]) -> dict[str, str]:
    """As WithChecksum in src/decodelab/results/store/checksum.h."""
    text = json.dumps(hashes, separators=(",", ":"), ensure_ascii=False)
    return hashes | {"checksum": _hash(text.encode())[:16]}


def _make_way(folder: Path, name: str, new: bytes, listed: Mapping[str, str] | None) -> bool:
    """Whether the new file may take this name. What was there is set aside if it might be lost.

    Formats 1 and 2 have no list, so any file there may be an outdated one of ours.
    """
    path = folder / name
    if not path.is_file():
        return True
    old = path.read_bytes()
    if old == new or _hash(old) == (listed or {}).get(name):
        return True
    if name != _PAGE and listed is not None:
        command = "table" if name.startswith("table.") else "plot"
        remedy = f"remove it to get the new one, or use `decodelab {command}`"
        print(f"warning: {path} is yours, or was edited, so it stays; {remedy}", file=sys.stderr)
        return False
    kept = folder / "store" / "changed" / f"{path.stem}-{_hash(old)[:12]}{path.suffix}"
    kept.parent.mkdir(parents=True, exist_ok=True)
    path.replace(kept)
    print(f"warning: {path} may have been edited, and is kept as {kept}", file=sys.stderr)
    return True


def write_own_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """`contents` is by path in the folder. A manifest that has no list is left as it is."""
    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    listed = manifest.get("written")
    written = {}
    try:
        for name, content in contents.items():
            if _make_way(folder, name, content, listed):
                write_whole(folder / name, content, folder / _UNFINISHED)
                written[name] = _hash(content)
    finally:
        if listed is not None and not written.items() <= listed.items():
            listed.pop("checksum", None)
            manifest["written"] = _with_checksum(listed | written)
            text = json.dumps(manifest, indent=1, ensure_ascii=False) + "\n"
            write_whole(folder / "manifest.json", text.encode(), folder / _UNFINISHED)
