"""Runs clang-tidy on every C++ file, after checking that it finds a planted fault.

Usage: tidy.py BUILD_FOLDER [FILE...]
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLANTED = """#include <string>
#include "decodelab/decodelab.h"
size_t Planted(std::string a) { std::string b = std::move(a); return a.size() + b.size(); }
"""


def flags(build):
    """One set for all files: the union of the build's include folders and definitions."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        for word, following in zip(words, [*words[1:], ""], strict=True):
            if word.startswith(("-I", "-D")) or word == "-isystem":
                found[word + following if word == "-isystem" else word] = None
    compiler = os.environ["CXX"]

    def ask(question):
        return subprocess.check_output([compiler, question], text=True).strip()

    return [
        *found,
        f"-isystem{Path(compiler).parents[1]}/include",  # Implicit for the environment's compiler.
        "-std=c++20",
        "-DHWY_COMPILE_ONLY_STATIC",
        f"--target={ask('-dumpmachine')}",
        f"--sysroot={ask('-print-sysroot')}",
        f"--gcc-install-dir={Path(ask('-print-libgcc-file-name')).parent}",
    ]


def units(build):
    """What the build compiles, mostly in units of many files. No file may be left out of it."""
    found = [Path(e["file"]) for e in json.loads((build / "compile_commands.json").read_text())]
    found = [path for path in found if path.is_relative_to(ROOT)]  # Not nanobind's own.
    included = "".join(path.read_text() for path in found if path.is_relative_to(build))
    for folder in ("src", "tests", "docs"):
        for path in (ROOT / folder).rglob("*.cc"):
            if path not in found and f'"{path}"' not in included:
                sys.exit(f"{path} is not part of the build, so clang-tidy would not see it")
    return found


def main():
    build = Path(sys.argv[1])
    common = flags(build)

    def tidy(path):
        command = [
            "clang-tidy",
            "--quiet",
            f"--config-file={ROOT}/.clang-tidy",
            path,
            "--",
            *common,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    # As in the build's units, the fault is in a file that the one given to clang-tidy includes.
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "tests").mkdir()
        Path(scratch, "tests/planted.cc").write_text(PLANTED)
        Path(scratch, "unit.cc").write_text(f'#include "{scratch}/tests/planted.cc"\n')
        found = tidy(f"{scratch}/unit.cc").stdout
    if "bugprone-use-after-move" not in found or "clang-diagnostic-error" in found:
        sys.exit(f"clang-tidy does not parse the sources: it missed a planted fault\n{found}")

    files = sys.argv[2:] or units(build)
    failures = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for result in pool.map(tidy, files):
            failures += result.returncode != 0
            print(result.stdout or (result.stderr if result.returncode else ""), end="", flush=True)
    print(f"clang-tidy: {len(files)} units, {failures} with faults")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
