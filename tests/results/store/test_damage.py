"""A damaged results folder gives the right result or names the damage, and loses no sample."""

import hashlib
import json
import os
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, Run, call, outputs, refused, without_marks, write, write_tiny_model

DERIVED = ["samples.jsonl", "prompts.jsonl", "summary.csv", "comparisons.csv", "estimates.csv"]


def snapshot(folder):
    files = (p for p in Path(folder).rglob("*") if p.is_file() and p.name != "lock")
    return {str(p.relative_to(folder)): p.read_bytes() for p in files}


def flip(path, at, bit=0):
    content = bytearray(path.read_bytes())
    content[at] ^= 1 << bit
    write(path, bytes(content))


def stored_file():
    [path] = Path("out/store/sets").glob("*.sets")
    return path


def analyze(*arguments):
    return call("analyze", "out", "--no-report", *arguments)


@pytest.fixture(scope="module")
def original(tiny, tmp_path_factory):
    """A small run that has every kind of file. Swept prompts are copied into the store."""
    folder = tmp_path_factory.mktemp("original")
    for name in ("a", "b"):
        write(folder / f"{name}.txt", f"one\n{name}\n")
    experiment = {
        "model": str(tiny),
        "samples": 2,
        "max_new_tokens": 3,
        "record": ["prompt_logprobs", "rank"],
        "sweep": {"prompts": ["a.txt", "b.txt"], "strategy": ["ancestral", "stochastic_beam"]},
    }
    Run(write(folder / "e.yaml", experiment), out=folder / "out")
    return folder


def damaged_versions(content, chance):
    """None stands for a file that is deleted."""
    yield from [None, b""]
    if not content:
        return
    yield content[: chance.randrange(len(content))]
    yield content[: content.rfind(b"\n", 0, -1) + 1]
    flipped = bytearray(content)
    flipped[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    yield bytes(flipped)


@pytest.mark.parametrize("command", ["analyze", "run", "run the saved file"])
@pytest.mark.long
def test_any_one_file_may_be_damaged(original, command):
    whole = snapshot(original / "out")
    arguments = {
        "analyze": ["analyze", "out"],
        "run": ["run", original / "e.yaml", "--out=out"],
        "run the saved file": ["run", "out/experiment.yaml", "--out=out"],
    }[command]
    chance = random.Random(command)
    for name, content in sorted(whole.items()):
        if name.endswith((".csv", ".txt")) and "/" not in name and name != "summary.csv":
            continue  # Nothing reads the tables, so one stands for all.
        for damaged in damaged_versions(content, chance):
            shutil.rmtree("out", ignore_errors=True)
            shutil.copytree(original / "out", "out")
            Path("out", name).unlink() if damaged is None else write(f"out/{name}", damaged)
            done = call(*arguments, "--no-report", status=(0, 2))
            case = f"{name} as {damaged!r}: {done.err}"
            edited = name == "experiment.yaml" and bool(damaged)
            if done.returncode == 2:
                assert edited or Path(name).name in done.err, case
            elif not edited:
                now = snapshot("out")
                assert [now[n] for n in DERIVED] == [whole[n] for n in DERIVED], case
                assert json.loads(now["manifest.json"])["complete"], case
            if "delete it" in done.err:  # The flipped bit was in the number of the format.
                Path("out", name).unlink()
            if done.returncode == 2 or edited:
                again = Run(original / "e.yaml")
                assert (again.rows, again.bytes) == (0, outputs(original / "out")), case


@pytest.mark.parametrize("name", ["samples.jsonl", "prompts.jsonl", "manifest.json"])
def test_without_a_store_damage_is_named_before_anything_is_written(original, name):
    content = (original / "out" / name).read_bytes()
    for damaged in damaged_versions(content, random.Random(name)):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree(original / "out", "out", ignore=shutil.ignore_patterns("store"))
        Path("out", name).unlink() if damaged is None else write(f"out/{name}", damaged)
        before = snapshot("out")
        refused("analyze", "out", "--no-report", saying=name)
        assert snapshot("out") == before


def test_a_folder_without_its_store_is_imported_once(original):
    shutil.copytree(original / "out", "out", ignore=shutil.ignore_patterns("store"))
    assert not analyze().err
    imported = snapshot("out/store")
    assert stored_file().stat().st_size > 0
    analyze("answer=.")
    assert outputs("out") != outputs(original / "out")
    analyze()
    assert snapshot("out/store") == imported
    now, whole = snapshot("out"), snapshot(original / "out")
    assert [now[name] for name in DERIVED] == [whole[name] for name in DERIVED]


def test_an_earlier_import_does_not_replace_other_samples(experiment):
    """The same experiment gives slightly different samples on another kind of CPU."""
    first = Run(experiment())
    shutil.rmtree("out/store")
    analyze()
    other = first.bytes[0].replace(b'"text":"', b'"text":"!')
    write("out/samples.jsonl", other)
    del first.manifest["checksum"]
    first.manifest["files"]["samples_sha256"] = hashlib.sha256(other).hexdigest()
    write("out/manifest.json", first.manifest)
    analyze()
    assert outputs("out")[0] == other


@pytest.mark.parametrize("shard", ["0/1", "1/2"])
def test_swept_lists_are_paired_alike_without_the_store(experiment, shard):
    write("a.json", [{"id": name, "prompt": name} for name in "wxyz"])
    write("d.json", [{"id": name, "prompt": name} for name in "wzyx"])
    write("b.txt", "one\ntwo\none\nfour\n")
    write("c.txt", "two\ntwo\nsix\none\nfour\n")
    file = experiment("sweep: {prompts: [a.json, b.txt, c.txt, d.json]}")
    call("run", file, f"--shard={shard}", "--out=out")
    analyze()
    before = snapshot("out")
    shutil.rmtree("out/store")
    analyze()
    now = snapshot("out")
    assert [now[name] for name in DERIVED] == [before[name] for name in DERIVED]
    assert json.loads(now["manifest.json"])["complete"] == (shard == "0/1")


def test_sets_with_no_samples_are_imported(experiment):
    first = Run(experiment("constraint: '[ab]{3}'\nstrategy: astar\nmax_rows: 1"))
    assert not first.samples
    shutil.rmtree("out/store")
    analyze()
    assert outputs("out") == first.bytes


def test_line_ends_from_windows_are_no_damage(original):
    shutil.copytree(original / "out", "out", ignore=shutil.ignore_patterns("store"))
    for name in ("samples.jsonl", "prompts.jsonl", "manifest.json", "experiment.yaml"):
        write(f"out/{name}", Path("out", name).read_bytes().replace(b"\n", b"\r\n"))
    analyze()
    assert outputs("out")[1] == outputs(original / "out")[1]


@pytest.mark.parametrize("lost", ["store/sets", "one bit"])
def test_samples_that_the_store_has_lost_are_analysed_and_restored(experiment, lost):
    first = Run(experiment("record: [prompt_logprobs, top_logprobs, rank]"))
    flip(stored_file(), -50) if lost == "one bit" else shutil.rmtree("out/store/sets")
    assert "damaged" in analyze().err
    assert outputs("out") == first.bytes
    Path("out/samples.jsonl").unlink()
    again = Run("e.yaml")
    assert (again.rows, again.bytes, again.prompts) == (0, first.bytes, first.prompts)
    assert "warning" not in again.done.err


@pytest.mark.parametrize("offset", [0, 17, 20, 24, 60], ids=["key", "size", "crc", "start", "body"])
def test_a_bad_record_costs_only_itself_and_is_named_until_it_is_redone(experiment, offset):
    first = Run(experiment("repeats: 3"))
    Path("out/samples.jsonl").unlink()
    path = stored_file()
    flip(path, path.read_bytes().index(b"\n") + 1 + offset)
    damaged = path.read_bytes()
    assert json.loads(call("plan", "e.yaml", "--out=out", "--json").out)["sets_left"] == 1
    assert "1 of 9 sets is missing" in analyze().err
    again = Run("e.yaml")
    assert f"{path.name} is damaged" in again.done.err
    assert again.bytes == first.bytes
    assert "warning" not in Run("e.yaml").done.err + analyze().err
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("how", [[], ["--shard=0/2"]])
def test_the_only_copy_of_the_samples_is_not_replaced(experiment, how):
    first = Run(experiment())
    shutil.rmtree("out/store")
    for _ in range(2):  # An analysis in between imports the samples, but not their index.
        refused("run", "e.yaml", "seed=3", "--out=out", *how, saying=["only copy", "--out"])
        assert outputs("out") == first.bytes
        analyze()
    assert Run("e.yaml").rows == 0  # The remedy that the message gives.
    Run("e.yaml", "seed=3")
    again = Run("e.yaml")
    assert (again.rows, again.bytes) == (0, first.bytes)


def test_other_weights_and_other_analyses_do_not_replace_the_only_copy(experiment):
    Run(experiment(), "seed=3", out="other")
    first = Run(experiment(f"model: {write_tiny_model('m')}"))
    shutil.rmtree("out/store")
    refused("analyze", "other", "--out=out", saying="only copy")
    write_tiny_model("m", layer_norm_epsilon=0.1)
    refused("run", "e.yaml", "--out=out", saying="only copy")
    assert outputs("out") == first.bytes


def test_a_shard_of_another_experiment_marks_the_folder_incomplete(experiment):
    first = Run(experiment())
    call("run", "e.yaml", "--shard=0/2", "--out=out")
    assert outputs("out") == first.bytes
    call("run", "e.yaml", "seed=3", "--shard=0/2", "--out=out")
    assert not json.loads(Path("out/manifest.json").read_text())["complete"]
    assert not [name for name in DERIVED if Path("out", name).exists()]


@pytest.mark.parametrize("analysed", [False, True])
def test_shards_without_their_index_are_not_taken_for_all_there_is(experiment, analysed):
    call("run", experiment(), "--shard=0/2", "--out=out")
    if analysed:
        analyze()
    call("run", "e.yaml", "--shard=1/2", "--out=out")
    [index] = Path("out/store/layouts").iterdir()
    index.unlink()
    done = call("analyze", "out", "--no-report", status=0 if analysed else 2)
    assert "index of this experiment is missing from out/store/layouts" in done.err
    assert Run("e.yaml").rows == 0


def test_scores_in_a_prompt_file_are_not_taken_for_stored_ones(experiment):
    Run(experiment("record: prompt_logprobs"), out="a")
    other = [f"model={write_tiny_model('m', layer_norm_epsilon=0.1)}", "prompts=a/prompts.jsonl"]
    call("run", "e.yaml", *other, "--shard=0/2", "--out=out")
    assert "damaged" not in analyze().err + analyze().err
    assert Run("e.yaml", *other).prompts == Run("e.yaml", *other, out="fresh").prompts


def test_truncated_prompts_of_several_lists_are_restored_to_their_own_cells(experiment):
    write("a.txt", "one")
    write("b.txt", "two\n" + "abcde" * 10)
    sweep = "sweep: {prompts: [a.txt, b.txt], max_new_tokens: [20, 6]}"
    first = Run(experiment(f"truncate: left\nrecord: prompt_logprobs\n{sweep}"))
    call("score", "out")
    shutil.rmtree("out/store/sets")
    again = Run("e.yaml")
    assert (again.rows, again.prompts) == (0, first.prompts)


def test_a_damaged_folder_is_not_copied_over_a_whole_one(experiment):
    Run(experiment())
    shutil.rmtree("out/store")
    for _ in range(2):
        analyze("--out=other")
    before = snapshot("other")
    flip(Path("out/prompts.jsonl"), 20)
    refused("analyze", "out", "--out=other", saying="only copy")
    assert snapshot("other") == before


@pytest.mark.parametrize("command", [["analyze", "out"], ["run", "e.yaml", "seed=1", "--out=out"]])
def test_what_a_user_added_to_the_samples_is_kept(experiment, command):
    edited = Run(experiment()).bytes[0].replace(b"}\n", b',"rating":5}\n')
    write("out/samples.jsonl", edited)
    messages = call(*command, "--no-report").err
    [copy] = Path("out/store/changed").iterdir()
    assert copy.read_bytes() == edited
    assert messages.count(copy.name) == 1


def test_tables_are_not_emptied_when_no_sample_is_left(experiment):
    Run(experiment())
    shutil.rmtree("out/store/sets")
    Path("out/samples.jsonl").unlink()
    before = snapshot("out")
    refused("analyze", "out", saying="nothing to analyse")
    assert snapshot("out") == before


def test_damaged_tokens_are_not_shown_in_the_report(experiment):
    Run(experiment())
    [path] = Path("out/store/tokenizers").iterdir()
    whole = path.read_bytes()
    flip(path, 0)
    assert path.name in analyze().err
    assert not path.exists()
    Run("e.yaml")
    assert path.read_bytes() == whole


def test_what_killed_writers_left_is_swept(experiment):
    Run(experiment())
    for folder in ("", "store/sets", "store/layouts", "store/invocations", "store/tokenizers"):
        os.utime(write(Path("out", folder, ".0123.unfinished"), "half"), (0, 0))
    analyze()
    assert not list(Path("out").rglob("*.unfinished"))


class TestFolderOfTheFirstRelease:
    """It has no checksums."""

    @pytest.fixture(autouse=True)
    def copy(self):
        shutil.copytree(ROOT / "tests/data/format-1", "out")

    @pytest.mark.parametrize("lines", [0, 1, 2])
    def test_a_cut_index_is_named(self, lines):
        [path] = Path("out/store/layouts").iterdir()
        write(path, "".join(path.read_text().splitlines(keepends=True)[:lines]))
        before = snapshot("out")
        refused("analyze", "out", saying=f"{path.name} is damaged")
        assert snapshot("out") == before

    @pytest.mark.parametrize("lines", [0, 4, 10, 11])
    def test_cut_samples_are_named(self, lines):
        shutil.rmtree("out/store")
        path = Path("out/samples.jsonl")
        write(path, b"".join(path.read_bytes().splitlines(keepends=True)[:lines]))
        refused("analyze", "out", saying="samples.jsonl is damaged")

    @pytest.mark.parametrize("key", ["models", "input"])
    def test_a_manifest_that_makes_no_index_is_named(self, key):
        shutil.rmtree("out/store")
        manifest = json.loads(Path("out/manifest.json").read_text())
        if key == "models":
            manifest["models"] = []
        else:
            manifest["cells"][0]["input"] = 10**12
        write("out/manifest.json", manifest)
        refused("analyze", "out", saying="manifest.json is damaged")

    def test_a_search_that_was_cut_short_is_not_restored(self):
        shutil.rmtree("out/store/sets")
        manifest = json.loads(Path("out/manifest.json").read_text())
        write("out/manifest.json", manifest | {"complete": False})
        path = Path("out/samples.jsonl")
        write(path, b"".join(path.read_bytes().splitlines(keepends=True)[:7]))
        refused("analyze", "out", saying="samples.jsonl is damaged")

    def test_a_shard_of_the_same_experiment_removes_nothing(self, tmp_path, monkeypatch):
        write_tiny_model(f"hub/models--lab--tiny/snapshots/{'c0' * 20}")
        write("hub/models--lab--tiny/refs/main", "c0" * 20)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        samples = Path("out/samples.jsonl").read_bytes()
        done = call("run", "out/experiment.yaml", "--shard=0/2", "--out=out", "--offline")
        assert "0 model rows" in done.out
        assert Path("out/samples.jsonl").read_bytes() == samples

    @pytest.mark.parametrize("lost", ["store", "store/sets"])
    def test_it_opens_and_resumes_without(self, lost):
        samples = Path("out/samples.jsonl").read_bytes()
        shutil.rmtree(f"out/{lost}")
        analyze()
        assert without_marks("out/samples.jsonl") == samples
        assert Run("out/experiment.yaml", f"model={write_tiny_model('m')}").rows == 0
