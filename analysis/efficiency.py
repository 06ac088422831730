"""How many ancestral samples is one sample without replacement worth?

Usage: python -m analysis.efficiency FOLDER

Shows the folder's efficiency.csv, with only the settings that vary. docs/estimators.md defines its
columns. A folder from the first release has no such table, so decodelab analyses a temporary copy.
That is the program that $DECODELAB names, or else the one that came with this package.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from .errors import AnalysisError
from .layout import varying
from .results import Results, load


def _program() -> str:
    share = Path(__file__).resolve().parents[1]
    in_checkout = share / "decodelab"
    installed = share.parent.parent / "bin" / "decodelab"
    beside = [str(path) for path in (in_checkout, installed) if path.is_file()]
    return os.environ.get("DECODELAB") or next(iter(beside), "decodelab")


def _analyze_copy(results: Results, copy: Path) -> Results:
    command = [_program(), "analyze", str(results.folder.resolve()), f"--out={copy}", "--no-report"]
    # The last analysis may have had other events than experiment.yaml has.
    if events := results.manifest.get("analysis", {}).get("events"):
        command.append(f"events={json.dumps(events, ensure_ascii=False)}")
    problem = f"{results.folder} has no efficiency.csv, and {command[0]} could not make one"
    remedy = "set DECODELAB to the path of this version's program"
    try:
        done = subprocess.run(command, capture_output=True, check=False)
    except OSError as error:
        raise AnalysisError(f"{problem}: {error.strerror}; {remedy}") from error
    if done.returncode != 0:
        raise AnalysisError(f"{problem}: {done.stderr.decode(errors='replace').strip()}")
    if not (copy / "findings.json").is_file():
        raise AnalysisError(f"{problem}, as it is too old; {remedy}")
    return load(copy)


def _read_table(results: Results) -> pd.DataFrame:
    if results.has("efficiency.csv"):
        return results.efficiency
    has_repeats = any(cell["repeats"] > 1 for cell in results.manifest["cells"])
    # A version that writes findings.json writes efficiency.csv too, wherever that is defined.
    if not has_repeats or (results.folder / "findings.json").is_file():
        return pd.DataFrame()
    with tempfile.TemporaryDirectory() as scratch:
        return _read_table(_analyze_copy(results, Path(scratch) / "copy"))


def efficiency(results: Results) -> pd.DataFrame:
    table = _read_table(results)
    if table.empty:
        return pd.DataFrame()
    settings = [n for n in varying(results.cells) if n not in ("strategy", "samples", "repeats")]
    keys = [*settings, "quantity", "samples", "estimator"]
    values = ["worth", "ci_low", "ci_high", "n"]
    values += [name for name in ("bias", "bias_se") if table[name].notna().any()]
    # Where a user's setting has the name of one of these, the table holds the setting.
    values = [name for name in values if name not in results.manifest["columns"]]
    table = table.sort_values([*keys, "strategy"], ignore_index=True)
    return table[[*keys, *values, "strategy"]]


if __name__ == "__main__":
    try:
        efficiency(load(sys.argv[1])).to_csv(sys.stdout, index=False, float_format="%.6g")
    except AnalysisError as error:
        sys.exit(f"error: {error}")
