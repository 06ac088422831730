"""A Hugging Face hub on this machine, which serves one folder as every repository."""

import hashlib
import json
import re
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "c0" * 20
TOKEN = "hf_secret"
CACHE = Path("cache/models--lab--tiny")
SNAPSHOT = CACHE / "snapshots" / COMMIT
# The variables that could bring the user's own settings or tokens into a test.
VARIABLES = ("HF_", "HUGGING", "TRANSFORMERS_")

# `name` is that of a file. It is empty in a request for a listing, and `path` says which.
Request = namedtuple("Request", "method path revision name authorization")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers, body=b"", midway=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(body[: len(body) // 2])
        if midway:
            midway()
        self.wfile.write(body[len(body) // 2 :])

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        match = re.search(r"/(resolve|revision|tree)/([^/]+)/?(.*)", path)
        kind, revision, name = map(unquote, match.groups()) if match else ("", "", "")
        request = Request(self.command, path, revision, name, self.headers["Authorization"])
        hub.requests.append(request)
        if answer := hub.intercept(request):
            return self.answer(*answer)
        if revision not in hub.revisions:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})

        commit, files = hub.revisions[revision], hub.files()
        if kind == "revision":
            siblings = [{"rfilename": name} for name in files]
            return self.answer(200, {}, {"id": "lab/tiny", "sha": commit, "siblings": siblings})
        if kind == "tree" and not name:
            entries = [
                {"type": "file", "path": name, "size": len(body), "oid": etag(body)}
                for name, body in files.items()
            ]
            return self.answer(200, {}, entries)
        if name not in files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": f'"{etag(files[name])}"'}
        return self.answer(200, headers, files[name], lambda: hub.midway(name))

    do_HEAD = do_POST = do_GET


def etag(body):
    """As the hub's: SHA-256 for a large file, and git's hash for a small one."""
    if len(body) > 10_000:
        return hashlib.sha256(body).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()


class MockHub(ThreadingHTTPServer):
    """`intercept` may answer a request itself, with a status, headers and perhaps a body.

    `midway` is called with the name of a file when half of it has been sent.
    """

    def __init__(self, folder, intercept=lambda _: None, midway=lambda _: None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.intercept, self.midway = folder, intercept, midway
        self.revisions = {"main": COMMIT, COMMIT: COMMIT}
        self.requests = []
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(Path("home").resolve()),
            "HF_HUB_CACHE": "cache",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_TOKEN": TOKEN,
            "no_proxy": "*",
            # It needs no certificates, and loading them would slow each download.
            "SSL_CERT_FILE": "",
            "SSL_CERT_DIR": "none",
        }
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def files(self):
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def fetched(self):
        """The names of the files that were sent, once for each time."""
        return sorted(each.name for each in self.requests if each.name and each.method == "GET")

    def handle_error(self, *_):
        """Tests kill clients in the middle of an answer."""
