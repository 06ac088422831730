"""Results for each value of a field."""

import json
from pathlib import Path

import pytest
from support import HOSTILE, Run, call, refused, table, write

LEVELS = [10, 2, 10, 2, 2, 10, 2, 10, 2, 10, 2, 10, 3, None]
PROMPTS = [
    {
        "id": f"p{i}",
        "prompt": f"ask {i}",
        "reference": list("abcdefgh"),
        "level": level,
        "about": {"kind": "xy"[i % 2]},
    }
    for i, level in enumerate(LEVELS)
]
SWEEP = "answer: '[a-z]'\nrepeats: 4\nstrategy: [ancestral, stochastic_beam]\ntemperature: [0.3, 2]\nshow: [accuracy, distinct_2, worth_accuracy]"


def task(experiment, prompts=PROMPTS):
    return experiment(f"prompts: {json.dumps(prompts)}\n{SWEEP}")


def without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def test_each_value_has_the_numbers_of_a_run_on_its_prompts_alone(experiment):
    Run(task(experiment), "by=level,about.kind")
    summary, comparisons = table("out/summary_by.csv"), table("out/comparisons_by.csv")
    values = list(dict.fromkeys((row["field"], row["value"]) for row in summary))
    assert values == [
        *(("level", value) for value in ("2", "3", "10", "")),
        ("about.kind", "x"),
        ("about.kind", "y"),
    ]
    for level in (2, 3, 10, None):
        Run(task(experiment, [p for p in PROMPTS if p["level"] == level]), out=f"alone{level}")
        for name, rows in (("summary", summary), ("comparisons", comparisons)):
            own = [
                row for row in rows if (row["field"], row["value"]) == ("level", str(level or ""))
            ]
            alone = table(f"alone{level}/{name}.csv")
            assert (
                without(own, "field", "value", "p_adjusted") == without(alone, "p_adjusted") != []
            )

    family = [
        row for row in comparisons if (row["field"], row["metric"]) == ("level", "distinct_2")
    ]
    least = min(family, key=lambda row: float(row["p_value"]))
    assert float(least["p_adjusted"]) == pytest.approx(min(1, 8 * float(least["p_value"])))


def test_a_large_family_can_still_have_clear_differences():
    texts = (
        {"prompt_id": f"{group}-{i}", "cell": cell, "text": text, "reference": "1", "group": group}
        for group in range(120)
        for i in range(24)
        for cell, text in (("a", "1"), ("b", "2"))
    )
    call(
        "analyze",
        write("t.jsonl", "\n".join(map(json.dumps, texts))),
        "by=group",
        "--out",
        "out",
        "--no-report",
    )
    rows = [row for row in table("out/comparisons_by.csv") if row["metric"] == "accuracy"]
    assert len(rows) == 120
    assert all(float(row["p_adjusted"]) < 0.05 for row in rows)


def test_changing_it_decodes_nothing_and_leaves_no_stale_table(experiment):
    first = Run(task(experiment))
    second = Run("e.yaml", "by=level")
    assert (second.rows, second.bytes) == (0, first.bytes)
    assert "\nlevel " in second.done.out
    call("analyze", "out", "by=about.kind", "--no-report")
    assert {row["field"] for row in table("out/summary_by.csv")} == {"about.kind"}
    call("analyze", "out", "by=", "--no-report")
    assert not Path("out/summary_by.csv").exists()


def test_tables_and_figures_take_the_field_as_they_would_a_setting(experiment):
    prompts = [p | {"name": [HOSTILE, "=1+1"][i % 2]} for i, p in enumerate(PROMPTS[:12])]
    Run(task(experiment, prompts), "by=level,name", report=True)
    assert Path("out/figures/accuracy-by-level.svg").is_file()
    assert "<script>window.hacked" not in Path("out/report.html").read_text()
    assert {row["value"] for row in table("out/summary_by.csv")} == {"2", "10", HOSTILE, "'=1+1"}
    call("plot", "out", "accuracy", "--x", "level", "--out", "f.svg")
    assert "evel" in Path("f.svg").read_text()

    of_level = call("table", "out", "accuracy", "level=2", "--markdown").out
    Run(task(experiment, [p for p in prompts if p["level"] == 2]), out="alone")
    alone = call("table", "alone", "accuracy", "--markdown").out
    assert of_level.replace("\\*", "").split("\n\n")[1] == alone.replace("\\*", "").split("\n\n")[1]
    refused("plot", "out", "--x", "level", "name==1+1", saying="one field at a time")


@pytest.mark.parametrize(
    ("field", "message"),
    [("levle", "did you mean"), ("about", "such as about.kind"), ("temperature", "is a setting")],
)
def test_a_field_that_makes_no_groups_is_refused_before_any_decoding(experiment, field, message):
    refused("plan", task(experiment), f"by={field}", saying=message)
