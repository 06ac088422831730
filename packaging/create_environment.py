"""Installs conda-forge packages on a machine with no conda tool.

Usage: CONDA_PKGS_DIRS=FOLDER create_environment.py PREFIX SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, VirtualPackageOverrides, install, solve


async def create(prefix: str, specs: list[str]) -> None:
    # CONDA_OVERRIDE_CUDA lets a login node with no GPU install for the nodes that have one.
    machine = VirtualPackage.detect(VirtualPackageOverrides.from_env())
    records = await solve(["conda-forge"], specs, virtual_packages=machine)
    cache = Path(os.environ["CONDA_PKGS_DIRS"])
    await install(records, prefix, cache_dir=cache, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # The installer's threads can crash an interpreter that shuts down under them.
    os._exit(0)
