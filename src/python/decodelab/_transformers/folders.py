"""Shows transformers and peft a model's folder as we have read it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def linked(folder: str, left_out: str = "") -> Iterator[str]:
    """A folder of links to its files. The configurations are copies without a byte-order mark."""
    with tempfile.TemporaryDirectory() as links:
        for path in Path(folder).absolute().iterdir():
            if path.name == left_out:
                continue
            if path.name.endswith("config.json"):
                Path(links, path.name).write_text(path.read_text("utf-8-sig"), "utf-8")
            else:
                Path(links, path.name).symlink_to(path)
        yield links
