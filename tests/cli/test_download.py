"""The downloader, against a hub of our own on this machine."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import call, generate, refused

COMMIT = "c0" * 20


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers, body=b"", sent=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub, name = self.server, self.path.split("/")[-1]
        hub.requests.append((name, self.headers["Authorization"], self.headers["Range"]))
        if not (hub.folder / name).exists():
            return self.answer(404, {})
        body = (hub.folder / name).read_bytes()
        large = name.endswith("safetensors")
        digest = hashlib.sha256(body) if large else hashlib.sha1(b"blob %d\0%s" % (len(body), body))
        headers = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": f'"{digest.hexdigest()}"'}
        if hub.storage:  # It knows nothing of the hub's commits and hashes.
            headers = {"ETag": '"' + "5" * 64 + '"'}
        if large and hub.redirect:
            return self.answer(302, headers | {"Location": hub.redirect + self.path})
        fault = hub.faults.pop(0) if large and self.command == "GET" and hub.faults else None
        if isinstance(fault, int):
            return self.answer(fault, {"Retry-After": 0}, b"busy")
        start = (
            int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "whole" else 0
        )
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        body = body[:-1] + b"!" if fault == "corrupt" else body
        return self.answer(
            206 if start else 200, headers, body[start:], 1000 if fault == "cut" else None
        )

    do_HEAD = do_GET


@pytest.fixture
def serve(tiny):
    servers = []

    def start(faults=(), redirect=None, storage=False):
        hub = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        hub.folder, hub.faults, hub.redirect, hub.requests = tiny, list(faults), redirect, []
        hub.storage = storage
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        hub.env = {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": "cache",
            "HF_TOKEN": "secret",
            "HF_HUB_OFFLINE": "",
            "no_proxy": "*",
        }
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        servers.append(hub)
        return hub

    yield start
    for hub in servers:
        hub.shutdown()


def texts(model, **options):
    return [sample["text"] for sample in generate("a", f"model={model}", **options)]


@pytest.mark.parametrize("faults", [[429, 503], ["cut", "cut"], ["cut", "whole"], ["corrupt"]])
def test_a_download_survives(serve, tiny, faults):
    hub = serve(faults)
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert not hub.faults
    assert ("bytes=1000-" in [r[2] for r in hub.requests]) == ("cut" in faults)


def test_a_file_that_never_matches_its_hash_is_not_kept(serve):
    message = call("generate", "a", "model=lab/tiny", env=serve(["corrupt"] * 9).env, status=1).err
    assert "hash" in message
    assert not list(Path("cache").rglob("model.safetensors"))


def test_the_token_goes_only_to_the_first_origin(serve, tiny):
    other = serve()
    hub = serve(redirect=other.url)
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert {request[1] for request in hub.requests} == {"Bearer secret"}
    assert {request[1] for request in other.requests} == {None}


def test_a_file_in_storage_is_named_and_checked_by_the_hash_in_the_redirect(serve, tiny):
    storage = serve(["corrupt"], storage=True)
    hub = serve(redirect=storage.url)
    assert texts("lab/tiny", env=hub.env) == texts(tiny)
    assert not storage.faults
    weights = (tiny / "model.safetensors").read_bytes()
    blob = Path("cache/models--lab--tiny/blobs") / hashlib.sha256(weights).hexdigest()
    assert blob.read_bytes() == weights


def test_a_full_cache_needs_no_request(serve):
    hub = serve()
    refused("generate", "a", "model=lab/tiny", "--offline", env=hub.env, saying="--offline")
    assert not hub.requests
    first = texts("lab/tiny", env=hub.env)
    assert Path("cache/models--lab--tiny/refs/main").read_text() == COMMIT
    hub.requests.clear()
    assert texts("lab/tiny", env=hub.env) == texts(f"lab/tiny@{COMMIT}", env=hub.env) == first
    assert not hub.requests
