"""Each recipe of the manual, as it is printed, but on a few prompts.

tests/packaging/test_wheel.py runs these on the wheel too.
"""

import json
import re
import shlex
import textwrap
from pathlib import Path

import pytest
from chat_model import write_chat_model
from support import ROOT, Run, call, json_lines, means, refused, table, write

PAGE = (ROOT / "docs/recipes.md").read_text()
RECIPES = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
FUNCTIONS = json_lines((ROOT / "configs/tasks/functions.jsonl").read_text())
SCORER = "plugins=configs/plugins/run_tests.py", "correct_by=passes"


@pytest.fixture(autouse=True)
def lab(in_scratch_folder):
    call("init", ".")


def follow(title, *settings):
    """Returns the results folder. `settings` are added to each `plan` and `run`."""
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", RECIPES[title], re.DOTALL | re.MULTILINE))
    file = write(blocks["yaml"].split()[1], blocks["yaml"])
    for line in blocks["sh"].replace("--device cuda", "--device cpu").splitlines():
        _, command, *words = shlex.split(line, comments=True)
        done = call(command, *words, *(settings if command in ("plan", "run") else []))
        assert done.out
    folder = Path("results", Path(file).stem)
    assert (folder / "report.html").exists()
    return folder


def samples_of(folder):
    return json_lines((folder / "samples.jsonl").read_text())


def test_each_recipe_has_a_test():
    source = Path(__file__).read_text()
    assert [title for title in RECIPES if f'follow("{title}"' not in source] == []


@pytest.mark.long
def test_self_consistency():
    [cell] = means(follow("Self-consistency", "limit=1")).values()
    assert 0 < cell["accuracy"] <= cell["pass_at_8"]
    assert cell["vote_at_8"] <= cell["pass_at_8"] and 2 <= cell["adaptive_samples"] <= 8


@pytest.mark.long
def test_multiple_choice():
    folder = follow("Multiple choice", "limit=32")
    assert all(cell["accuracy"] > 0.5 for cell in means(folder).values())  # Chance gives 0.25.
    assert len({row["value"] for row in table(folder / "summary_by.csv")}) == 8


@pytest.mark.long
def test_code_with_tests():
    folder = follow("Code with tests", "limit=2", "samples=2")
    assert any(sample["correct"] for sample in samples_of(folder))


@pytest.mark.long
def test_a_thinking_model_on_a_gpu():
    """A tiny random model stands in for Qwen, and the CPU for the GPU."""
    template = "{{ messages[0].content }}<think>"
    model = write_chat_model("thinker", template, context=9000)
    settings = f"model={model}", "limit=5", "samples=1", "max_new_tokens=300"
    samples = samples_of(follow("A thinking model on a GPU", *settings))
    at_once = [sample["text"] for sample in samples if sample["thinking_budget"] == 0]
    assert len(samples) == 20 and len(at_once) == 5
    assert all(text.startswith("\n</think>\n\n") for text in at_once)


@pytest.mark.long
def test_ones_own_model():
    """DistilGPT2 stands in for a model that was tuned from GPT-2."""
    from huggingface_hub import snapshot_download

    files = ["*.json", "merges.txt", "model.safetensors"]
    folder = snapshot_download("distilbert/distilgpt2", allow_patterns=files)
    Path("my-model").symlink_to(folder)
    [cell] = means(follow("Your own model", "limit=4")).values()
    assert 0 < cell["kl_per_token"] < 1


@pytest.mark.long
def test_comparing_two_models():
    gpt2, smollm2 = means(follow("Comparing two models", "limit=32")).values()
    assert smollm2["accuracy"] > gpt2["accuracy"]


def marks(prompt, record, replies):
    """Each reply is a cell of its own."""
    record = record | {"prompt_id": 1, "prompt": prompt}
    records = (record | {"cell": f"reply {i}", "text": text} for i, text in enumerate(replies))
    write("t.jsonl", "\n".join(map(json.dumps, records)))
    call("analyze", "t.jsonl", *SCORER, "--out=out", "--no-report")
    return [cell["accuracy"] == 1 for cell in means().values()]


def test_a_continuation_passes_only_if_its_function_does():
    record = FUNCTIONS[0]
    body = record["canonical_solution"]
    right = [body, f"{body}\ndef", f"{body}\nprint(1 / 0)", f"# Twice.\n{body}"]
    wrong = ["", "    return n\n", "    raise SystemExit(0)\n", "    return input()\n"]
    wrong.append("    return bytes(1 << 33) and 2 * n\n")
    assert marks(record["prompt"], record, right + wrong) == [True] * 4 + [False] * 5


def test_a_chats_reply_passes_only_if_its_last_definition_does():
    record = FUNCTIONS[0]
    good, bad = (f"def double(n):\n    return {factor} * n\n" for factor in ("TWO", 3))
    fenced = "```python\n{}```\n".format
    right = [f"Here:\n{fenced(good)}Use:\n{fenced('double(x)' + chr(10))}", good]
    right.append(f"<think>\n{fenced(bad)}</think>\n{fenced(good)}")
    right += [f"```bash\nls\n```\nThen:\n{fenced(good)}", f"# Solution\n```python\n{good}"]
    right.append("1. Write it:\n" + textwrap.indent(fenced(good), "   "))
    wrong = [fenced(good) + fenced(bad), "I cannot.", f"<think>\n{fenced(good)}"]
    prompt = "TWO = 2\n" + record["prompt"].rstrip()
    assert marks(prompt, record, right + wrong) == [True] * 6 + [False] * 3


@pytest.mark.parametrize(
    ("field", "text", "cause"),
    [
        ("prompt", "Write a function that doubles a number.", "(prompt, line 1)"),
        ("prompt", "def\N{NO-BREAK SPACE}double(n):\n", "U+00A0"),
        ("test", "def check(f):\n    assert f(1) == [1,\n", "(test, line 2)"),
        ("test", "assert double(1) == 2", "no function `check`"),
    ],
)
def test_a_record_whose_own_code_is_broken_is_refused(field, text, cause):
    record = FUNCTIONS[0] | {"prompt_id": "x", "text": "    return 2 * n\n", field: text}
    file = write("t.jsonl", json.dumps(record))
    refused("analyze", file, *SCORER, saying=["the record 'x'", cause])


@pytest.mark.long
def test_code_that_never_ends_fails():
    record = FUNCTIONS[0]
    replies = ["    while True: print(n)\n", record["canonical_solution"]]
    assert marks(record["prompt"], record, replies) == [False, True]


@pytest.mark.parametrize("settings", [[], ["chat=true"], ["chat=true", "template=Do: {prompt}"]])
def test_the_code_starts_with_the_records_own_prompt(settings):
    record = FUNCTIONS[0] | {"prompt": "TWO = 2\n", "reference": "def double(n): return TWO * n"}
    keys = {"model": str(write_chat_model("chatty")), "prompts": [record], "strategy": "reference"}
    keys |= {"plugins": ["configs/plugins/run_tests.py"], "correct_by": "passes"}
    assert [sample["correct"] for sample in Run(write("e.yaml", keys), *settings).samples] == [True]
