"""Downloads files of one commit of a model into the Hugging Face cache.

The input is a Request. The first reply has the `commit` and all the `files` that it holds. A
second one has a `failure`, if the download stopped for a reason that is not the user's to fix.
"""

import contextlib
import errno
import hashlib
import json
import os
import re
import signal
import sys
import uuid
from pathlib import Path
from typing import TypedDict

from huggingface_hub import constants, errors, get_token, model_info, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from replies import Refusal, send

LOG_IN = "set HF_TOKEN or run `hf auth login`"


class Request(TypedDict):
    repository: str
    revision: str
    commit: str
    """The one that the cache already has for the revision, or empty."""
    files: list[list[str]]
    """Of each list, the first file that the commit has is fetched."""
    folder: str
    """The repository's folder in the cache."""
    quiet: bool


def stop(signal_number: int, _frame: object) -> None:
    """Exits at once, since an exception would wait for the library's threads to finish.

    The library never resumes a part that has a random name, so those that we hold are deleted.
    """
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if (file := descriptor.readlink()).match("blobs/*.*.incomplete"):
                file.unlink()
    os._exit(128 + signal_number)


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}")
    temporary.write_text(text)
    temporary.replace(path)


def discard_if_damaged(file: Path) -> bool:
    """The library checks only a file's size, but it names the blob by the hub's hash."""
    blob = file.parent / file.readlink() if file.is_symlink() else file
    if re.fullmatch("[0-9a-f]{64}", blob.name):
        digest = hashlib.sha256()
    elif re.fullmatch("[0-9a-f]{40}", blob.name):
        digest = hashlib.sha1(b"blob %d\0" % blob.stat().st_size)  # As git hashes a file.
    else:
        return False
    with blob.open("rb") as contents:
        while piece := contents.read(1 << 20):
            digest.update(piece)
    if digest.hexdigest() == blob.name:
        return False
    file.unlink(missing_ok=True)
    blob.unlink(missing_ok=True)
    return True


def download(request: Request) -> None:
    repository, folder = request["repository"], Path(request["folder"])
    info = model_info(
        repository,
        revision=request["commit"] or request["revision"],
        timeout=constants.HF_HUB_ETAG_TIMEOUT,
    )
    commit = info.sha or ""
    if not re.fullmatch(request["commit"] or "[0-9a-f]{40}", commit) or not info.siblings:
        raise ValueError("the server did not list the files of the commit that was asked for")
    files: dict[str, object] = {sibling.rfilename: {} for sibling in info.siblings}
    listing = {"commit": commit, "files": files}  # In the form of the library's own listings.
    send(listing)
    # It is written before any file, so that a later run can tell if this one was stopped.
    write_atomically(folder / "listings" / f"{commit}.json", json.dumps(listing))

    available = [[file for file in choices if file in files] for choices in request["files"]]
    wanted = [choices[0] for choices in available if choices]
    snapshot = folder / "snapshots" / commit
    missing = [file for file in wanted if not (snapshot / file).exists()]
    if missing:
        snapshot_download(
            repository, revision=commit, allow_patterns=missing, cache_dir=folder.parent
        )
    if damaged := [file for file in missing if discard_if_damaged(snapshot / file)]:
        raise ValueError(f"{', '.join(damaged)} arrived damaged")
    if not request["commit"]:
        write_atomically(folder / "refs" / request["revision"], commit)


def cause_of(error: BaseException) -> str:
    """The hub's own words where it gave any, on one line, and without the token."""
    cause = str(error) or type(error).__name__
    if isinstance(error, errors.HfHubHTTPError):
        cause = f"the server answered {error.response.status_code} {error.server_message or ''}"
    with contextlib.suppress(OSError):  # The token's file may be the very thing that failed.
        if token := get_token():
            cause = cause.replace(token, "(the token)")
    return " ".join(cause.split())[:500].rstrip(".")


def remedy_for(error: BaseException, request: Request) -> str | None:
    """None if there is nothing to do but to try again."""
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if isinstance(error, errors.GatedRepoError):
        return (
            "The model is gated: ask for access on its page on the hub, and once that is granted, "
            f"{LOG_IN} with a token of the same account that may read gated repositories"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        if request["commit"] in ("", request["revision"]):
            return "Check the revision after the @"
        return (
            f"The hub no longer has commit {request['commit']}, which is in the cache. To move to "
            f"the newest, remove {request['folder']}/refs/{request['revision']}"
        )
    # The hub answers alike for a model that is not there, and for one that the token may not read.
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return (
            "There is no folder of that name either, so check the name. If the model is private or "
            f"your login has expired, {LOG_IN}. A public model needs no token, and "
            "HF_HUB_DISABLE_IMPLICIT_TOKEN=1 sends none"
        )
    if isinstance(error, OSError) and error.filename and error.errno != errno.ENOSPC:
        return "Set HF_HOME to a folder that you can read and write"
    return None


def main() -> None:
    request: Request = json.load(sys.stdin.buffer)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, stop)
    if request["quiet"] or not sys.stderr.isatty():
        disable_progress_bars()
    try:
        download(request)
    except Exception as raised:
        # The library reports many different failures as a file that is not in the cache.
        is_wrapper = isinstance(raised, errors.LocalEntryNotFoundError)
        error = (raised.__cause__ if is_wrapper else None) or raised
        name = f"{request['repository']}@{request['revision']}".removesuffix("@main")
        message = f"cannot download {name}: {cause_of(error)}"
        if remedy := remedy_for(error, request):
            raise Refusal(f"{message}. {remedy}") from None
        advice = "Check the network and HF_ENDPOINT, and run the command again"
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (429, 503):
            advice = "The hub is busy; run the command again in a few minutes"
        send({"failure": f"{message}. {advice}"})
