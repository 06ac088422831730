"""Writes the report: one page that opens offline, its main figures, and its table for a paper."""

import base64
import gzip
import importlib.util
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from . import paper, style, upgrade, views
from .by import Breakdown, fields_of
from .display import Display
from .figures import Drawing, drawings_by, file_name, main_drawings
from .files import render
from .findings import answer_metric, read_findings
from .own_files import write_own_files
from .page_chart import chart_data
from .page_efficiency import efficiency_tables
from .page_samples import sample_data
from .processes import run_in_processes
from .results import Results
from .setting import describe_setting
from .table import Table, make_table

_PAGE_BYTES = 9_700_000
_LEAST_ROOM_FOR_SAMPLES = 500_000
_MOST_CELLS = 2000
_MOST_CELLS_OF_BREAKDOWNS = 600
_MOST_JOBS = 8
_MOST_CHARACTERS_OF_EXPERIMENT = 200_000


def _draw_figures(drawings: list[Drawing], jobs: int) -> tuple[dict[str, bytes], list[bytes]]:
    """The files by their path in the folder, and the SVG of each drawing."""
    tasks = [partial(render, drawing.draw, ["svg", "pdf"]) for drawing in drawings]
    images = list(run_in_processes(tasks, max(1, min(jobs, _MOST_JOBS))))
    files: dict[str, bytes] = {}
    for number, (drawing, (svg, pdf)) in enumerate(zip(drawings, images, strict=True)):
        stem = f"figures/{file_name(drawing.name)}"
        if f"{stem}.svg" in files:
            stem += f"-{number}"
        files |= {f"{stem}.svg": svg, f"{stem}.pdf": pdf}
    return files, [svg for svg, _ in images]


def _make_table(display: Display) -> Table:
    table = make_table(display)
    if len(display.cells) == len(display.all_cells):
        return table
    note = f" These are the first {len(display.cells):,} of {len(display.all_cells):,} cells."
    return table._replace(caption=table.caption + note)


def _make_breakdowns(results: Results, jobs: int) -> tuple[dict[str, bytes], list[dict[str, Any]]]:
    """The files of their figures, and a section of the page for each field of `by`."""
    fields = fields_of(results)
    files: dict[str, bytes] = {}
    sections = []
    for field in fields:
        most_cells = max(1, _MOST_CELLS_OF_BREAKDOWNS // len(fields))
        display = Display(Breakdown(results, field), most_cells=most_cells)
        own_files, pictures = _draw_figures(
            drawings_by(display, field, answer_metric(results)), jobs
        )
        files |= own_files
        picture = base64.b64encode(pictures[0]).decode() if pictures else None
        sections.append({"field": field, "table": _make_table(display), "picture": picture})
    return files, sections


def _plotly() -> str | None:
    """The plotly.js of the Python package, compressed and in base 64, if that is installed."""
    package = importlib.util.find_spec("plotly")  # Importing it would take longer.
    if package is None or package.origin is None:
        return None
    script = (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(script, compresslevel=4, mtime=0)).decode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters["capitalised"] = style.capitalised
    environment.filters["shell_quoted"] = shlex.quote
    return environment.get_template("report.html")


def write_report(results: Results, jobs: int = 1, all_figures: bool = False) -> Path:
    display = Display(results, most_cells=_MOST_CELLS)
    table = _make_table(display)
    figures, pictures = _draw_figures(main_drawings(display, all_figures), jobs)
    picture = pictures[0] if pictures else None
    figures_by, breakdowns = _make_breakdowns(results, jobs)
    tables = {"table.tex": paper.latex(table).encode(), "table.md": paper.markdown(table).encode()}
    write_own_files(results.folder, figures_by | figures | tables)

    opening = views.main_view(display, answer_metric(results))
    plotly = _plotly()
    experiment = results.text("experiment.yaml")
    # The file itself has absolute paths, and every field of the prompts' records.
    shown_experiment = results.manifest.get("analysis", {}).get("experiment", "")
    parts: dict[str, Any] = {
        "name": upgrade.name(results),
        "manifest": results.manifest,
        "setting": describe_setting(display),
        "findings": read_findings(results),
        "table": table,
        "breakdowns": breakdowns,
        "efficiency": efficiency_tables(display),
        "chart": chart_data(display, opening) if opening and plotly else None,
        "plotly": plotly,
        "picture": base64.b64encode(picture).decode() if picture and not plotly else None,
        "colours": style.COLOURS,
        "has_experiment": bool(experiment),
        "experiment": shown_experiment[:_MOST_CHARACTERS_OF_EXPERIMENT],
    }
    template = _template()
    room = max(_LEAST_ROOM_FOR_SAMPLES, _PAGE_BYTES - len(template.render(parts).encode()))
    samples = sample_data(display, opening and opening.metric, room)
    page = template.render(parts, samples=samples)
    write_own_files(results.folder, {"report.html": page.encode()})
    return results.folder / "report.html"
