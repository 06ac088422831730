"""Tokens, gated models, and names that the hub does not know."""

from pathlib import Path

from mock_hub import CACHE, COMMIT, TOKEN
from support import call, refused, write

TOKENIZE = "tokenize", "the", "model=lab/tiny"
REJECTED = 401, {"X-Error-Message": "Invalid credentials in Authorization header"}


def test_a_gated_model_shows_the_reason_and_the_remedy(serve):
    """As on the hub, anyone may list its files."""
    reason = "Access to lab/tiny is restricted."
    gate = 403, {"X-Error-Code": "GatedRepo", "X-Error-Message": reason}
    hub = serve(intercept=lambda request: request.name and gate)
    refused(*TOKENIZE, env=hub.env, saying=[reason, "ask for access", "hf auth login"])


def test_a_login_that_has_expired_is_renewed(serve):
    write("home/token", "expired")
    write("home/stored_tokens", "[me]\nhf_token = expired\nrefresh_token = r\nexpires_at = 1\n")

    def intercept(request):
        if request.path == "/oauth/token":
            return 200, {}, {"access_token": "renewed", "expires_in": 1000000}
        return request.authorization != "Bearer renewed" and REJECTED

    done = call(*TOKENIZE, env=serve(intercept=intercept).env | {"HF_TOKEN": ""})
    assert (done.out.split(), done.err) == (["257"], "")
    assert Path("home/token").read_text() == "renewed"


def test_a_rejected_token_gets_a_remedy_and_is_never_printed(serve):
    hub = serve(intercept=lambda r: (401, {"X-Error-Message": f"\x1b[31m {r.authorization}?"}))
    message = call(*TOKENIZE, env=hub.env, status=2).err
    assert "Bearer (the token)?" in message
    assert "hf auth login" in message
    assert TOKEN not in message
    assert "\x1b" not in message


def test_an_unknown_model_may_be_a_mistyped_folder(serve):
    hub = serve(intercept=lambda _: (404, {"X-Error-Code": "RepoNotFound"}))
    refused(*TOKENIZE, env=hub.env, saying=["lab/tiny", "no folder", "check the name"])
    refused(*TOKENIZE, "--offline", env=hub.env, saying="lab/tiny is neither a folder")


def test_an_unknown_revision_is_told_from_a_commit_that_is_gone(serve):
    hub = serve()
    refused("tokenize", "a", "model=lab/tiny@v9", env=hub.env, saying=["@v9", "the revision"])
    write(CACHE / "refs/main", COMMIT)
    hub.revisions = {"main": "d1" * 20}
    refused(*TOKENIZE, env=hub.env, saying=f"remove {CACHE}/refs/main")


def test_a_sign_in_page_does_not_enter_the_cache(serve):
    hub = serve(intercept=lambda _: (200, {"Content-Type": "text/html"}, b"<html>"))
    message = call(*TOKENIZE, env=hub.env, status=1).err
    assert "HF_ENDPOINT" in message
    assert "Traceback" not in message
    assert not Path("cache").exists()
