"""How many ancestral samples is one sample without replacement worth?

Usage: python -m analysis.efficiency FOLDER

A plain mean's variance falls as 1/k, so the worth is the ratio of its variance to another
estimator's at the same settings. Variances are over repeats, and are summed over prompts. The
interval is a 95% percentile bootstrap over prompts. Where a cell draws every sequence that
exists, `bias` is the mean distance from that truth, with its standard error.
"""

import sys

import numpy as np
import pandas as pd

from analysis.layout import varying
from analysis.results import Results, load
from analysis.style import groups

_RESAMPLES = 9999


def efficiency(results: Results) -> pd.DataFrame:
    table = results.estimates
    table = table[~table["estimator"].str.endswith("_bound")]
    others = [n for n in varying(results.cells) if n not in ("strategy", "samples", "repeats")]
    rows = []
    for _, part in groups(table, [*others, "quantity"]):
        exact = part[(part["n"] == 1) & (part["estimator"] == "unordered_set")]
        truth = exact.set_index("prompt_id")["mean"]
        for _, cell in groups(part[part["n"] > 1], ["samples", "estimator"]):
            first = cell.iloc[0]
            plain = part[(part["estimator"] == "mean") & (part["samples"] == first["samples"])]
            pairs = cell.merge(plain, on="prompt_id", suffixes=("", "_plain"))
            own, base = pairs["sd"].to_numpy() ** 2, pairs["sd_plain"].to_numpy() ** 2
            if base.sum() == 0 or own.sum() == 0:
                continue
            picks = np.random.default_rng(0).integers(len(own), size=(_RESAMPLES, len(own)))
            ratios = base[picks].sum(axis=1) / np.maximum(own[picks].sum(axis=1), 1e-300)
            low, high = np.quantile(ratios, [0.025, 0.975])
            row = first[[*others, "quantity", "samples", "estimator"]].to_dict()
            row |= {"worth": base.sum() / own.sum(), "ci_low": low, "ci_high": high, "n": len(own)}
            if not truth.empty:
                row["bias"] = (cell.set_index("prompt_id")["mean"] - truth).mean()
                row["bias_se"] = np.sqrt((own / first["n"]).sum()) / len(own)
            rows.append(row)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    efficiency(load(sys.argv[1])).to_csv(sys.stdout, index=False, float_format="%.6g")
