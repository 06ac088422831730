"""Turns figures into the bytes of files, and writes files whole."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from . import style
from .errors import AnalysisError

# Without a date, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(draw: Callable[[], Figure], formats: Sequence[str], warns: bool = False) -> list[bytes]:
    """With `warns`, it says so if the font lacks a character."""
    style.apply()
    images = []
    with warnings.catch_warnings(record=True) as caught:
        figure = draw()
        for kind in formats:
            image = io.BytesIO()
            dpi = 150 if kind == "svg" else 300
            figure.savefig(image, format=kind, dpi=dpi, metadata=_METADATA.get(kind))
            figure.set_layout_engine("none")  # Laying out is slow, and is needed only once.
            images.append(image.getvalue())
    lacks_glyphs = any(str(each.message).startswith("Glyph") for each in caught)
    if warns and lacks_glyphs and formats != ["svg"]:
        print("warning: the font lacks some characters; an SVG keeps them", file=sys.stderr)
    return images


def write_whole(path: Path, content: bytes, unfinished: Path) -> None:
    """It is written as `unfinished` first, so that `path` is never half-written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(content)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise AnalysisError(f"cannot write {path}: {error.strerror}") from error
