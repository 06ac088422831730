"""efficiency.csv, against values worked out from each repeat's estimates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import Run

# At most 2^3 sequences exist, so the last cell draws them all.
SWEEP = """
top_k: 2
temperature: 4
max_new_tokens: 3
sweep:
  - {strategy: [arithmetic, ancestral, stochastic_beam], samples: [2, 3], repeats: 8}
  - {strategy: stochastic_beam, samples: 8, repeats: 1}
"""


def test_each_strategy_is_set_against_ancestral_sampling(experiment):
    Run(experiment(SWEEP))
    rows = pd.read_csv("out/efficiency.csv").query("quantity == 'entropy'")
    assert len(rows) == 2 * (1 + 1 + 3)
    estimates = pd.read_csv("out/estimates_per_repeat.csv").query("quantity == 'entropy'")
    values = estimates.groupby(["strategy", "samples", "estimator", "prompt_id"])["value"]
    variances, means = values.var(), values.mean()
    truth = means["stochastic_beam", 8, "unordered_set"]
    for row in rows.itertuples():
        key = (row.strategy, row.samples, row.estimator)
        own, plain = variances[key], variances["ancestral", row.samples, "mean"]
        assert row.baseline == f"ancestral samples={row.samples} repeats=8"
        assert (row.worth, row.n) == (pytest.approx(plain.sum() / own.sum()), 3)
        assert row.bias == pytest.approx((means[key] - truth).mean())
        assert row.bias_se == pytest.approx(np.sqrt(own.sum() / 8) / 3)


def test_only_a_complete_set_is_taken_for_the_truth(experiment):
    Run(experiment(SWEEP.replace("samples: 8", "samples: 5")))
    table = pd.read_csv("out/efficiency.csv")
    assert table["worth"].notna().any()
    assert table[["bias", "bias_se"]].isna().all(axis=None)


def test_a_baseline_must_be_independent_and_of_the_same_distribution(experiment):
    Run(experiment("strategy: [arithmetic, stochastic_beam]\nrepeats: 3"))
    assert not Path("out/efficiency.csv").exists()

    sweep = "[{strategy: coupled_ancestral}, {strategy: stochastic_beam, top_k: [0, 5]}]"
    Run(experiment(f"repeats: 3\nsweep: {sweep}"), out="other")
    rows = pd.read_csv("other/efficiency.csv")
    assert set(rows["cell"]) == {"coupled_ancestral", "stochastic_beam"}
    assert set(rows["baseline"]) == {"coupled_ancestral"}
