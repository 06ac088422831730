import pytest

import decodelab as dl


@pytest.fixture(autouse=True)
def without_plugins():
    yield
    dl.forget()


@pytest.fixture
def run(tiny):
    """dl.run on the tiny model, into `out` and without a report."""

    def run_tiny(**keywords):
        base = {"model": tiny, "prompts": ["one", "two", "the"], "max_new_tokens": 6}
        return dl.run(base, **{"out": "out", "report": False} | keywords)

    return run_tiny


@pytest.fixture
def rows(run):
    """The model rows that such a run takes."""
    return lambda **keywords: run(**keywords).manifest["work"]["model_rows"]
