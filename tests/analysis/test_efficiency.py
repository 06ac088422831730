"""efficiency.csv and analysis.efficiency, against values worked out from each repeat's estimates."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import PROGRAM, ROOT, Run, call

import analysis
from analysis.efficiency import efficiency

# At most 2^3 sequences exist, so the last cell draws them all.
SWEEP = """
top_k: 2
temperature: 4
max_new_tokens: 3
sweep:
  - {strategy: [arithmetic, ancestral, stochastic_beam], samples: [2, 3], repeats: 8}
  - {strategy: stochastic_beam, samples: 8, repeats: 1}
"""
COLUMNS = ["quantity", "samples", "estimator", "worth", "ci_low", "ci_high", "n"]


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

    frame = efficiency(analysis.load("out"))
    assert list(frame.columns) == [*COLUMNS, "bias", "bias_se", "strategy"]
    assert sorted(frame.query("quantity == 'entropy'")["worth"]) == pytest.approx(
        sorted(rows["worth"])
    )


def test_only_a_complete_set_is_taken_for_the_truth(experiment):
    Run(experiment(SWEEP.replace("samples: 8", "samples: 5")))
    assert list(efficiency(analysis.load("out")).columns) == [*COLUMNS, "strategy"]


def test_a_baseline_must_be_independent_and_of_the_same_distribution(experiment):
    Run(experiment("strategy: [arithmetic, stochastic_beam]\nrepeats: 3"))
    assert not Path("out/efficiency.csv").exists()
    assert efficiency(analysis.load("out")).empty

    sweep = "[{strategy: coupled_ancestral}, {strategy: stochastic_beam, top_k: [0, 5]}]"
    Run(experiment(f"repeats: 3\nsweep: {sweep}"), out="other")
    rows = pd.read_csv("other/efficiency.csv")
    assert set(rows["cell"]) == {"coupled_ancestral", "stochastic_beam"}
    assert set(rows["baseline"]) == {"coupled_ancestral"}


def test_a_folder_without_the_table_is_analysed_in_a_copy(experiment):
    Run(experiment(SWEEP))
    call("analyze", "out", f"events={json.dumps({'low': '[a-z]'})}", "--no-report")
    expected = efficiency(analysis.load("out")).to_csv(index=False, float_format="%.6g")
    assert "event:low" in expected
    for name in ("efficiency.csv", "findings.json"):  # The first release wrote neither.
        Path("out", name).unlink()
    shutil.copytree("out", "before")

    environment = {"PYTHONPATH": str(ROOT), "DECODELAB": PROGRAM}
    done = call("-B", "-m", "analysis.efficiency", "out", program=sys.executable, env=environment)
    assert done.out == expected
    call("-r", "before", "out", program="diff")
