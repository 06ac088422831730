import os

import pytest
from chat_model import write_chat_model
from mock_hub import VARIABLES, MockHub
from support import tiny_tensors, write, write_tiny_model


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def sibling(tmp_path_factory):
    """It has the tokens of `tiny`, and other weights."""
    return write_tiny_model(
        tmp_path_factory.mktemp("models") / "sibling", tiny_tensors(1, width=16)
    )


@pytest.fixture(scope="session")
def chatty(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("models") / "chatty")


@pytest.fixture(scope="session")
def slow(tmp_path_factory):
    """Wide enough that a run can be caught in the middle."""
    width = 48 if "SANITIZED" in os.environ else 192
    tensors = {k: v / 4 for k, v in tiny_tensors(width=width).items()}
    return write_tiny_model(tmp_path_factory.mktemp("models") / "slow", tensors)


@pytest.fixture
def experiment(tiny):
    """Writes e.yaml: the lines given, over a base with the tiny model and three prompts."""

    def make(text=""):
        write(
            "base.yaml", {"model": str(tiny), "prompts": ["one", "two", "the"], "max_new_tokens": 6}
        )
        return write("e.yaml", f"{text}\ninclude: base.yaml\n")

    return make


@pytest.fixture
def serve(tiny, monkeypatch):
    """Starts a MockHub, by default of the tiny model."""
    for name in [name for name in os.environ if name.startswith(VARIABLES)]:
        monkeypatch.delenv(name)
    hubs = []

    def start(folder=tiny, **options):
        hubs.append(MockHub(folder, **options))
        return hubs[-1]

    yield start
    for hub in hubs:
        hub.shutdown()
        hub.server_close()


@pytest.fixture
def with_others(experiment, sibling):
    """Like `experiment`, with another model as `small` and another prompt as `blank`."""
    others = f"others: {{small: {{model: {sibling}}}, blank: {{template: 'A:'}}}}"
    return lambda text="": experiment(f"{others}\n{text}")
