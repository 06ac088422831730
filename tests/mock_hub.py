"""A Hugging Face hub on this machine, which serves one folder as every repository."""

import hashlib
import os
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

COMMIT = "c0" * 20
TOKEN = "hf_secret"
CACHE = Path("cache/models--lab--tiny")
SNAPSHOT = CACHE / "snapshots" / COMMIT

Request = namedtuple("Request", "method revision name authorization range")


def etag(name, body):
    if name.endswith("safetensors"):
        return hashlib.sha256(body).hexdigest()
    return hashlib.sha1(b"blob %d\0%s" % (len(body), body)).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers, body=b"", fault=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(body[:1000])
        if callable(fault):
            fault()
        if fault != "cut":
            self.wfile.write(body[1000:])

    def lack(self, code, headers):
        return self.answer(404, {} if self.server.mirror else {"X-Error-Code": code} | headers)

    def do_GET(self):
        hub = self.server
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        revision, name = unquote(revision), unquote(name.replace("%2F", "(escaped slash)"))
        request = Request(
            self.command, revision, name, self.headers["Authorization"], self.headers["Range"]
        )
        hub.requests.append(request)
        if answer := hub.intercept(request):
            return self.answer(*answer)
        if revision not in hub.revisions:
            return self.lack("RevisionNotFound", {})
        headers = {"X-Repo-Commit": hub.revisions[revision]}
        if not (hub.folder / name).exists():
            return self.lack("EntryNotFound", headers)
        body = (hub.folder / name).read_bytes()
        headers["X-Linked-Etag"] = f'"{etag(name, body)}"'
        if hub.storage:  # It knows nothing of the hub's commits and hashes.
            headers = {"ETag": '"' + "5" * 64 + '"'}
        large = name.endswith("safetensors")
        if large and hub.redirect:
            headers["Location"] = hub.redirect + self.path
            return self.answer(302, headers | hub.redirect_headers, b"Found")
        fault = hub.faults.pop(0) if large and self.command == "GET" and hub.faults else None
        if isinstance(fault, int):
            return self.answer(fault, {"Retry-After": 0}, b"busy")
        start = int(request.range[6:-1]) if request.range and fault != "whole" else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        body = body[:-1] + b"!" if fault == "corrupt" else body
        return self.answer(206 if start else 200, headers, body[start:], fault)

    do_HEAD = do_GET


class MockHub(ThreadingHTTPServer):
    """Each of `faults` spoils one download of the weights; a function is called after 1,000 bytes.

    `intercept` may answer a request itself, with a status and headers. A `mirror` gives no reason
    for a 404. `redirect` is the address of the storage that holds the weights.
    """

    def __init__(
        self, folder, faults=(), intercept=None, redirect=None, storage=False, mirror=False
    ):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.faults, self.storage, self.mirror = folder, list(faults), storage, mirror
        self.intercept = intercept or (lambda _: None)
        self.redirect, self.redirect_headers = redirect, {}
        self.revisions = {"main": COMMIT, COMMIT: COMMIT}
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        # None of the user's own settings or tokens take part.
        prefixes = ("HF_", "HUGGING", "TRANSFORMERS_", "XDG_CACHE_HOME")
        self.env = {name: "" for name in os.environ if name.startswith(prefixes)} | {
            "HF_ENDPOINT": self.url,
            "HF_HUB_CACHE": "cache",
            "HF_TOKEN": TOKEN,
            "HOME": str(Path("home").resolve()),
            "no_proxy": "*",
        }
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """Tests kill clients in the middle of an answer."""
