"""The build backend that pip calls. It builds the wheel in a pinned environment of its own, so the
user needs no compiler and no library."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel"]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < (2, 28):
        raise SystemExit("error: decodelab needs Linux with glibc 2.28 or later")
    if config_settings:
        raise SystemExit("error: decodelab's build takes no --config-settings")
    done = subprocess.run(
        ["bash", Path(__file__).with_name("build_wheel"), wheel_directory],
        env=os.environ | {"DECODELAB_RATTLER_PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise SystemExit("error: the wheel could not be built, for the reason above")
    return done.stdout.strip()
