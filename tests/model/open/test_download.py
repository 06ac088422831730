"""Transfers, and the files that they leave, against a hub of our own on this machine."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from mock_hub import CACHE, COMMIT, SNAPSHOT, TOKEN, etag
from support import PROGRAM, call, generate, refused, write, write_tiny_model

GENERATE = "generate", "a", "model=lab/tiny"


def texts(model, **options):
    return [sample["text"] for sample in generate("a", f"model={model}", **options)]


def weights(tiny):
    return (tiny / "model.safetensors").read_bytes()


def blob(tiny):
    return CACHE / "blobs" / etag("model.safetensors", weights(tiny))


def partial_files():
    return list(CACHE.rglob("*.incomplete"))


@pytest.mark.parametrize("faults", [[429, 503], ["cut", "cut"], ["cut", "whole"], ["corrupt"]])
def test_a_download_survives(serve, tiny, faults):
    hub = serve(faults=faults)
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert not hub.faults
    assert ("bytes=1000-" in [r.range for r in hub.requests]) == ("cut" in faults)
    assert not partial_files()


def test_a_file_that_never_matches_its_hash_is_not_kept(serve):
    assert "hash" in call(*GENERATE, env=serve(faults=["corrupt"] * 9).env, status=1).err
    assert not list(Path("cache").rglob("model.safetensors"))
    assert not partial_files()


def test_the_token_goes_only_to_the_first_origin(serve, tiny):
    other = serve()
    hub = serve(redirect=other.url)
    hub.intercept = lambda request: (
        request.name == "config.json"
        and (307, {"Location": f"{other.url}/lab/tiny/resolve/main/config.json"})
    )
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert {request.authorization for request in hub.requests} == {f"Bearer {TOKEN}"}
    assert {(r.method, r.authorization) for r in other.requests} == {("HEAD", None), ("GET", None)}


@pytest.mark.parametrize("sized", [True, False])
def test_a_file_in_storage_that_refuses_head_is_described_by_the_redirect(serve, tiny, sized):
    storage = serve(
        faults=["corrupt"], storage=True, intercept=lambda r: r.method == "HEAD" and (403, {})
    )
    hub = serve(redirect=storage.url)
    hub.redirect_headers = {"X-Linked-Size": len(weights(tiny))} if sized else {}
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert [request.method for request in storage.requests] == ["GET", "GET"]
    assert blob(tiny).read_bytes() == weights(tiny)


def test_a_full_cache_needs_no_request(serve):
    hub = serve()
    refused(*GENERATE, "--offline", env=hub.env, saying="--offline")
    assert not hub.requests
    first = texts("lab/tiny", env=hub.env)
    assert (CACHE / "refs/main").read_text() == COMMIT
    hub.requests.clear()
    assert texts("lab/tiny", env=hub.env) == texts(f"lab/tiny@{COMMIT}", env=hub.env) == first
    assert not hub.requests


def test_bytes_after_the_last_tensor_are_refused():
    path = write_tiny_model("m") / "model.safetensors"
    write(path, path.read_bytes() + b"again")
    refused("generate", "a", "model=m", saying=["model.safetensors", "5 bytes after"])


@pytest.fixture
def stalled(serve):
    """Starts a download that stalls in the weights, until the event that comes with it is set."""
    go_on, processes = threading.Event(), []

    def start(env=None):
        hub = serve(faults=[lambda: go_on.wait(60)])
        environment = os.environ | hub.env | (env or {})
        process = subprocess.Popen([PROGRAM, *GENERATE], env=environment, stdout=subprocess.PIPE)
        processes.append(process)
        while hub.faults or not any(path.stat().st_size == 1000 for path in partial_files()):
            assert process.poll() is None
            time.sleep(0.01)
        return hub, process, go_on

    yield start
    go_on.set()
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_download_resumes_and_leaves_nothing(stalled, tiny, stop):
    hub, process, _ = stalled()
    process.send_signal(stop)
    process.wait()
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert [request.range for request in hub.requests if request.range] == ["bytes=1000-"]
    assert not partial_files()


def test_python_can_stop_waiting_for_another_download(stalled):
    hub, _, _ = stalled()
    asked = len(hub.requests)
    code = """
import signal, decodelab
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
decodelab.LanguageModel("lab/tiny")
"""
    command, environment = [sys.executable, "-c", code], os.environ | hub.env
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as second:
        while not any("safetensors" in request.name for request in hub.requests[asked:]):
            assert second.poll() is None
            time.sleep(0.01)
        time.sleep(0.2)  # For it to reach the lock. It must also stop if it has not.
        second.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in second.stderr.read()
    assert partial_files()  # The first download has still not ended.


@pytest.fixture(scope="module")
def file_systems(tmp_path_factory):
    """Environments in which the program's calls act as they do on other file systems."""
    folder = tmp_path_factory.mktemp("file_systems")
    sources = {
        "local locks": "int flock(int file, int kind) { return 0; }",
        "no locks or links": """
            int flock(int file, int kind) { errno = ENOSYS; return -1; }
            int symlink(const char* to, const char* name) { errno = EPERM; return -1; }
        """,
        # The tests may run as root, whom no permission stops.
        "read-only": "int access(const char* name, int mode) { return mode == 2 ? -1 : 0; }",
    }
    environments = {}
    for number, (name, source) in enumerate(sources.items()):
        library = folder / f"{number}.so"
        command = ["gcc", "-shared", "-fPIC", "-include", "errno.h", "-xc", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        environments[name] = {"LD_PRELOAD": str(library)}
        if "SANITIZED" in os.environ:
            environments[name]["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    return environments


@pytest.mark.parametrize("kind", ["local locks", "no locks or links"])
def test_two_downloads_that_share_no_lock_both_succeed(stalled, tiny, file_systems, kind):
    hub, first, go_on = stalled(file_systems[kind])
    second = call(*GENERATE, env=hub.env | file_systems[kind])
    go_on.set()
    assert first.stdout.read() == second.stdout
    assert first.wait() == 0
    assert (SNAPSHOT / "model.safetensors").read_bytes() == weights(tiny)
    assert not partial_files()


@pytest.mark.parametrize("by_choice", [False, True])
def test_without_symbolic_links_each_file_is_kept_once(serve, tiny, file_systems, by_choice):
    hub = serve()
    config = (tiny / "config.json").read_bytes()
    old_blob = write(CACHE / "blobs" / etag("config.json", config), config)
    env = {"HF_HUB_DISABLE_SYMLINKS": "1"} if by_choice else file_systems["no locks or links"]
    assert texts("lab/tiny", env=hub.env | env) == texts(tiny)
    assert not any(path.is_symlink() for path in CACHE.rglob("*"))
    assert list((CACHE / "blobs").iterdir()) == [old_blob]
    assert ("GET", "config.json") not in [(r.method, r.name) for r in hub.requests]


def test_a_read_only_cache_runs_and_names_the_file_that_it_lacks(serve, file_systems):
    write_tiny_model(SNAPSHOT)
    write(CACHE / "refs/main", COMMIT)
    source = write_tiny_model("source")
    write(source / "tokenizer_config.json", {})
    message = call(*GENERATE, env=serve(source).env | file_systems["read-only"]).err
    assert "has a tokenizer_config.json" in message
    assert "read-only" in message


@pytest.mark.parametrize(
    ("removed", "added", "in_folder", "on_hub"),
    [
        ("model.safetensors", "pytorch_model.bin", ".bin files are not read", "lab/tiny@refs/pr/"),
        ("model.safetensors", "model.gguf", "GGUF files are not read", "save_pretrained"),
        ("config.json", "model.gguf", "GGUF files are not read", "GGUF"),
        ("config.json", "adapter_config.json", "merge_and_unload", "merge_and_unload"),
    ],
)
def test_a_checkpoint_in_another_form_gets_a_remedy(serve, removed, added, in_folder, on_hub):
    source = write_tiny_model("source")
    (source / removed).rename(source / added)
    refused("generate", "a", "model=source", saying=[removed, in_folder])
    refused(*GENERATE, env=serve(source).env, saying=[removed, on_hub])


def test_a_pull_request_is_a_revision(serve, tiny):
    hub = serve()
    hub.revisions = {"refs/pr/7": COMMIT, COMMIT: COMMIT}
    assert texts("lab/tiny@refs/pr/7", env=hub.env) == texts(tiny)
    assert (CACHE / "refs/refs/pr/7").read_text() == COMMIT


def test_a_deleted_blob_is_fetched_again(serve, tiny):
    hub = serve()
    first = texts("lab/tiny", env=hub.env)
    blob(tiny).unlink()
    assert texts("lab/tiny", env=hub.env) == first


def test_a_cache_that_cannot_be_made_is_named(serve):
    write("cache", "a file")
    refused(*GENERATE, env=serve().env, saying=["cache/models--lab--tiny", "HF_HOME"])


def test_a_mistyped_folder_is_said_not_to_be_there(serve):
    write_tiny_model("models/tiny")
    command = "generate", "a", "model=models/tinny"
    hub = serve(intercept=lambda _: (404, {"X-Error-Code": "RepoNotFound"}))
    refused(*command, "--offline", env=hub.env, saying="models/tinny is neither a folder")
    refused(*command, env=hub.env, saying="a folder, there is none named models/tinny")
