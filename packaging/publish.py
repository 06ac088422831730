"""Copies what is worth keeping of results/NAME to results/published/NAME.

That is its tables over prompts, its findings and a few figures. The samples are too large, and the
report holds the code of its plotting library. The copy can be loaded, and a report drawn from it.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

FILES = ["summary.csv", "comparisons.csv", "equal_cost.csv", "efficiency.csv"]
FILES += ["findings.txt", "findings.json", "entries.json", "table.md", "table.tex"]
# By study, its figures, as `decodelab plot` names them.
FIGURES = {
    "reasoning-replacement": ["hit-against-tokens"],
    "reasoning-cost": ["accuracy-against-tokens"],
    "distinct-answers": ["hit-against-rows", "hit-against-tokens"],
    "masking": ["text_distance", "token_distance"],
    "power": ["difference-accuracy", "text_distance"],
    "without-replacement": ["duplicate_rate", "difference-distinct_2"],
    "estimators-enumerable": ["spread-entropy"],
    "estimators-open": ["worth_entropy"],
    "quality-diversity": ["quality-diversity"],
    "degeneration": ["loop_rate"],
}


def copy_manifest(source: Path, target: Path) -> None:
    """Without the account of each run, which names files on the machine that made it."""
    manifest = json.loads(source.read_text(encoding="utf-8"))
    last = manifest["invocations"][-1]
    manifest["invocations"] = [{key: last[key] for key in ("experiment", "prompts")}]
    for key in ("checksum", "work"):
        del manifest[key]
    target.write_text(json.dumps(manifest, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def publish(name: str) -> None:
    source, target = Path("results", name), Path("results/published", name)
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for file in FILES:
        if (source / file).is_file():
            shutil.copy(source / file, target)
    copy_manifest(source / "manifest.json", target / "manifest.json")
    for figure in FIGURES.get(name, []):
        # The SVG is for the manual, and the PDF for a paper.
        for suffix, width in (("svg", "page"), ("pdf", "column")):
            flags = [f"--width={width}", f"--out={target / figure}.{suffix}"]
            subprocess.run(["./decodelab", "plot", source, figure, *flags], check=True)


if __name__ == "__main__":
    publish(sys.argv[1])
