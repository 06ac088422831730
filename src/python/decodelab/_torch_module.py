"""The LibTorch module of the wheel, which is compiled for whichever torch is installed beside it.

No two versions of LibTorch are compatible. So the wheel carries the module's source, and a wheel
from `./dev pack` also carries it compiled for one version.
"""

import hashlib
import importlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

PACKAGE = Path(__file__).absolute().parent
SOURCE = PACKAGE / "torch_source"
_OLDEST_TORCH = (2, 11)


class NoModuleError(Exception):
    """Its message is for the user."""


def file_name(torch_version: str) -> str:
    """The builds of one version, such as 2.11.0+cpu and 2.11.0+cu130, take the same module."""
    return f"libdecodelab_torch-{torch_version.partition('+')[0]}.so"


def _core_file() -> Path:
    return next(PACKAGE.glob("_core*.so"))


def _compiler() -> list[str]:
    try:
        return shlex.split(os.environ.get("CXX", "")) or ["c++"]
    except ValueError as error:
        raise NoModuleError(f"CXX is not a command: {error}") from None


def header_folders(torch_folder: Path) -> list[Path]:
    """conda's torch has only links to its libraries, and its headers are beside the real files."""
    real_home = (torch_folder / "lib/libc10.so").resolve().parents[1]
    return [torch_folder / "include", real_home / "include"]


def _run(command: list[str], log: IO[bytes], wants_to_stop: Callable[[], bool]) -> int:
    """In a session of its own, so that the compiler's children can be stopped with it."""
    with subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as compiler:
        try:
            while compiler.poll() is None and not wants_to_stop():
                time.sleep(0.1)
        finally:
            if compiler.poll() is None:
                os.killpg(compiler.pid, signal.SIGTERM)
    return compiler.returncode


def compile_module(
    torch_folder: Path,
    output: Path,
    link_flags: Sequence[str] = (),
    wants_to_stop: Callable[[], bool] = lambda: False,
) -> None:
    """The module names its libraries without a path: they are loaded before it is."""
    compiler = _compiler()
    flags = ["-std=c++20", "-O1", "-w", "-DNDEBUG", "-DFMT_HEADER_ONLY", "-fPIC", "-shared", "-s"]
    flags += [f"-I{folder}" for folder in (SOURCE, *header_folders(torch_folder))]
    flags.append("-Wl,-z,defs,-Bsymbolic")
    libraries = [str(_core_file()), f"-L{torch_folder / 'lib'}", "-ltorch_cpu", "-lc10", "-ldl"]
    remedy = "name GCC 11 or later in CXX, or make a wheel for this torch with `./dev pack`"
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch, tempfile.TemporaryFile() as log:
        unit, built = Path(scratch, "module.cc"), Path(scratch, output.name)
        files = sorted(SOURCE.glob("decodelab/model/backends/torch/*.cc"))
        unit.write_text("".join(f'#include "{file.relative_to(SOURCE)}"\n' for file in files))
        command = [*compiler, *flags, str(unit), *libraries, *link_flags, "-o", str(built)]
        try:
            status = _run(command, log, wants_to_stop)
        except OSError as error:
            raise NoModuleError(
                f"the first use of a torch compiles a module for it, but {compiler[0]} cannot be "
                f"run ({error.strerror}); {remedy}"
            ) from None
        if status != 0:
            log.seek(0)
            raise NoModuleError(
                f"{compiler[0]} could not compile the module for {torch_folder}; {remedy}\n"
                + log.read(2000).decode(errors="replace")
            )
        built.replace(output)


def find_module(wants_to_stop: Callable[[], bool]) -> Path:
    """Imports torch, and returns the module for it."""
    try:
        torch = importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise NoModuleError(
            ".pt files, `export`, the portable backend, bfloat16 and GPUs need PyTorch, which "
            f"cannot be imported ({error}); run `pip install torch`"
        ) from None
    version = str(torch.__version__)
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_TORCH:
        raise NoModuleError(f"torch {version} is too old; run `pip install 'torch>=2.11'`")
    if (packed := PACKAGE / file_name(version)).exists():
        return packed

    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("DECODELAB_CACHE") or caches / "decodelab").absolute()
    folder = cache / f"torch-modules-{hashlib.sha256(_core_file().read_bytes()).hexdigest()[:12]}"
    module = folder / file_name(version)
    if module.exists():
        return module
    print(f"Compiling {module} for torch {version} (once, about a minute)", file=sys.stderr)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        compile_module(Path(torch.__path__[0]), module, wants_to_stop=wants_to_stop)
    except OSError as error:
        raise NoModuleError(
            f"cannot write {module} ({error.strerror}); name another folder in DECODELAB_CACHE"
        ) from None
    return module
