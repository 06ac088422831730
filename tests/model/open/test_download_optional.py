"""Files that a repository may lack: none that it has is skipped in silence."""

import json
import shutil
import socket
from pathlib import Path

import pytest
from mock_hub import CACHE, COMMIT, SNAPSHOT
from support import call, refused, write, write_tiny_model

TOKENIZE = "tokenize", "the", "model=lab/tiny"
PLAIN, WITH_START = ["257"], ["259", "257"]


@pytest.fixture
def source():
    """A repository with a file that changes the tokens."""
    folder = write_tiny_model("source")
    write(folder / "tokenizer_config.json", {"add_bos_token": True})
    return folder


@pytest.fixture
def old_cache():
    """As the first release left it: only the files that it read, and no marks."""
    write_tiny_model(SNAPSHOT)
    write(CACHE / "refs/main", COMMIT)


def marks():
    return {path.name for path in (CACHE / ".no_exist" / COMMIT).glob("*")}


def assert_tokens(expected, hub, *flags):
    done = call(*TOKENIZE, *flags, env=hub.env)
    assert (done.out.split(), done.err) == (expected, "")


def assert_goes_on_with_one_warning(env, *flags, saying):
    done = call("generate", "a", "model=lab/tiny", *flags, env=env)
    assert done.err.count("warning") == 1
    assert saying in done.err
    assert not marks()


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("cached", [False, True])
def test_the_hub_is_asked_once_about_each(serve, source, request, mirror, cached):
    if cached:
        request.getfixturevalue("old_cache")
    hub = serve(source, mirror=mirror)
    assert_tokens(WITH_START, hub)
    assert {"tokenizer.json", "chat_template.jinja"} <= marks()
    assert "tokenizer_config.json" not in marks()
    hub.requests.clear()
    assert_tokens(WITH_START, hub)
    assert_tokens(WITH_START, hub, "--offline")
    assert not hub.requests


@pytest.mark.usefixtures("old_cache")
class TestACacheOfTheFirstRelease:
    def test_it_gains_the_tokenizer_json_that_the_repository_has(self, serve):
        folder = write_tiny_model("source")
        vocabulary = json.loads((folder / "vocab.json").read_text())
        bytes_only = {"type": "ByteLevel", "add_prefix_space": False}
        model = {"type": "BPE", "vocab": vocabulary, "merges": ["t h"]}
        definition = {"model": model, "pre_tokenizer": bytes_only, "decoder": bytes_only}
        write(folder / "tokenizer.json", definition)
        assert_tokens(["256", "101"], serve(folder))

    def test_it_runs_offline(self, serve):
        hub = serve()
        assert_goes_on_with_one_warning(hub.env, "--offline", saying="downloads are off")
        assert not hub.requests

    @pytest.mark.parametrize("listens", [False, True])
    def test_it_runs_when_the_hub_cannot_be_reached(self, serve, listens):
        with socket.socket() as silent:
            silent.bind(("127.0.0.1", 0))
            if listens:
                silent.listen()
            endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
            env = serve().env | {"HF_ENDPOINT": endpoint, "HF_HUB_ETAG_TIMEOUT": "1"}
            assert_goes_on_with_one_warning(env, saying="cannot be asked")

    @pytest.mark.parametrize(
        "answer", [(403, {}), (404, {}), (404, {"X-Error-Code": "RepoNotFound"})], ids=str
    )
    def test_a_server_that_lacks_the_repository_marks_nothing(self, serve, answer):
        hub = serve(intercept=lambda _: answer)
        assert_goes_on_with_one_warning(hub.env, saying="cannot be asked")

    @pytest.mark.parametrize("first_refused", ["tokenizer.json", "generation_config.json"])
    def test_it_does_not_wait_long_for_a_busy_hub(self, serve, first_refused):
        hub = serve(intercept=lambda r: r.name == first_refused and (429, {"Retry-After": 300}))
        done = call("generate", "a", "model=lab/tiny", env=hub.env, timeout=60)
        assert done.err.count("warning") == 1
        assert "cannot be asked (the server answered 429" in done.err
        assert first_refused not in marks()

    def test_a_mirror_of_branches_serves_it(self, serve, source):
        hub = serve(source, mirror=True)
        hub.revisions = {"main": COMMIT}
        assert_tokens(WITH_START, hub)

    def test_files_of_two_commits_are_never_mixed(self, serve, source):
        hub = serve(source, mirror=True)
        hub.revisions = {"main": "d1" * 20}
        assert_goes_on_with_one_warning(hub.env, saying="no longer serves")
        (SNAPSHOT / "model.safetensors").unlink()
        refused("generate", "a", "model=lab/tiny", env=hub.env, saying=str(CACHE / "refs/main"))

    def test_a_file_that_came_with_a_later_commit_is_absent(self, serve, source):
        old = COMMIT, "tokenizer_config.json"
        hub = serve(source, mirror=True, intercept=lambda r: r[1:3] == old and (404, {}))
        hub.revisions["main"] = "d1" * 20
        assert_tokens(PLAIN, hub)


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_new_download_stops_when_one_cannot_be_had(serve, source, method):
    failing = method, "tokenizer_config.json"
    hub = serve(source, intercept=lambda r: (r.method, r.name) == failing and (400, {}))
    assert "tokenizer_config.json" in call(*TOKENIZE, env=hub.env, status=1).err
    hub.intercept = lambda _: None
    assert_tokens(WITH_START, hub)


def test_a_needed_file_that_a_mirror_lacked_is_asked_for_again(serve, source):
    hub = serve(source, mirror=True)
    shutil.move(source / "model.safetensors", "aside")
    refused("generate", "a", "model=lab/tiny", env=hub.env, saying="safetensors")
    Path("aside").rename(source / "model.safetensors")
    call("generate", "a", "model=lab/tiny", env=hub.env)
