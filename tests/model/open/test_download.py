"""Downloads through huggingface_hub, from a hub of our own on this machine."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time

import pytest
from mock_hub import CACHE, COMMIT, SNAPSHOT, TOKEN
from support import PROGRAM, call, refused, write, write_tiny_model

GENERATE = "generate", "a", "model=lab/tiny"
TOKENIZE = "tokenize", "the", "model=lab/tiny"
NO_PYTHON = {"DECODELAB_PYTHON": "/nowhere"}


@pytest.fixture(scope="module")
def expected(tiny):
    return call("generate", "a", f"model={tiny}").out


def test_only_what_is_needed_is_fetched_once_and_from_one_commit(serve, expected):
    source = write_tiny_model("source")
    for name in ["tokenizer_config.json", "generation_config.json", "onnx/config.json"]:
        write(source / name, {"comment": name})
    write(source / "pytorch_model.bin", "other weights")
    hub = serve(source)
    assert call(*TOKENIZE, env=hub.env).out.split() == ["257"]
    tokenizer = ["merges.txt", "tokenizer_config.json", "vocab.json"]
    assert hub.fetched() == tokenizer

    hub.revisions["main"] = "d1" * 20
    done = call(*GENERATE, env=hub.env)
    assert (done.out, done.err) == (expected, "")
    model = ["config.json", "generation_config.json", "model.safetensors"]
    assert hub.fetched() == sorted(tokenizer + model)
    assert {request.revision for request in hub.requests[1:]} == {COMMIT}
    assert {request.authorization for request in hub.requests} == {f"Bearer {TOKEN}"}

    hub.requests.clear()
    for name in ["lab/tiny", f"lab/tiny@{COMMIT}"]:
        done = call("generate", "a", f"model={name}", env=hub.env | NO_PYTHON)
        assert (done.out, done.err) == (expected, "")
    assert not hub.requests


def test_shards_are_fetched_together_and_tokenizer_json_replaces_the_older_pair(serve, expected):
    source = write_tiny_model("source")
    shards = ["model-1.safetensors", "model-2.safetensors"]
    (source / "model.safetensors").rename(source / shards[0])
    write(source / shards[1], (2).to_bytes(8, "little") + b"{}")
    write(source / "model.safetensors.index.json", {"weight_map": dict(enumerate(shards))})
    merges = (source / "merges.txt").read_text().splitlines()[1:]
    model = {"vocab": json.loads((source / "vocab.json").read_text()), "merges": merges}
    write(source / "tokenizer.json", {"model": model, "pre_tokenizer": {"type": "ByteLevel"}})
    both_are_under_way = threading.Barrier(2)
    hub = serve(source, midway=lambda name: name in shards and both_are_under_way.wait(60))
    assert call(*GENERATE, env=hub.env).out == expected
    small = ["config.json", "model.safetensors.index.json", "tokenizer.json"]
    assert hub.fetched() == sorted(small + shards)
    assert call(*GENERATE, env=hub.env | NO_PYTHON).out == expected


def test_a_model_is_refused_by_its_configuration_before_its_weights_are_fetched(serve):
    source = write_tiny_model("source")
    write(source / "config.json", {"model_type": "mixtral"})
    hub = serve(source)
    refused(*GENERATE, "--backend=tuned", env=hub.env, saying="mixtral")
    assert "model.safetensors" not in hub.fetched()


def test_a_missing_gpu_is_refused_before_anything_is_fetched(serve):
    hub = serve()
    refused(*GENERATE, "--device=cuda:99", env=hub.env, saying="CUDA")
    assert not hub.requests


def test_a_download_that_stopped_between_files_is_not_taken_for_the_model(serve):
    source = write_tiny_model("source")
    write(source / "tokenizer_config.json", {"add_bos_token": True})
    hub = serve(source, intercept=lambda r: r.name == "tokenizer_config.json" and (400, {}))
    pinned = "tokenize", "the", f"model=lab/tiny@{COMMIT}"
    assert "run the command again" in call(*pinned, env=hub.env, status=1).err
    for name in ["vocab.json", "merges.txt"]:  # The library may have given up on these too.
        write(SNAPSHOT / name, (source / name).read_bytes())
    refused(*pinned, "--offline", env=hub.env, saying=["tokenizer_config.json", "--offline"])
    hub.intercept = lambda _: None
    assert call(*pinned, env=hub.env).out.split() == ["259", "257"]


def test_several_processes_download_one_revision_at_once(serve):
    hub = serve()
    hub.revisions = {"refs/pr/7": COMMIT, COMMIT: COMMIT}
    command = PROGRAM, "tokenize", "the", "model=lab/tiny@refs/pr/7"
    options = {"env": os.environ | hub.env, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **options) for _ in range(2)]
    assert [process.communicate()[0].split() for process in processes] == [["257"]] * 2
    assert (CACHE / "refs/refs/pr/7").read_text() == COMMIT


FROM_PYTHON = """
import signal, decodelab
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
try:
    decodelab.LanguageModel("lab/tiny")
except KeyboardInterrupt:
    raise SystemExit(130)
"""


def assert_ctrl_c_ends_it_cleanly(hub, command, kill):
    stalled, go_on = threading.Event(), threading.Event()
    hub.midway = lambda _: (stalled.set(), go_on.wait(120))
    options = {"env": os.environ | hub.env, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            while not stalled.is_set():
                assert process.poll() is None
                time.sleep(0.01)
            kill(process.pid, signal.SIGINT)
            message = process.communicate(timeout=60)[1]
        finally:
            go_on.set()
    assert process.returncode == 130
    assert b"Traceback" not in message
    with pytest.raises(ProcessLookupError):  # Nothing is left of its group of processes.
        os.killpg(process.pid, 0)
    assert not list(CACHE.glob("blobs/*.*.incomplete"))


def test_ctrl_c_ends_a_download_and_the_next_run_completes(serve, expected):
    write_tiny_model(SNAPSHOT)
    (SNAPSHOT / "model.safetensors").unlink()
    write(CACHE / "refs/main", COMMIT)
    write(CACHE / ".no_exist" / COMMIT / "adapter_config.json", "")
    hub = serve()
    assert_ctrl_c_ends_it_cleanly(hub, [PROGRAM, *GENERATE], os.killpg)  # As a terminal does.
    assert_ctrl_c_ends_it_cleanly(hub, [sys.executable, "-c", FROM_PYTHON], os.kill)
    assert call(*GENERATE, env=hub.env).out == expected


@pytest.mark.parametrize("flags", [[], ["--quiet"]])
def test_progress_shows_on_a_terminal_unless_it_is_quiet(serve, flags):
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "rows", "24", "cols", "100"], stdin=theirs, check=True)
    options = {"env": os.environ | serve().env, "stdout": subprocess.DEVNULL, "stderr": theirs}
    shown = b""
    with subprocess.Popen([PROGRAM, *TOKENIZE, *flags], **options) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # This is how a terminal ends.
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert process.returncode == 0
    assert shown == b"" if flags else b"100%" in shown


@pytest.mark.parametrize(
    ("removed", "added", "remedy"),
    [
        ("model.safetensors", "model.gguf", "GGUF files are not read"),
        ("config.json", "model.gguf", "GGUF files are not read"),
    ],
)
def test_a_folder_in_another_form_gets_a_remedy(removed, added, remedy):
    source = write_tiny_model("source")
    (source / removed).rename(source / added)
    refused("generate", "a", "model=source", saying=[removed, remedy])


@pytest.mark.parametrize(
    ("removed", "remedies"),
    [
        ("model.safetensors", ["lab/tiny@refs/pr/"]),
        ("config.json", ["GGUF"]),
    ],
)
def test_a_repository_in_another_form_gets_a_remedy(serve, removed, remedies):
    source = write_tiny_model("source")
    (source / removed).unlink()
    refused(*GENERATE, env=serve(source).env, saying=[removed, *remedies])


def test_bytes_after_the_last_tensor_are_refused():
    path = write_tiny_model("m") / "model.safetensors"
    write(path, path.read_bytes() + b"again")
    refused("generate", "a", "model=m", saying=["model.safetensors", "5 bytes after"])


def test_a_cache_that_cannot_be_made_is_named(serve):
    write("cache", "a file")
    refused(*GENERATE, env=serve().env, saying=["cache/models--lab--tiny", "HF_HOME"])


def test_a_download_says_that_it_needs_python(serve):
    refused(*GENERATE, env=serve().env | NO_PYTHON, saying="Python is needed to download lab/tiny")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_arrives_damaged_is_not_kept(serve, tiny, expected, name):
    def change_last_byte(request):
        if (request.method, request.name) == ("GET", name):
            return 200, {}, (tiny / name).read_bytes()[:-1] + b"?"
        return None

    hub = serve(intercept=change_last_byte)
    assert f"{name} arrived damaged" in call(*GENERATE, env=hub.env, status=1).err
    assert not (SNAPSHOT / name).exists()
    hub.intercept = lambda _: None
    assert call(*GENERATE, env=hub.env).out == expected
