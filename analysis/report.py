"""Puts the findings, the figures and the sample browser into one page that opens offline."""

import base64
import multiprocessing
import re
import warnings
from pathlib import Path
from typing import Any

import jinja2

from analysis import style
from analysis.browser import browser_data
from analysis.figures import Drawing, drawings
from analysis.results import Results

_FIGURE_BYTES = 5_000_000  # Of the page's 10 MB. Figures beyond it are only in figures/.


def _save(drawing: Drawing, stem: Path) -> bytes:
    style.apply()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = drawing.draw()
        figure.savefig(f"{stem}.svg", dpi=130, metadata={"Date": None})
        figure.set_layout_engine("none")  # It is laid out now, and that is the slow part.
        figure.savefig(f"{stem}.pdf", dpi=300, metadata={"CreationDate": None})
    return Path(f"{stem}.svg").read_bytes()


def _draw_all(results: Results, jobs: int) -> list[dict[str, Any]]:
    folder = results.folder / "figures"
    folder.mkdir(exist_ok=True)
    wanted = list(drawings(results))
    names: list[str] = []
    for drawing in wanted:
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", drawing.name)[:80]
        names.append(f"{name}-{len(names)}" if name in names else name)
    with multiprocessing.get_context("fork").Pool(max(1, min(jobs, 8))) as pool:
        images = pool.starmap(_save, zip(wanted, [folder / n for n in names], strict=True), 1)
    figures = [
        {"drawing": drawing, "file": name, "image": base64.b64encode(image).decode()}
        for drawing, name, image in zip(wanted, names, images, strict=True)
    ]
    room = _FIGURE_BYTES
    for figure in sorted(
        figures, key=lambda f: f["drawing"] in wanted[4:] and f["drawing"].section == "metrics"
    ):
        room -= len(str(figure["image"]))
        if room < 0:
            figure["image"] = ""
    return figures


def _findings(text: str) -> dict[str, Any]:
    """A heading ends in a colon and its findings are indented; any other line is a note."""
    groups: list[tuple[str, list[str]]] = []
    notes = []
    for line in text.splitlines():
        if line.endswith(":"):
            groups.append((line[:-1], []))
        elif line.startswith(" ") and groups:
            groups[-1][1].append(line.strip())
        else:
            notes.append(line)
    return {"groups": groups, "notes": notes}


def write_report(results: Results, jobs: int = 1) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    experiment = results.text("experiment.yaml")
    name = re.match(r'name: "(.*)"', experiment)
    page = environment.get_template("report.html").render(
        name=name[1] if name else results.folder.name,
        manifest=results.manifest,
        findings=_findings(results.text("findings.txt")),
        figures=_draw_all(results, jobs),
        browser=browser_data(results),
        experiment=experiment[:200_000],
    )
    path = results.folder / "report.html"
    unfinished = path.with_name(".report.unfinished")
    unfinished.write_text(page, encoding="utf-8")
    return unfinished.replace(path)
