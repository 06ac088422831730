"""A transform in Python beside a temperature of 0, and beside a constraint."""

import numpy as np
import pytest
from support import tiny_tensors, write_tiny_model

import decodelab as dl


def test_a_transform_acts_at_a_temperature_of_0_as_under_greedy(run):
    @dl.transform(default=0.0)
    def favour_z(logits, value, history):
        logits[ord("z")] += value * (len(history.generated) % 2)

    greedy = list(run(strategy="greedy", favour_z=99).samples["text"])
    assert all(text.count("z") >= 3 for text in greedy)
    assert list(run(temperature=0, samples=1, favour_z=99).samples["text"]) == greedy


def test_a_transform_truncates_among_the_allowed_tokens(run, tiny):
    @dl.transform(default=0)
    def keep(logits, value, history):
        logits[logits < np.sort(logits)[-value]] = -np.inf

    mine = run(keep=2, constraint="[0-9]{3}").samples
    assert set(mine["finish"]) == {"eos"}
    assert list(mine["text"]) == list(run(top_k=2, constraint="[0-9]{3}").samples["text"])

    model = dl.LanguageModel(tiny)
    with pytest.warns(dl.DecodelabWarning, match="every sequence failed"):
        model.generate("one", keep=2, constraint="[0-9]{3}", mask_first=False)


@pytest.mark.filterwarnings("ignore::decodelab.DecodelabWarning")
@pytest.mark.parametrize(("logit", "text", "finish"), [(99, "1", "eos"), (-np.inf, "", "failed")])
def test_a_transform_and_a_constraint_both_hold(run, logit, text, finish):
    @dl.transform(default=False)
    def overwrite(logits, value, history):
        logits[[ord("1"), ord("x")]] = logit

    samples = run(overwrite=True, constraint="1").samples
    assert set(zip(samples["text"], samples["finish"], strict=True)) == {(text, finish)}


def test_a_constraint_in_python_allows_no_token_without_bytes(run):
    @dl.constraint(default=False)
    class anything:
        def __init__(self, value, vocabulary):
            self.size = len(vocabulary)

        def accepts(self):
            return True

        def allowed(self):
            return np.ones(self.size, dtype=bool)

        def after(self, token):
            return self

    padded = write_tiny_model("padded", tiny_tensors(vocabulary=320))
    assert max(run(model=padded, anything=True).samples["tokens"].sum()) < 260
