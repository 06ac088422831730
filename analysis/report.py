"""Writes the report: one page that opens offline, its main figures, and its table for a paper."""

import base64
import gzip
import importlib.util
import re
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from . import paper, style, views
from .display import Display
from .figures import file_name, main_drawings
from .files import render, write_whole
from .findings import answer_metric, read_findings
from .page_chart import chart_data
from .page_efficiency import efficiency_tables
from .page_samples import sample_data
from .processes import run_in_processes
from .results import Results
from .setting import describe_setting
from .table import make_table

_PAGE_BYTES = 9_700_000
_LEAST_ROOM_FOR_SAMPLES = 500_000
_MOST_CELLS = 2000
_MOST_JOBS = 8
_MOST_CHARACTERS_OF_EXPERIMENT = 200_000


def _write_figures(display: Display, jobs: int, all_figures: bool) -> list[bytes]:
    """Returns the SVG of each."""
    drawings = main_drawings(display, all_figures)
    tasks = [partial(render, drawing.draw, ["svg", "pdf"]) for drawing in drawings]
    images = run_in_processes(tasks, max(1, min(jobs, _MOST_JOBS)))
    names: list[str] = []
    for drawing, (svg, pdf) in zip(drawings, images, strict=True):
        name = file_name(drawing.name)
        names.append(f"{name}-{len(names)}" if name in names else name)
        write_whole(display.results.folder, f"figures/{names[-1]}.svg", svg)
        write_whole(display.results.folder, f"figures/{names[-1]}.pdf", pdf)
    return [svg for svg, _ in images]


def _write_unless_users(folder: Path, name: str, text: str) -> None:
    """The first release wrote no file of this name, so one that is there may be the user's."""
    path = folder / name
    if path.is_file() and paper.SIGNATURE.encode() not in path.read_bytes().partition(b"\n")[0]:
        remedy = "`decodelab table` prints the new table"
        print(f"warning: {path} is not decodelab's, so it stays; {remedy}", file=sys.stderr)
    else:
        write_whole(folder, name, text.encode())


def _plotly() -> str | None:
    """The plotly.js of the Python package, compressed and in base 64, if that is installed."""
    package = importlib.util.find_spec("plotly")  # Importing it would take longer.
    if package is None or package.origin is None:
        return None
    script = (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(script, compresslevel=4, mtime=0)).decode()


def _name(results: Results, experiment: str) -> str:
    if "name" in results.manifest:
        return str(results.manifest["name"])
    # The first release kept the name only on the first line of experiment.yaml.
    name = re.match(r'name: "(.*)"', experiment)
    return name[1] if name else results.folder.name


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
    table = make_table(display)
    if len(display.cells) < len(display.all_cells):
        note = f" These are the first {len(display.cells):,} of {len(display.all_cells):,} cells."
        table = table._replace(caption=table.caption + note)
    images = _write_figures(display, jobs, all_figures)
    _write_unless_users(results.folder, "table.tex", paper.latex(table))
    _write_unless_users(results.folder, "table.md", paper.markdown(table))

    opening = views.main_view(display, answer_metric(results))
    plotly = _plotly()
    experiment = results.text("experiment.yaml")
    parts: dict[str, Any] = {
        "name": _name(results, experiment),
        "manifest": results.manifest,
        "setting": describe_setting(display),
        "findings": read_findings(results),
        "table": table,
        "efficiency": efficiency_tables(display),
        "chart": chart_data(display, opening) if opening and plotly else None,
        "plotly": plotly,
        "picture": base64.b64encode(images[0]).decode() if images and not plotly else None,
        "colours": style.COLOURS,
        "experiment": experiment[:_MOST_CHARACTERS_OF_EXPERIMENT],
    }
    template = _template()
    room = max(_LEAST_ROOM_FOR_SAMPLES, _PAGE_BYTES - len(template.render(parts).encode()))
    samples = sample_data(display, opening and opening.metric, room)
    write_whole(results.folder, "report.html", template.render(parts, samples=samples).encode())
    return results.folder / "report.html"
