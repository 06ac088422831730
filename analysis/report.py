"""Puts the findings, the figures and the sample browser into one page that opens offline."""

import base64
import io
import json
import re
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from . import style
from .browser import browser_data
from .errors import AnalysisError
from .figures import Drawing, drawings
from .processes import run_in_processes
from .results import Results

_FIGURE_BYTES = 5_000_000  # Of the page's 10 MB. Figures beyond it are only in figures/.
_MOST_JOBS = 8
_ALWAYS_SHOWN = 4  # The page shows this many metrics at once, and the others on request.


@dataclass
class _PageFigure:
    drawing: Drawing
    file: str  # Its name in figures/, without an extension.
    image: str  # The SVG in base 64; empty if the page has no room for it.


def _write_whole(folder: Path, name: str, content: bytes) -> None:
    """Whatever goes wrong, no half-written file is left under `name`."""
    unfinished = folder / ".report.unfinished"
    path = folder / name
    try:
        path.parent.mkdir(exist_ok=True)
        unfinished.write_bytes(content)
        unfinished.replace(path)
    except OSError as error:
        raise AnalysisError(f"cannot write {path}: {error.strerror}") from error
    finally:
        unfinished.unlink(missing_ok=True)


def _render(drawing: Drawing) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF."""
    style.apply()
    svg, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = drawing.draw()
        figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None})
        figure.set_layout_engine("none")  # Laying out is the slow part, and is needed only once.
        figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def _file_names(wanted: list[Drawing]) -> list[str]:
    names: list[str] = []
    for drawing in wanted:
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", drawing.name)[:80]
        names.append(f"{name}-{len(names)}" if name in names else name)
    return names


def _fit_page(figures: list[_PageFigure]) -> None:
    """Drops the images that do not fit. Metrics that are shown only on request are first to go."""
    metrics = [figure for figure in figures if figure.drawing.section == "metrics"]
    others = [figure for figure in figures if figure.drawing.section != "metrics"]
    by_priority = metrics[:_ALWAYS_SHOWN] + others + metrics[_ALWAYS_SHOWN:]
    room = _FIGURE_BYTES
    for figure in by_priority:
        room -= len(figure.image)
        if room < 0:
            figure.image = ""


def _draw_all(results: Results, jobs: int) -> list[_PageFigure]:
    wanted = list(drawings(results))
    tasks = [partial(_render, drawing) for drawing in wanted]
    images = run_in_processes(tasks, max(1, min(jobs, _MOST_JOBS)))
    figures = []
    for drawing, name, (svg, pdf) in zip(wanted, _file_names(wanted), images, strict=True):
        _write_whole(results.folder, f"figures/{name}.svg", svg)
        _write_whole(results.folder, f"figures/{name}.pdf", pdf)
        figures.append(_PageFigure(drawing, name, base64.b64encode(svg).decode()))
    _fit_page(figures)
    return figures


def _findings(results: Results) -> dict[str, Any]:
    """A folder from the first release has only findings.txt, which the page shows as it is."""
    path = results.folder / "findings.json"
    if not path.is_file():
        return {"text": results.text("findings.txt")}
    try:
        findings = json.loads(path.read_bytes())
        return {key: findings[key] for key in ("groups", "notes", "warnings")}
    except (ValueError, KeyError, TypeError) as error:
        raise AnalysisError(f"{path} is damaged; `decodelab analyze` writes it again") from error


def _title(results: Results, experiment: str) -> str:
    if "name" in results.manifest:
        return str(results.manifest["name"])
    # The first release kept the name only on the first line of experiment.yaml.
    name = re.match(r'name: "(.*)"', experiment)
    return name[1] if name else results.folder.name


def write_report(results: Results, jobs: int = 1) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    experiment = results.text("experiment.yaml")
    page = environment.get_template("report.html").render(
        name=_title(results, experiment),
        manifest=results.manifest,
        findings=_findings(results),
        figures=_draw_all(results, jobs),
        always_shown=_ALWAYS_SHOWN,
        browser=browser_data(results),
        experiment=experiment[:200_000],
    )
    _write_whole(results.folder, "report.html", page.encode())
    return results.folder / "report.html"
