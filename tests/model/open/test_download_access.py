"""Busy hubs, tokens, gated models and huggingface_hub's variables."""

import os
import signal
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from mock_hub import TOKEN
from support import PROGRAM, call, refused, write

TOKENIZE = "tokenize", "the", "model=lab/tiny"
STORED = "home/.cache/huggingface/token"
INVALID = "Invalid credentials in Authorization header"


def limited(seconds, remaining=0):
    return {"RateLimit": f'"resolvers";r={remaining};t={seconds}'}


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, limited(13), 13),
        (429, limited(13) | {"Retry-After": 40}, 13),
        (429, limited(13, remaining=5) | {"Retry-After": 40}, 40),
        (503, limited(13) | {"Retry-After": 400}, 400),
    ],
)
def test_a_wait_is_announced_and_can_be_interrupted(serve, status, headers, seconds):
    hub = serve(intercept=lambda _: (status, headers))
    options = {"env": os.environ | hub.env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAM, *TOKENIZE], **options) as process:
        line = process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert f"{status}; waiting {seconds} s" in line
    assert len(hub.requests) == 1


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_no_request_comes_before_the_limit_is_lifted(serve, method):
    arrivals = []

    def refuse_for_a_second(request):
        if request.method != method:
            return None
        arrivals.append(time.monotonic())
        return arrivals[-1] < arrivals[0] + 1 and (429, limited(1))

    done = call(*TOKENIZE, env=serve(intercept=refuse_for_a_second).env)
    assert (done.out.split(), done.err.count("waiting 1 s")) == (["257"], 1)


def test_a_wait_of_hours_is_left_to_the_user(serve):
    later = formatdate(time.time() + 2.5 * 3600, usegmt=True)
    hub = serve(intercept=lambda _: (429, {"Retry-After": later}))
    message = call(*TOKENIZE, env=hub.env | {"HF_TOKEN": ""}, status=1).err
    assert "again in 2h" in message
    assert "HF_TOKEN" in message
    assert len(hub.requests) == 1


def test_a_stale_token_does_not_stop_a_public_model(serve):
    write(STORED, TOKEN)
    hub = serve(intercept=lambda r: r.authorization and (401, {"X-Error-Message": INVALID}))
    done = call(*TOKENIZE, env=hub.env | {"HF_TOKEN": ""})
    assert done.out.split() == ["257"]
    assert [r.authorization for r in hub.requests if r.authorization] == [f"Bearer {TOKEN}"]
    assert done.err.count(STORED) == done.err.count(INVALID) == 1
    assert TOKEN not in done.err


def test_a_token_that_cannot_be_read_does_not_stop_a_public_model(serve):
    Path(STORED).mkdir(parents=True)
    done = call(*TOKENIZE, env=serve().env | {"HF_TOKEN": ""})
    assert done.out.split() == ["257"]
    assert STORED in done.err


def gate(request):
    headers = {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access to lab/tiny is restricted."}
    if request.authorization == "Bearer stale":
        return 401, {"X-Error-Message": INVALID}
    return 403 if request.authorization else 401, headers


@pytest.mark.parametrize(
    ("env", "stored", "saying"),
    [
        ({"HF_TOKEN": TOKEN}, None, "The token came from HF_TOKEN"),
        ({}, TOKEN, STORED),
        ({}, None, "No token was found"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN"),
        ({"HF_TOKEN": "stale"}, None, "The token from HF_TOKEN was rejected"),
    ],
)
def test_a_gated_model_shows_the_reason_the_tokens_origin_and_the_remedy(
    serve, env, stored, saying
):
    if stored:
        write(STORED, stored)
    env = serve(intercept=gate).env | {"HF_TOKEN": ""} | env
    words = ["Access to lab/tiny is restricted.", saying, "ask for access", "hf auth login"]
    refused(*TOKENIZE, env=env, saying=words)


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_servers_message_shows_neither_the_token_nor_control_characters(serve, status):
    hub = serve(intercept=lambda r: (status, {"X-Error-Message": f"\x1b[31m {r.authorization}?"}))
    message = call(*TOKENIZE, env=hub.env, status=(1, 2)).err
    assert "Bearer (the token)?" in message
    assert TOKEN not in message
    assert "\x1b" not in message


def test_a_wrong_name_or_revision_is_told_apart(serve):
    hub = serve()
    refused("tokenize", "a", "model=lab/tiny@v9", env=hub.env, saying="Check the revision")
    hub.intercept = lambda _: (404, {"X-Error-Code": "RepoNotFound"})
    refused(*TOKENIZE, env=hub.env, saying="Check the model's name")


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
def test_where_the_cache_is(serve, env, folder):
    call(*TOKENIZE, env=serve().env | {"HF_HUB_CACHE": ""} | env)
    assert list(Path().rglob("models--*/refs")) == [Path(folder) / "models--lab--tiny/refs"]


@pytest.mark.parametrize(
    ("env", "sent"),
    [
        ({}, "stored"),
        ({"HF_HOME": "~/hf"}, "at_home"),
        ({"HF_TOKEN_PATH": "~/key", "HF_HOME": "~/hf"}, "by_path"),
        ({"HUGGING_FACE_HUB_TOKEN": "older", "HF_TOKEN_PATH": "~/key"}, "older"),
        ({"HF_TOKEN": " new\r\ner\n", "HUGGING_FACE_HUB_TOKEN": "older"}, "newer"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes", "HF_TOKEN": "newer"}, None),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}, "stored"),
    ],
)
def test_which_token_is_sent(serve, env, sent):
    for path, token in {
        STORED: "stored",
        "home/hf/token": "at_home",
        "home/key": "by_path",
    }.items():
        write(path, token + "\n")
    hub = serve()
    call(*TOKENIZE, env=hub.env | {"HF_TOKEN": ""} | env)
    assert {request.authorization for request in hub.requests} == {sent and f"Bearer {sent}"}


@pytest.mark.parametrize(
    ("env", "offline"),
    [
        ({"HF_HUB_OFFLINE": "On"}, True),
        ({"TRANSFORMERS_OFFLINE": "1"}, True),
        ({"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1"}, False),
    ],
)
def test_what_turns_downloads_off(serve, env, offline):
    hub = serve()
    call(*TOKENIZE, env=hub.env | env, status=2 if offline else 0)
    assert bool(hub.requests) != offline


def test_a_sign_in_page_does_not_enter_the_cache(serve):
    hub = serve(intercept=lambda _: (200, {"Content-Type": "text/html; charset=utf-8"}, b"<html>"))
    refused(*TOKENIZE, env=hub.env, saying=["a web page", "sign in"])
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]
    hub.intercept = lambda _: None
    assert call(*TOKENIZE, env=hub.env).out
