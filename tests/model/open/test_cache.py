"""Caches that other programs and earlier releases filled, and where the cache is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from mock_hub import CACHE, COMMIT, SNAPSHOT
from support import call, refused, write, write_tiny_model

GENERATE = "generate", "a", "model=lab/tiny"
TOKENIZE = "tokenize", "the", "model=lab/tiny"
NO_PYTHON = {"DECODELAB_PYTHON": "/nowhere"}

# The files that each program asks for, and marks as absent where there are none.
TRANSFORMERS = [
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
]
SECOND_RELEASE = [*TRANSFORMERS, "chat_template.json"]


def fill_cache(absent=(), cache=CACHE):
    """With no marks, it is as the first release left it."""
    write_tiny_model(cache / "snapshots" / COMMIT)
    write(cache / "refs/main", COMMIT)
    for name in absent:
        write(cache / ".no_exist" / COMMIT / name, "")


def assert_runs_in_silence(hub, *flags):
    hub.requests.clear()
    assert call(*GENERATE, *flags, env=hub.env | NO_PYTHON).err == ""
    assert not hub.requests


def test_a_cache_of_hf_download_gives_no_warning(serve):
    source = write_tiny_model("source")
    write(source / ".gitattributes", "*.safetensors filter=lfs")
    hub = serve(source)
    script = "import huggingface_hub; huggingface_hub.snapshot_download('lab/tiny')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | hub.env, check=True)
    assert_runs_in_silence(hub, "--offline")
    for listing in CACHE.glob("trees/*"):  # Earlier versions keep none.
        listing.unlink()
    assert_runs_in_silence(hub, "--offline")
    (CACHE / "snapshots" / COMMIT / "model.safetensors").unlink()  # As if it had been stopped.
    stopped = call("tokenize", "a", "model=lab/tiny", "--offline", env=hub.env)
    assert "the cache does not say" in stopped.err


def test_its_listing_shows_which_files_are_missing(serve):
    fill_cache()
    hub = serve()
    files = {name: {} for name in [*hub.files(), "README.md", "chat_template.json"]}
    listing = write(CACHE / f"trees/{COMMIT}.json", {"format_version": 1, "files": files})
    assert_runs_in_silence(hub, "--offline")
    write(listing, {"format_version": 1, "files": files | {"generation_config.json": {}}})
    refused(*GENERATE, "--offline", env=hub.env, saying="generation_config.json of lab/tiny is not")
    write(listing, "{")
    assert "the cache does not say" in call(*GENERATE, "--offline", env=hub.env).err


@pytest.mark.parametrize("absent", [TRANSFORMERS, SECOND_RELEASE], ids=["transformers", "release"])
def test_a_cache_with_marks_of_absent_files_gives_no_warning(serve, absent):
    fill_cache(absent)
    hub = serve()
    assert_runs_in_silence(hub, "--offline")
    assert_runs_in_silence(hub)


def test_online_such_a_cache_is_still_checked_for_an_adapter(serve):
    fill_cache(SECOND_RELEASE)
    source = write_tiny_model("source")
    write(source / "adapter_config.json", {})
    refused(*GENERATE, "--backend=tuned", env=serve(source).env, saying="holds an adapter")


@pytest.mark.parametrize("unasked", ["tokenizer_config.json", "generation_config.json"])
def test_a_download_that_another_program_left_unfinished_gets_a_warning(serve, unasked):
    fill_cache(set(TRANSFORMERS) - {unasked})
    message = call(*GENERATE, "--offline", env=serve().env).err
    assert f"optional files such as {unasked}" in message


@pytest.mark.parametrize(
    ("flags", "env", "saying"),
    [
        (["--offline"], NO_PYTHON, "downloads are off"),
        ([], NO_PYTHON, "Python is needed"),
        ([], {}, "the server answered 503"),
    ],
)
def test_a_cache_of_the_first_release_runs_without_the_hub(serve, flags, env, saying):
    fill_cache()
    hub = serve(intercept=lambda _: (503, {}))
    message = call(*GENERATE, *flags, env=hub.env | env).err
    assert message.count("warning") == 1
    assert saying in message
    assert len(hub.requests) == (0 if env else 1)


def test_a_cache_gains_the_files_that_it_never_had_or_has_lost(serve):
    fill_cache()
    (SNAPSHOT / "vocab.json").unlink()
    (SNAPSHOT / "vocab.json").symlink_to("../../blobs/deleted")
    source = write_tiny_model("source")
    write(source / "tokenizer_config.json", {"add_bos_token": True})
    hub = serve(source)
    assert call(*TOKENIZE, env=hub.env).out.split() == ["259", "257"]
    assert hub.fetched() == ["tokenizer_config.json", "vocab.json"]
    assert_runs_in_silence(hub)


@pytest.mark.parametrize(
    ("env", "folder"),
    [
        ({}, "home/.cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x"}, "home/x/huggingface/hub"),
        ({"HF_HOME": "~/hf", "XDG_CACHE_HOME": "x"}, "home/hf/hub"),
        ({"HF_HOME": "$DISK/${DISK}s/$NOT_SET", "DISK": "d"}, "d/ds/$NOT_SET/hub"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HOME": "hf"}, "home/old"),
        ({"HF_HUB_CACHE": "~/new", "HUGGINGFACE_HUB_CACHE": "old"}, "home/new"),
    ],
)
def test_where_the_cache_is(env, folder):
    fill_cache(cache=Path(folder) / CACHE.name)
    unset = dict.fromkeys(
        ["HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"], ""
    )
    home = {"HOME": str(Path("home").resolve())}
    assert call(*TOKENIZE, "--offline", env=unset | home | env).out.split() == ["257"]


@pytest.mark.parametrize(
    ("env", "saying"),
    [
        ({"HF_HUB_OFFLINE": "On"}, "downloads are off"),
        ({"TRANSFORMERS_OFFLINE": "1"}, "downloads are off"),
        ({"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1"}, "Python is needed to download"),
    ],
)
def test_what_turns_downloads_off(serve, env, saying):
    refused(*TOKENIZE, env=serve().env | NO_PYTHON | env, saying=saying)
