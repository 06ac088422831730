"""A results folder as Python's users see it: data frames, figures, and a view in a notebook."""

import html
import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pandas as pd

from . import analysis
from ._errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BYTES_READ_AT_ONCE = 4 << 20
_MOST_ROWS_SHOWN = 60


def _version(path: Path) -> tuple[int, int, int] | None:
    status = path.stat() if path.is_file() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def _with_interval(mean: float, low: float, high: float) -> str:
    if math.isnan(mean):
        return ""
    return f"{mean:.3g}" if math.isnan(low) else f"{mean:.3g} [{low:.3g}, {high:.3g}]"


class Results(analysis.Results):
    """The tables of a results folder, as data frames. It can stand for the folder's path.

    The frames are `summary`, `comparisons`, `per_prompt`, `samples`, `prompts`, `cells`, `answers`,
    `selected`, `equal_cost`, `estimates`, `estimates_per_repeat` and `efficiency`. They show the
    folder as it was when this object was made.
    """

    def __init__(self, folder: Path) -> None:
        try:
            super().__init__(folder.absolute())
        except (FileNotFoundError, ValueError) as error:
            raise UserError(f"cannot open the results: {error}") from None
        # In a notebook the next run often goes to the same folder. A small file is read now, and a
        # large one later, if it is still the same.
        self._contents: dict[str, bytes] = {}
        self._versions = {}
        for path in self.folder.iterdir():
            if path.suffix not in (".csv", ".jsonl", ".txt") or not path.is_file():
                continue
            self._versions[path.name] = _version(path)
            if path.stat().st_size <= _MOST_BYTES_READ_AT_ONCE:
                self._contents[path.name] = path.read_bytes()

    def open(self, name: str) -> BinaryIO:
        if name in self._contents:
            return io.BytesIO(self._contents[name])
        if name in self._versions and _version(self.folder / name) != self._versions[name]:
            raise UserError(
                f"{self.folder / name} has been written again since these results were opened; "
                "give each run an `out` of its own, or open the folder again with dl.load"
            )
        if name not in self._versions and name.endswith((".csv", ".jsonl")):
            raise UserError(f"these results have no {name}; they have {', '.join(self._versions)}")
        return super().open(name)

    @property
    def findings(self) -> str:
        """What differs between the cells, in words."""
        return self._contents.get("findings.txt", b"").decode()

    @property
    def report(self) -> Path | None:
        """The path of report.html, if it has been drawn."""
        path = self.folder / "report.html"
        return path if path.is_file() else None

    def plot(self, name: str) -> "Figure":
        """A metric against the settings, with 95% intervals; or any other figure of the report.

        `name` is the metric's, or that of a file in figures/, such as "difference-distinct_2".
        """
        import matplotlib as mpl

        from .analysis import figures, style

        drawings = {each.name: each for each in figures.drawings(self, every_metric=True)}
        if name not in drawings:
            raise UserError(f"there is no figure {name!r}; choose from {', '.join(drawings)}")
        with mpl.rc_context():
            style.apply()
            figure = drawings[name].draw()
            figure.draw_without_rendering()  # Ticks take their style when they are first drawn.

        def as_png() -> bytes:
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=110)
            return image.getvalue()

        # A notebook knows how to show a figure only once pyplot has made one.
        vars(figure)["_repr_png_"] = as_png
        return figure

    def _overview(self) -> pd.DataFrame:
        """The metrics of `show` for each cell, with their intervals."""
        summary = self.summary
        shown = self.manifest.get("analysis", {}).get("show") or summary["metric"].unique()[:4]
        table = pd.DataFrame(index=pd.Index(self.cells["cell"]))
        for metric in shown:
            rows = summary[summary["metric"] == metric]
            texts = map(_with_interval, rows["mean"], rows["ci_low"], rows["ci_high"])
            table[metric] = pd.Series(list(texts), index=rows["cell"], dtype=object)
        return table.fillna("").rename_axis(None)

    def _where(self) -> str:
        return f"Report: {self.report}" if self.report else f"Results: {self.folder}"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        if "summary.csv" not in self._versions:
            return f"Results: {self.folder}, which has no tables yet"
        table = self._overview().to_string(max_rows=_MOST_ROWS_SHOWN)
        return f"{table}\n\n{self.findings}\n{self._where()}"

    def _repr_html_(self) -> str | None:
        if "summary.csv" not in self._versions:
            return None
        table = self._overview().to_html(max_rows=_MOST_ROWS_SHOWN)
        words = html.escape(f"{self.findings}\n{self._where()}")
        # These classes keep a notebook from taking dollar signs for mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{table}'
            f'<p style="white-space: pre-wrap">{words}</p></div>'
        )
