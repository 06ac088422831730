"""Transforms, constraints, scorers, metrics and selectors in Python."""

import ast
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import write

import decodelab as dl

RECORDED = ["prompt_id", "index", "tokens", "finish", "sampler_logprob", "model_logprob"]


def recorded(results):
    return results.samples[RECORDED].to_dict("records")


@pytest.mark.parametrize("in_place", [True, False])
def test_a_transform_equals_the_built_in_one(run, in_place):
    @dl.transform(default=0, range=(0, 100))
    def keep(logits, value, history, more=0):
        assert history.tokens[: history.prompt_length] + history.generated == history.tokens
        assert (history.end_tokens, history.vocabulary[257]) == ([259], b"the")
        removed = logits < np.sort(logits)[-value - more]
        if not in_place:
            return np.where(removed, -np.inf, logits)
        logits[removed] = -np.inf
        return None

    assert recorded(run(keep=2, more=1)) == recorded(run(top_k=3))
    with pytest.raises(dl.UserError, match="keep"):
        run(keep=101)


@pytest.mark.parametrize(
    ("returned", "words"),
    [(3, "a row of 260"), (np.full(260, np.nan), "NaN"), (np.full(260, -np.inf), "every token")],
)
def test_a_bad_row_is_refused(run, returned, words):
    dl.transform(lambda logits, value, history: returned, name="bad", default=False)
    with pytest.raises(ValueError, match=words):
        run(bad=True)


class Letters:
    """Two or more of the given letters."""

    def __init__(self, letters, vocabulary, as_ids=False, length=0):
        self.arguments, self.length = (letters, vocabulary, as_ids), length

    def accepts(self):
        return self.length >= 2

    def allowed(self):
        _, vocabulary, as_ids = self.arguments
        mask = [self.after(token) is not None for token in range(len(vocabulary))]
        return {token for token, allowed in enumerate(mask) if allowed} if as_ids else mask

    def after(self, token):
        letters, vocabulary, _ = self.arguments
        if not set(vocabulary[token]) <= set(letters.encode()):
            return None
        return Letters(*self.arguments, self.length + len(vocabulary[token]))


@pytest.mark.parametrize("as_ids", [True, False])
@pytest.mark.parametrize("strategy", ["ancestral", "astar"])
def test_a_constraint_equals_its_pattern(run, strategy, as_ids):
    dl.constraint(
        lambda value, vocabulary: Letters(value, vocabulary, as_ids), name="only", default=""
    )
    settings = {"strategy": strategy, "max_new_tokens": 3, "stop": "e"}
    mine = run(only="the", **settings)
    pattern = run(constraint="[the]{2,}", **settings)
    assert recorded(mine) == recorded(pattern)
    assert list(mine.samples["log_target"]) == list(pattern.samples["log_target"])


def test_a_constraint_reads_fields_and_is_checked(run):
    @dl.constraint(default=False, fields=["letters"])
    def own_letters(value, vocabulary, fields):
        return Letters(fields["letters"], vocabulary)

    prompts = [{"prompt": "a", "letters": "x"}, {"prompt": "a", "letters": "z"}]
    texts = run(own_letters=True, prompts=prompts).samples.groupby("prompt_id")["text"].sum()
    assert [set(text) for text in texts] == [{"x"}, {"z"}]
    dl.constraint(lambda value, vocabulary: Letters(value, vocabulary), name="only", default="")
    report = dl.check("astar", only="ab")
    assert (report[-1].name, report.passed) == ("target", True)


@pytest.mark.parametrize("mask", [[260], [-1], [0.5], [True], None])
def test_a_bad_mask_is_refused(run, mask):
    @dl.constraint(default=False)
    class bad(Letters):
        def __init__(self, value, vocabulary):
            self.length = 0

        def allowed(self):
            return mask

    with pytest.raises(ValueError, match="token ids below 260"):
        run(bad=True)


@pytest.mark.filterwarnings("ignore::decodelab.DecodelabWarning")
def test_scorers_metrics_and_selectors_reach_the_tables_and_the_report(run):
    @dl.scorer
    def size(sample):
        """Bytes times the level."""
        assert sample.settings["temperature"] == sample.temperature
        return len(sample.text) * sample.prompt.fields["level"]

    @dl.metric(range=(0, 1000))
    def mean_size(samples):
        assert samples.prompt.references == ["x"]
        return np.dot(samples.weights, [sample.size for sample in samples])

    @dl.metric
    def nothing(samples):
        return None

    @dl.selector
    def largest(samples):
        samples.sort(key=lambda sample: -sample.size)
        return 0

    dl.selector(lambda samples: max(samples, key=lambda sample: sample.size), name="by_max")
    prompts = [{"prompt": text, "level": len(text), "reference": "x"} for text in ("a", "bc")]
    results = run(
        prompts=prompts,
        strategy="stochastic_beam",
        select=[largest, "by_max", "best"],
        select_by=size,
        show=["size"],
        report=True,
    )
    samples = results.samples
    assert list(samples["size"]) == list(
        samples["text"].str.len() * samples["prompt_id"].astype(int)
    )
    means = results.summary.set_index("metric")["mean"]
    assert means["mean_size"] == pytest.approx(means["size"])
    assert np.isnan(means.get("nothing", np.nan))
    chosen = results.selected.groupby("selector")["text"].apply(list)
    assert chosen["largest"] == chosen["by_max"] == chosen["best"]
    assert "Bytes times the level." in results.report.read_text()


@pytest.mark.parametrize(
    ("kind", "returned", "error"),
    [
        (dl.scorer, "1", TypeError),
        (dl.metric, [1], TypeError),
        (dl.scorer, -np.inf, ValueError),
        (dl.selector, 9, IndexError),
        (dl.selector, "a", TypeError),
    ],
)
def test_a_bad_value_is_refused(run, kind, returned, error):
    kind(lambda given: returned, name="bad")
    with pytest.raises(error):
        run(select=["bad"] if kind is dl.selector else [], answer_type="exact")


def test_plugins_run_one_at_a_time_and_may_use_a_model(run, tiny):
    model, lock = dl.LanguageModel(tiny), threading.Lock()

    @dl.scorer
    def again(sample):
        assert lock.acquire(blocking=False)
        time.sleep(0.001)
        [greedy] = model.generate(sample.prompt.text, strategy="greedy", max_new_tokens=6)
        lock.release()
        return greedy.model_logprob

    samples = run(strategy="greedy", repeats=4, threads=4).samples
    assert list(samples["again"]) == list(samples["model_logprob"])


async def waits(search):
    return []


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: dl.scorer(lambda sample: 1), "name="),
        (lambda: dl.scorer("name"), "takes a function"),
        (lambda: dl.scorer(lambda sample: 1, name="text"), "the name of a column"),
        (lambda: dl.scorer(lambda sample: 1, name="Size"), "lower-case"),
        (lambda: dl.scorer(lambda sample, prompt: 1, name="a"), r"must take \(sample\)"),
        (lambda: dl.scorer(waits), "`def`"),
        (lambda: dl.strategy(lambda search: [], name="a"), "`async def`"),
        (lambda: dl.strategy(waits, guarantee="exact"), "one of deterministic"),
        (lambda: dl.transform(lambda a, b, c: None, name="a"), "needs default="),
        (lambda: dl.transform(lambda a, b, c, top_p=1: None, name="a", default=0), "'top_p'"),
        (
            lambda: dl.transform(lambda a, b, c: None, name="threads", default=0),
            "keyword of dl.run",
        ),
        (lambda: dl.metric(lambda samples: 1, name="a", range=5), "range must be"),
        (lambda: dl.forget("a"), "not a plug-in"),
    ],
)
def test_a_bad_declaration_is_refused_and_leaves_nothing(run, declare, words):
    with pytest.raises(dl.UserError, match=words):
        declare()
    assert not dl._registry.known()


@pytest.mark.filterwarnings("ignore:this program lacks")
def test_a_name_is_replaced_and_forgotten_but_a_key_cannot_be_taken(run):
    dl.metric(lambda samples: 1, name="mine")
    dl.scorer(lambda sample: 2, name="mine")
    assert set(run().samples["mine"]) == {2}
    dl.forget("mine")
    assert "mine" not in run().samples
    with pytest.raises(dl.UserError, match="rename it, as my_power"):
        dl.transform(lambda logits, value, history: None, name="power", default=1)
    assert "log_target" in run(power=2).samples


def test_the_plugins_of_a_file_serve_its_run_alone_and_are_read_afresh(run):
    write("lab/mine.py", "import decodelab as dl, neighbour\ndl.scorer(neighbour.size)")
    for number in (1, 22):
        write("lab/neighbour.py", f"def size(sample): return {number}")
        assert set(run(plugins=[Path("lab/mine.py")]).samples["size"]) == {number}
    with pytest.warns(dl.DecodelabWarning) as caught:
        assert set(dl.analyze("out", report=False).samples["size"]) == {22}
    assert "plugins=" in str(caught[0].message)
    assert "size" in dl.analyze("out", plugins="lab/mine.py", report=False).samples
    write("lab/mine.py", "open('ran', 'w').close()")
    assert "size" in dl.load("out").samples
    assert not Path("ran").exists()
    dl.load("out", plugins=["lab/mine.py"])
    assert Path("ran").exists()
    write("lab/mine.py", "import decodelab as dl\ndl.plan(prompts=['a'], plugins=__file__)")
    with pytest.raises(dl.UserError, match="names itself"):
        run(plugins="lab/mine.py")


def test_the_stub_names_what_the_module_has_and_public_names_have_docstrings():
    stub = ast.parse(Path(dl.__file__).with_name("_core.pyi").read_text())

    def declared(node):
        names = {
            getattr(each, "name", None) or getattr(getattr(each, "target", None), "id", "_")
            for each in node.body
        }
        return {name for name in names if not name.startswith("_")}

    def public(owner):
        return {name for name in vars(owner) if not name.startswith("_")}

    assert declared(stub) == public(dl._core)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) == public(getattr(dl._core, node.name))
    assert [name for name in dl.__all__ if not getattr(dl, name).__doc__] == []


def test_a_scorer_called_precision_is_refused_only_beside_the_setting(experiment):
    @dl.scorer
    def precision(sample):
        return 0.5

    assert set(dl.run(experiment(), report=False).samples["precision"]) == {0.5}
    with pytest.raises(dl.UserError, match="rename the scorer"):
        dl.run(experiment(), precision="int16", report=False)
