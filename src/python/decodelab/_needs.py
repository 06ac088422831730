"""Imports torch and transformers, which decodelab does not install by default."""

import importlib
import os
import shlex
import site
import sys
import sysconfig
from collections.abc import Callable
from importlib import metadata, util

from . import _core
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


def _install_in_checkout() -> bool:
    """Returns whether this is the program of a checkout."""
    if not os.environ.get("DECODELAB_BUILD_PART"):
        return False
    _core.build_part("transformers")
    site.addsitedir(sysconfig.get_path("purelib"))
    importlib.invalidate_caches()
    return True


def with_transformers_if_imported(run_file: Callable[[], object]) -> None:
    """A file of plug-ins that makes a model is the first to need it."""
    try:
        run_file()
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "transformers", "peft") or not _install_in_checkout():
            raise
        run_file()


def import_transformers(cause: str, libtorch: str) -> None:
    """`cause` says why it is needed."""
    if "decodelab._transformers" in sys.modules:
        return
    _install_in_checkout()
    if lack := _lack():
        raise UserError(
            f"{cause}. That needs transformers, and {lack}. Run: {install_command(libtorch)}"
        )
    importlib.import_module("decodelab._transformers")
