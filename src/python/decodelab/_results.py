"""A results folder as Python's users see it: data frames, figures, and a view in a notebook."""

import contextlib
import html
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import pandas as pd

from . import analysis
from ._errors import UserError
from .analysis.by import results_for
from .analysis.display import Display
from .analysis.errors import AnalysisError
from .analysis.table import Table, make_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BYTES_READ_AT_ONCE = 4 << 20
_MOST_ROWS_SHOWN = 60


def _version(path: Path) -> tuple[int, int, int] | None:
    status = path.stat() if path.is_file() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


@contextlib.contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except AnalysisError as error:
        raise UserError(str(error)) from None


class Results(analysis.Results):
    """The tables of a results folder, as data frames. It can stand for the folder's path.

    The frames are `summary`, `comparisons`, `per_prompt`, `samples`, `prompts`, `cells`, `answers`,
    `selected`, `positions`, `equal_cost`, `estimates`, `estimates_per_repeat`, `efficiency`,
    `forks`, `summary_by` and `comparisons_by`. They show the folder as it was when this object
    was made.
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
            if path.suffix not in (".csv", ".json", ".jsonl", ".txt") or not path.is_file():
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

    def plot(
        self,
        name: str | None = None,
        *,
        x: str | None = None,
        colour: str | None = None,
        panels: str | Sequence[str] | None = None,
        width: str | float = "column",
        where: Mapping[str, object] | None = None,
    ) -> "Figure":
        """A matplotlib figure with 95% intervals. Its `savefig` writes it for a paper.

        Args:
            name: A metric; "difference-" and a metric; "quality-diversity"; or "spread-" and a
                quantity. By default it is the figure that the report opens with.
            x: A setting, a field of `by`, a metric, or "cell". For a metric such as "hit_at_K",
                also "K", "rows" or "tokens".
            colour: A setting, or "none".
            panels: Settings, or "none".
            width: "column", "page", or a number of inches.
            where: Keeps the cells with these settings, as in {"temperature": [0.5, 1]}.
        """
        import matplotlib as mpl

        from .analysis import figures, style

        with mpl.rc_context(), _as_user_errors():
            style.apply()
            figure = figures.figure(
                Display(results_for(self, where, x, colour, panels), where),
                name,
                x,
                colour,
                panels,
                width,
            )
            figure.draw_without_rendering()  # Ticks take their style when they are first drawn.
        save = figure.savefig

        def save_in_style(*arguments: Any, **options: Any) -> None:
            """Publishers refuse the fonts that matplotlib embeds by default."""
            with mpl.rc_context({"pdf.fonttype": 42, "savefig.dpi": 300}):
                save(*arguments, **options)

        def as_png() -> bytes:
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=170)
            return image.getvalue()

        # A notebook knows how to show a figure only once pyplot has made one.
        vars(figure).update(_repr_png_=as_png, savefig=save_in_style)
        return figure

    def latex(
        self, metrics: str | Sequence[str] = (), *, where: Mapping[str, object] | None = None
    ) -> str:
        """A table with intervals and marks of significance. It needs no LaTeX package.

        Args:
            metrics: Its columns; by default the metrics of `show`.
            where: As in `plot`.
        """
        from .analysis import paper

        return paper.latex(self._make_table(metrics, where))

    def markdown(
        self, metrics: str | Sequence[str] = (), *, where: Mapping[str, object] | None = None
    ) -> str:
        """The table of `latex`, in Markdown."""
        from .analysis import paper

        return paper.markdown(self._make_table(metrics, where))

    def _make_table(
        self, metrics: str | Sequence[str], where: Mapping[str, object] | None
    ) -> Table:
        with _as_user_errors():
            return make_table(
                Display(results_for(self, where), where),
                [metrics] if isinstance(metrics, str) else metrics,
            )

    def _overview(self) -> pd.DataFrame:
        """The metrics of `show` for each cell, with their intervals."""
        with _as_user_errors():
            means = Display(self).entries["means"]
        shown = self.manifest.get("analysis", {}).get("show") or list(means)[:4]
        columns = {
            metric: [" ".join(entry or []).strip() for entry in means[metric]]
            for metric in shown
            if metric in means
        }
        return pd.DataFrame(columns, index=list(self.cells["cell"]))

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
