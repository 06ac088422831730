"""The worked example, which adds one of each kind of plug-in from outside."""

import shutil
from pathlib import Path

from support import PROGRAM, ROOT, Run, call, json_lines, table

EXAMPLE = Path(PROGRAM).with_name("decodelab_example")


def test_it_is_short_listed_conformant_and_swept(tiny):
    assert len((ROOT / "docs/example/main.cc").read_text().splitlines()) < 60
    assert "best_of" in call("list", "strategies", program=EXAMPLE).out
    assert call("check", "best_of", "draws=3", program=EXAMPLE).out.count("ok") == 5
    run = Run(ROOT / "docs/example/sweep.yaml", f"model={tiny}", "eos_bonus=0,99", program=EXAMPLE)
    assert {s["draws"] for s in run.samples} == {None, 2, 8}
    assert {s["finish"] for s in run.samples if s["eos_bonus"] == 99} == {"eos"}
    assert "commas" in {row["metric"] for row in table("out/summary.csv")}


def test_its_scorer_and_selector_choose_samples(experiment):
    file = experiment("strategy: stochastic_beam\nselect: [best, heaviest]\nselect_by: brevity")
    samples = Run(file, program=EXAMPLE).samples
    chosen = json_lines(Path("out/selected.jsonl").read_text())
    assert len(chosen) == 6
    for line in chosen:
        column = {"best": "brevity", "heaviest": "sampler_logprob"}[line["selector"]]
        own = [s for s in samples if s["prompt_id"] == line["prompt_id"]]
        assert line["text"] == max(own, key=lambda s, column=column: s[column])["text"]


def test_a_rebuilt_program_redoes_only_its_own_strategies(experiment):
    program = Path(shutil.copy(EXAMPLE, "mylab")).resolve()
    Run(experiment("strategy: [ancestral, best_of]"), program=program)
    with program.open("ab") as file:
        file.write(b"rebuilt")
    assert Run(experiment(), program=program).rows == 0
    assert Run(experiment("strategy: best_of"), program=program).rows > 0
