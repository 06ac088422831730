"""Which stored sets a Python function may reuse, and what an exception or Ctrl-C keeps."""

import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest
from support import Run, long_experiment, outputs, tiny_tensors, write, write_tiny_model

import decodelab as dl

CELL = """
import dataclasses, functools, math, re, typing
import numpy as np
import decodelab as dl
import helpers

SCALE, UNUSED = 1.0, 1
WORDS = {"a", "b", "c"}
ROW = np.arange(260.0)
PATTERN = re.compile("a+")
calls = []

@dataclasses.dataclass
class Shift:
    amount: float
    @property
    def doubled(self): return 2 * self.amount
SHIFT = Shift(1.5)

class Schema(typing.TypedDict):
    kind: typing.Literal["first"]

class Memo:
    @functools.cache
    def __call__(self): return 11
__PRIVATE = Memo()

@functools.cache
def cached(value): return value + 0.25

def make(captured):
    def inner(): return captured
    return inner
INNER = make(3)

@dl.transform(default=0.0)
def tilt(logits, value, history, steep=1):
    import inner_import
    from package import part
    calls.append(1)  # A comment.
    logits[0] += value * steep * SCALE * len(WORDS) * ROW[1] * SHIFT.doubled * cached(1) * INNER()
    logits[1] += sum(helpers.bias() * n for n in range(2)) + bool(PATTERN.match("a")) + inner_import.X
    logits[2] += __PRIVATE() + part.value() + len(Schema.__annotations__)
"""
FILES = {
    "helpers.py": "def bias(): return 0.5",
    "inner_import.py": "X = 7",
    "package/__init__.py": "",
    "package/deep.py": "Y = 12",
    "package/part.py": "def value():\n from .deep import Y\n return Y",
}


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    """Runs CELL as a notebook would, with `old` replaced in it and in the files that it imports."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def execute(old="", new=""):
        assert old in "".join([CELL, *FILES.values()])
        for name, text in FILES.items():
            write(name, text.replace(old, new))
            sys.modules.pop(name[:-3].replace("/", ".").removesuffix(".__init__"), None)
        namespace = {"__name__": "__main__"}
        exec(CELL.replace(old, new), namespace)
        return namespace

    return execute


EDITS = [
    ("logits[0] +=", "logits[0] -="),
    ("range(2)", "range(3)"),
    ("steep=1", "steep=2"),
    ("= 1.0, 1", "= 1.25, 1"),
    ('"c"}', '"d"}'),
    ("(260.0)", "(261.0)"),
    ("a+", "b+"),
    ("Shift(1.5)", "Shift(2.5)"),
    ("2 * self", "3 * self"),
    ("+ 0.25", "+ 0.75"),
    ("make(3)", "make(4)"),
    ("return 0.5", "return 0.6"),
    ("X = 7", "X = 8"),
    ("return 11", "return 13"),
    ('"first"', '"second"'),
    ("Y = 12", "Y = 14"),
]


@pytest.mark.filterwarnings("error")
def test_each_edit_decodes_anew_and_nothing_else_does(run_cell, rows):
    run_cell()
    assert rows(tilt=[0, 0.001]) > 0
    assert rows(tilt=0.001) == 0  # Though `calls` has grown.
    for old, new in [("", ""), ("# A comment.", "# Another.\n\n"), ("1.0, 1", "1.0, 2")]:
        run_cell(old, new)
        assert rows(tilt=0.001) == 0, new
    for old, new in EDITS:
        run_cell(old, new)
        assert rows(tilt=0) == 0
        assert rows(tilt=0.001) > 0, new
    run_cell()["SCALE"] = 9
    assert rows(tilt=0.001) > 0


def test_another_process_resumes(experiment):
    for name, text in (FILES | {"mine.py": CELL}).items():
        write(name, text)
    file = experiment("plugins: mine.py\ntilt: 0.5")
    assert Run(file, env={"PYTHONHASHSEED": "1"}).rows > 0
    assert Run(file, env={"PYTHONHASHSEED": "2"}).rows == 0
    write("mine.py", CELL.replace("range(2)", "range(3)"))
    assert Run(file).rows > 0


@pytest.mark.filterwarnings("error")
def test_a_model_inside_a_plugin_counts_by_its_weights(rows):
    def with_model(seed, threads):
        model = dl.LanguageModel(write_tiny_model("small", tiny_tensors(seed)), threads=threads)
        dl.transform(lambda logits, value, history: model and None, name="contrast", default=False)
        return rows(contrast=True)

    assert with_model(1, threads=1) > 0
    assert with_model(1, threads=2) == 0
    assert with_model(2, threads=2) > 0


def test_a_constraint_with_the_name_of_a_built_in_strategy_has_a_key_of_its_own(run):
    def texts(token):
        @dl.constraint(default=False)
        class greedy:
            def __init__(self, value, vocabulary, beam=1): ...
            def accepts(self):
                return True

            def allowed(self):
                return [token]

            def after(self, token):
                return self

        samples = run(greedy=[False, True], beam=2, stop_at_eos=False, max_new_tokens=1).samples
        return {is_on: set(group["text"]) for is_on, group in samples.groupby("greedy")}

    assert texts(97)[True] == {"a"}
    assert texts(98)[True] == {"b"} != texts(98)[False]  # A parameter does not switch it on.


def test_what_a_scorer_changes_is_an_edit(rows):
    seen = set()
    dl.transform(lambda logits, value, history: logits + len(seen), name="novel", default=False)
    dl.scorer(lambda sample: seen.add(sample.text), name="remember")
    assert rows(novel=True) > 0
    assert rows(novel=True) > 0


@pytest.mark.parametrize("waits", [False, True])
def test_python_exits_cleanly_while_a_plugin_runs(tiny, waits):
    script = f"""
import atexit, threading
if {waits}:  # This runs after decodelab's own handler, and gives the thread time to print.
    atexit.register(lambda: thread.join())
import decodelab as dl
running = threading.Event()
dl.transform(lambda logits, value, history: running.set(), name="busy", default=False, revision=1)
keys = dict(model={str(tiny)!r}, prompts=["a"], repeats=100000, busy=True)
thread = threading.Thread(target=dl.run, kwargs=keys, daemon=True)
thread.start()
running.wait()
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, timeout=120, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Exception in thread" not in done.stderr


def test_a_revision_stands_for_what_cannot_be_seen(rows):
    numbers = iter(range(3))
    hidden = (number for number in numbers)

    def uses_hidden(logits, value, history):
        assert hidden

    dl.transform(uses_hidden, default=False)
    with pytest.warns(dl.DecodelabWarning, match=r"builtins\.generator.*revision="):
        rows(uses_hidden=True)
    for revision, decodes in [(1, True), (1, False), (2, True)]:
        dl.transform(uses_hidden, default=False, revision=revision)
        assert (rows(uses_hidden=True) > 0) == decodes


def test_an_exception_has_its_traceback_and_keeps_finished_sets(tiny):
    broken = True

    @dl.transform(default=False, revision=1)
    def fragile(logits, value, history):
        if broken and history.tokens[: history.prompt_length] == list(b"prompt 59"):
            return 1 / 0
        return None

    experiment = long_experiment(tiny) | {"fragile": True, "repeats": 1, "max_new_tokens": 2}
    with pytest.raises(ZeroDivisionError) as caught:
        dl.run(experiment, out="out", threads=1)
    shown = "".join(traceback.format_exception(caught.value))
    assert "return 1 / 0" in shown
    assert "the transform 'fragile'" in shown or sys.version_info < (3, 11)
    left = dl.plan(experiment, out="out").sets_left
    assert 0 < left < 120  # That prompt is the last of the 60.
    broken = False
    whole = outputs(dl.run(experiment, out="whole", report=False))
    assert outputs(dl.run(experiment, out="out", report=False)) == whole


@pytest.mark.parametrize("kind", [dl.scorer, dl.metric])
def test_an_exception_in_the_analysis_costs_no_decoding(rows, kind):
    kind(lambda given: {}["missing"], name="fragile")
    with pytest.raises(KeyError):
        rows()
    kind(lambda given: 1, name="fragile")
    assert rows() == 0


def test_a_strategy_cannot_swallow_its_constraints_exception(run):
    @dl.constraint(default=False)
    class fragile:
        def __init__(self, value, vocabulary): ...
        def accepts(self):
            return True

        def allowed(self):
            return [97]

        def after(self, token):
            raise KeyError(token)

    @dl.strategy(size="one")
    async def stubborn(search):
        [following] = await search.next([search.root])
        try:
            return [search.extend(search.root, following.choose(97))]
        except Exception:
            return [search.root]

    with pytest.raises(KeyError):
        run(strategy=stubborn, fragile=True, prompts=["a"])
    assert dl.plan("out/experiment.yaml", out="out").sets_done == 0


INTERRUPTED = """
import pathlib, signal, sys, decodelab as dl

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
signal.alarm(120)  # Ends a process that has not heard Ctrl-C.

@dl.transform(default=False, revision=1)
def stuck(logits, value, history):
    while sys.argv[1] == "stuck" and history.tokens[:8] == list(b"prompt 9"):
        pathlib.Path("ready").touch()

try:
    dl.run("e.yaml", out="out", threads=1, stuck=sys.argv[1] == "stuck", batch_rows=1)
except KeyboardInterrupt:
    sys.argv[1], stuck = "", sys.argv[1] == "stuck"
    plan = dl.plan("e.yaml", out="out", stuck=stuck)
    print(plan.sets_done, plan.sets_left)
    dl.run("e.yaml", out="out", report=False, stuck=stuck)
    dl.run("e.yaml", out="whole", report=False, stuck=stuck)
"""


@pytest.mark.parametrize("where", ["engine", "stuck"])
def test_ctrl_c_keeps_finished_sets_and_python_goes_on(where, slow, tiny):
    small = long_experiment(tiny) | {"repeats": 1, "max_new_tokens": 2}
    write("e.yaml", long_experiment(slow) if where == "engine" else small)
    command = [sys.executable, "-c", INTERRUPTED, where]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as python:
        sign = "out/store/sets/*.sets" if where == "engine" else "ready"
        while not list(Path().glob(sign)) and python.poll() is None:
            time.sleep(0.01)
        python.send_signal(signal.SIGINT)
        done, left = map(int, python.communicate()[0].split())
    assert python.returncode == 0
    assert done > 0
    assert left > 0
    assert outputs("out") == outputs("whole")
