"""Where the built files look for libraries, and the flags that a build type gets."""

import json
import platform
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from support import PROGRAM, ROOT, call, newest_glibc, write

BUILD = Path(PROGRAM).resolve().parents[1]
READELF = f"{platform.machine()}-conda-linux-gnu-readelf"  # It comes with the compiler.


def dynamic_entries(binary, tag):
    """The values of the entries of an ELF file's dynamic section whose tag matches a pattern."""
    listing = subprocess.check_output([READELF, "--dynamic", "--wide", binary], text=True)
    return re.findall(rf"\((?:{tag})\).*?\[(.*)\]", listing)


@pytest.mark.parametrize(
    "name", ["bin/decodelab", "lib/libdecodelab.so", "lib/libdecodelab_torch.so"]
)
def test_no_library_is_sought_in_the_working_directory(name):
    """The loader takes an empty entry for the working directory, and a relative one from there."""
    paths = dynamic_entries(BUILD / name, "RPATH|RUNPATH")
    assert paths
    for path in paths:
        for entry in path.split(":"):
            assert entry.startswith(("/", "$ORIGIN")), path


def test_empty_libraries_in_the_working_directory_do_no_harm(tiny):
    needed = [
        name
        for library in BUILD.glob("lib/libdecodelab*.so")
        for name in dynamic_entries(library, "NEEDED")
    ]
    assert any(name.startswith("libfmt.so") for name in needed)
    for name in needed:
        write(Path(name).name, "")
    # The portable backend opens the second library.
    done = call("generate", "a", f"model={tiny}", "max_new_tokens=1", "--backend=portable")
    assert "logprob" in done.out


def test_the_build_and_the_conda_recipe_keep_to_glibc_2_28():
    for name in ("bin/decodelab", "lib/libdecodelab.so", "lib/libdecodelab_torch.so"):
        assert newest_glibc(BUILD / name) <= (2, 28)
    needs = yaml.safe_load((ROOT / "packaging/recipe.yaml").read_text())["requirements"]
    assert "sysroot_linux-64 2.28.*" in needs["build"]
    assert "__glibc >=2.28,<3" in needs["run"]
    assert [library for library in needs["host"] if not re.search(r" .*(<|\*)", library)] == []


def test_running_installs_and_builds_only_what_it_needs():
    script = f'root={ROOT}; source "$root/packaging/checkout.sh"; specs_of_part run'
    packages = {
        line.split()[0]
        for line in subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    }
    assert {"gxx", "fmt", "pandas"} <= packages
    assert not packages & {"libtorch", "gtest", "pytest", "clang-tools", "mypy"}
    commands = subprocess.check_output(
        ["ninja", "-C", BUILD, "-t", "commands", "decodelab_cli"], text=True
    )
    assert "main.cc" in commands
    assert not re.search(r"decodelab_(torch|python|tests)\.dir", commands)


def test_a_checkout_builds_a_part_when_it_is_first_used(tiny):
    write("build_part", '#!/bin/sh\necho "$1" >>parts\n').chmod(0o755)
    write("mine.py", "")
    variables = {"DECODELAB_BUILD_PART": str(Path("build_part").resolve())}
    for extra in ("seed=1", "--backend=portable", "plugins=mine.py"):
        call("generate", "a", f"model={tiny}", "max_new_tokens=1", extra, env=variables)
    assert Path("parts").read_text().split() == ["torch", "python"]


def test_a_debug_build_is_not_optimised():
    options = ["-DCMAKE_BUILD_TYPE=Debug", "-DDECODELAB_TESTS=OFF"]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", "debug", *options], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    units = json.loads(Path("debug/compile_commands.json").read_text())
    assert units
    for unit in units:
        levels = [word for word in unit["command"].split() if word.startswith("-O")]
        assert levels[-1:] in ([], ["-O0"], ["-Og"]), unit["command"]  # The last one counts.
