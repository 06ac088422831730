"""Packs decodelab for a node that has pip's torch, and neither a network nor a compiler."""

import argparse
import os
import platform
import runpy
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECKS = [*ROOT.glob("tests/gpu/*.py"), ROOT / "tests/benchmarks/random_llama.py"]
CHECKS += [ROOT / "tests/families.py", ROOT / "tests/support.py"]
TORCH_PARTS = ("torch/include/", "torch/lib/libtorch_cpu.so", "torch/lib/libc10.so")


def run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit("error: the pack could not be made, for the reason above")


def download(python: str, folder: Path, *what: str | Path) -> None:
    """Wheels for the node's Python, and for any glibc that decodelab's own wheel runs on."""
    tags = ["2014", *(f"_2_{minor}" for minor in range(17, 29))]
    node = [f"--platform=manylinux{tag}_{platform.machine()}" for tag in tags]
    node += [f"--python-version={python}", "--only-binary=:all:"]
    run(sys.executable, "-I", "-m", "pip", "download", "--quiet", *node, "--dest", folder, *what)


def fetch_torch(version: str, python: str, scratch: Path) -> Path:
    """What it takes to compile against it."""
    download(python, scratch, "--no-deps", f"torch=={version}")
    [wheel] = scratch.glob("torch-*.whl")
    if wheel.name.split("-")[1].partition("+")[0] != version:
        sys.exit(f"error: --torch takes the whole version, such as {wheel.name.split('-')[1]}")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch, [n for n in archive.namelist() if n.startswith(TORCH_PARTS)])
    return scratch / "torch"


def build_wheel_with_module(version: str, torch_folder: Path, scratch: Path) -> Path:
    run(ROOT / "packaging/build_wheel", scratch / "plain")
    run(sys.executable, "-I", "-m", "wheel", "unpack", "--dest", scratch, *scratch.glob("plain/*"))
    [package] = scratch.glob("decodelab-*/decodelab")
    builder = runpy.run_path(str(package / "_torch_module.py"))
    # As in the wheel itself, what the node's libstdc++ may lack comes from the compiler's archive.
    flags = ["-nostdlib++", os.environ["DECODELAB_OLD_LIBSTDCXX"], "-l:libstdc++.a", "-lm"]
    flags.append("-Wl,--exclude-libs,ALL")
    print(f"Compiling the module for torch {version}", file=sys.stderr)
    try:
        builder["compile_module"](torch_folder, package / builder["file_name"](version), flags)
    except builder["NoModuleError"] as error:
        sys.exit(f"error: {error}")
    run(sys.executable, "-I", "-m", "wheel", "pack", "--dest-dir", scratch, package.parent)
    return next(scratch.glob("decodelab-*.whl"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev pack", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--torch", required=True, help="the node's version, such as 2.11.0")
    parser.add_argument("--python", required=True, help="the node's version, such as 3.12")
    options = parser.parse_args()
    folder, version = options.folder, options.torch.partition("+")[0]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        sys.exit(f"error: {folder} is in use; name a new or empty folder")

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        torch_folder = fetch_torch(version, options.python, scratch)
        wheel = build_wheel_with_module(version, torch_folder, scratch)
        download(options.python, scratch / "pack/wheels", wheel, "pytest")
        for file in CHECKS:
            shutil.copy(file, scratch / "pack")
        shutil.copytree(scratch / "pack", folder, dirs_exist_ok=True)
    print(f"Packed {folder}. Copy it to the node, and there, in that folder:")
    print("  pip install --no-index --find-links wheels decodelab pytest\n  python check.py")


if __name__ == "__main__":
    main()
