"""Imports torch and transformers, which decodelab does not install by default."""

import importlib
import shlex
import site
import sys
import sysconfig
from importlib import metadata, util

from ._errors import UserError

_OLDEST_TRANSFORMERS = (5, 17)


def install_command(libtorch: str = "") -> str:
    """`libtorch` is the version that this build is bound to, if it is bound to one."""
    packages = ["transformers>={}.{}".format(*_OLDEST_TRANSFORMERS), "accelerate", "peft"]
    if util.find_spec("torch") is None:
        packages.append(f"torch=={libtorch}" if libtorch else "torch")
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])


def _lack() -> str:
    for package in ("transformers", "torch"):
        if util.find_spec(package) is None:
            return f"this Python lacks {package}"
    version = metadata.version("transformers")
    is_old = tuple(map(int, version.split(".")[:2])) < _OLDEST_TRANSFORMERS
    return f"this Python's {version} is too old" if is_old else ""


def import_transformers(cause: str, libtorch: str) -> None:
    """`cause` says why it is needed."""
    if "decodelab._transformers" in sys.modules:
        return
    site.addsitedir(sysconfig.get_path("purelib"))  # A checkout may just have installed them.
    importlib.invalidate_caches()
    if lack := _lack():
        raise UserError(
            f"{cause}. That needs transformers, and {lack}. Run: {install_command(libtorch)}"
        )
    importlib.import_module("decodelab._transformers")
