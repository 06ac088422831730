"""The wheel and `pip install git+...`, in Pythons that are not conda's."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from chat_model import write_chat_model
from support import ROOT, Run, call, json_lines, outputs, refused, tokens_of

CACHE = Path(sys.prefix).parent
OLDEST_TORCH = "2.11.0"
# Neither this environment's packages nor its tools may help.
PLAIN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "CMAKE", "CXX"))
}
PLAIN["PATH"] = ":".join(f for f in os.environ["PATH"].split(":") if not f.startswith(str(CACHE)))


def shell(*command, **variables):
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=PLAIN | variables
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def find_pythons():
    """The oldest and the newest that the package supports, of those on the PATH and pyenv's."""
    folders = [*map(Path, PLAIN["PATH"].split(":")), *Path.home().glob(".pyenv/versions/*/bin")]
    found = {}
    for minor in range(10, 20):
        for python in (folder / f"python3.{minor}" for folder in folders):
            if python.is_file() and not (python.parents[1] / "conda-meta").exists():
                works = subprocess.run(
                    [python, "-c", "import ensurepip"], capture_output=True, check=False
                )
                if works.returncode == 0:
                    found.setdefault(minor, python)
    assert found, "these tests need a Python from 3.10, with venv, that is not conda's"
    return list(dict.fromkeys([found[min(found)], found[max(found)]]))


PYTHONS = find_pythons()


def new_venv(python, folder, *packages):
    shell(python, "-m", "venv", folder)
    shell(folder / "bin/python", "-m", "pip", "install", "--no-compile", *packages)
    return folder / "bin"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree as it is, which the test may remove."""

    def make():
        folder = tmp_path_factory.mktemp("checkout")
        files = shell("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").split("\0")[:-1]
        for name in filter(lambda name: os.path.lexists(ROOT / name), files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
        git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"
        for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            shell(*git, *command)
        return folder

    return make


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    source, folder = checkout(), tmp_path_factory.mktemp("wheel")
    shell(source / "dev", "package", folder, "--wheel")
    shutil.rmtree(source)
    [built] = folder.iterdir()
    return built


@contextmanager
def build_environments_moved_away():
    tools = [path.parents[1] for path in CACHE.glob("env-*/bin/auditwheel")]
    assert tools
    for folder in tools:
        folder.rename(folder.with_suffix(".away"))
    try:
        yield
    finally:
        for folder in tools:
            folder.with_suffix(".away").rename(folder)


@pytest.fixture(scope="module")
def quickstart_bytes(tmp_path_factory):
    """From the checkout's own program."""
    return Run(
        ROOT / "experiments/quickstart.yaml", out=tmp_path_factory.mktemp("quickstart")
    ).bytes


def check_installation(bin_folder, quickstart_bytes):
    """There is no compiler on this PATH, nor anything else."""
    options = {"program": bin_folder / "decodelab", "env": {"PATH": "/nowhere", "PYTHONPATH": ""}}
    with build_environments_moved_away():
        call("init", "lab", **options)
        done = call("run", "experiments/quickstart.yaml", cwd="lab", **options)
        assert "Report:" in done.out, done.err
        assert outputs("lab/results/quickstart") == quickstart_bytes
        model = write_chat_model("chat-model", "{{ messages[0].content | upper }}")
        assert call("tokenize", "a", f"model={model}", "chat=true", **options).out == "65\n"
        refused("generate", "a", "--device=cuda", saying="pip install torch", **options)
        script = "import decodelab; print(open('/proc/self/maps').read())"
        assert str(CACHE) not in shell(bin_folder / "python", "-c", script)


def test_the_wheel_is_small_and_holds_one_package(wheel):
    assert wheel.stat().st_size < 60e6
    names = zipfile.ZipFile(wheel).namelist()
    tops = {name.split("/")[0] for name in names}
    assert tops == {"decodelab", "decodelab.libs", "decodelab-0.1.0.dist-info"}
    assert {"decodelab/py.typed", "decodelab/_core.pyi"} <= set(names)
    assert not [name for name in names if "libstdc++" in name]


@pytest.mark.parametrize("python", PYTHONS, ids=lambda python: python.name)
def test_the_wheel_runs_the_quickstart_and_the_tests(wheel, python, tmp_path, quickstart_bytes):
    bin_folder = new_venv(python, tmp_path / "venv", "--only-binary=:all:", wheel, "pytest")
    check_installation(bin_folder, quickstart_bytes)
    command = (
        "-m",
        "pytest",
        ROOT / "tests/python",
        "-m",
        "not long",
        "-o",
        f"pythonpath={ROOT}/tests",
    )
    shell(bin_folder / "python", *command, DECODELAB=str(bin_folder / "decodelab"))


def python_on_old_glibc(folder, wheel):
    """A venv with the wheel, whose Python has the C and C++ libraries that manylinux_2_28 promises.

    They come from the environments that build the wheel. Its child processes have them too.
    """
    script = 'root=$0; source "$root/packaging/environment.sh"; use_wheel_tools; echo "$env $old_libstdcxx"'
    tools, old_libstdcxx = map(Path, shell("bash", "-c", script, ROOT).split())
    shell(tools / "bin/python", "-m", "venv", "--copies", folder)
    node = "--platform=manylinux_2_28_x86_64", "--platform=manylinux2014_x86_64"
    site = f"--target={next(folder.glob('lib/python3.*/site-packages'))}"
    shell(folder / "bin/pip", "install", "--no-compile", "--only-binary=:all:", *node, site, wheel)
    [glibc] = tools.glob("x86_64-*/sysroot/lib64")
    python, patchelf = folder / "bin/python", tools / "bin/patchelf"
    shell(patchelf, "--set-interpreter", glibc / "ld-linux-x86-64.so.2", python)
    path = f"{glibc}:{old_libstdcxx.parent}:{tools / 'lib'}"
    shell(patchelf, "--force-rpath", "--set-rpath", path, python)
    return python


def test_the_wheel_runs_the_quickstart_on_glibc_2_28(wheel, tmp_path, quickstart_bytes):
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")  # auditwheel has allowed that.
    python = python_on_old_glibc(tmp_path / "venv", wheel)
    script = f"""
import decodelab
assert decodelab.run("{ROOT}/experiments/quickstart.yaml", out="out").report.exists()
print(open("/proc/self/maps").read())
"""
    libraries = set(re.findall(r"/(libc[-.]\S+|libstdc\+\+\S+)", shell(python, "-c", script)))
    assert libraries == {"libc-2.28.so", "libstdc++.so.6.0.24"}
    # Another C library may round a logarithm of a double the other way.
    found, expected = (json_lines(each[0].decode()) for each in (outputs("out"), quickstart_bytes))
    assert tokens_of(found) == tokens_of(expected)
    for name in ("model_logprob", "sampler_logprob"):
        assert [s[name] for s in found] == pytest.approx([s[name] for s in expected], rel=1e-14)


@pytest.mark.parametrize("python", PYTHONS, ids=lambda python: python.name)
def test_pip_builds_from_git(checkout, python, tmp_path, quickstart_bytes):
    source = checkout()
    bin_folder = new_venv(python, tmp_path / "venv", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    check_installation(bin_folder, quickstart_bytes)


@pytest.fixture(scope="module")
def with_torch(wheel, tmp_path_factory):
    """The Python of a venv with what the examples need. pip's torch makes it 6 GB."""
    folder = tmp_path_factory.mktemp("with-torch")
    requirements = Path(__file__).with_name("requirements.txt")
    yield new_venv(PYTHONS[-1], folder, wheel, "-r", requirements) / "python"
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    "order", ["ssl, numpy, pandas, torch, decodelab", "decodelab, ssl, numpy, pandas, torch"]
)
def test_the_order_of_imports_does_not_matter(with_torch, order, quickstart_bytes):
    script = f"""
import {order}
decodelab.run("{ROOT}/experiments/quickstart.yaml", out="out", report=False)
assert torch.ones(3, 3).matmul(torch.ones(3)).sum() == 9 and ssl.create_default_context()
"""
    shell(with_torch, "-c", script, HF_HUB_CACHE="empty")  # It must download the model.
    shutil.rmtree("empty")
    assert outputs("out") == quickstart_bytes


PORTABLE = "generate", "a", "--backend=portable"


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """Where the module for the newest torch is kept."""
    return tmp_path_factory.mktemp("modules")


def test_the_module_for_pips_torch_is_compiled_once(with_torch, tiny, modules):
    def portable(compiler, **options):
        variables = {
            "PATH": PLAIN["PATH"],
            "CXX": compiler,
            "DECODELAB_CACHE": str(modules),
            "PYTHONPATH": "",
        }
        program = with_torch.with_name("decodelab")
        return call(*PORTABLE, f"model={tiny}", program=program, env=variables, **options)

    assert "no-compiler cannot be run" in portable("no-compiler", status=2).err
    assert "GCC 11 or later" in portable("false", status=2).err
    interrupting = "sh -c 'kill -INT $PPID; sleep 600'"
    assert "Interrupted" in portable(interrupting, status=130, timeout=60).err
    assert not list(modules.glob("*/*"))
    first, second = portable(""), portable("no-compiler")
    assert "Compiling" in first.err and "Compiling" not in second.err
    assert first.out == second.out == call(*PORTABLE, f"model={tiny}").out


def test_the_examples(with_torch):
    shell(
        with_torch,
        "-m",
        "pytest",
        ROOT / "tests/packaging/examples.py",
        "-o",
        f"pythonpath={ROOT}/tests",
    )


def test_the_recipes(with_torch, modules):
    tests = ROOT / "tests/project/test_recipes.py", "-o", f"pythonpath={ROOT}/tests"
    program = str(with_torch.with_name("decodelab"))
    shell(with_torch, "-m", "pytest", *tests, DECODELAB=program, DECODELAB_CACHE=modules)


REHEARSAL = ["--device=cpu", "--models=tiny", "--prompts=2", "--rounds=1"]
REHEARSAL += ["--trace-model=tiny_qwen3", "--tokens=64"]


def check_rehearsal(printed):
    assert "56 passed" in printed and "times as long" in printed
    assert printed.count("times that") == 2


def test_the_gpus_check_passes_on_the_newest_torch(with_torch, modules):
    paths = f"{ROOT}/tests:{ROOT}/tests/benchmarks"
    check = ROOT / "tests/gpu/check.py", *REHEARSAL
    options = "-c /dev/null"  # The checkout's own settings for pytest would hide its neighbours.
    check_rehearsal(
        shell(with_torch, *check, DECODELAB_CACHE=modules, PYTHONPATH=paths, PYTEST_ADDOPTS=options)
    )


def test_a_pack_for_the_oldest_torch_passes_its_check_with_no_compiler(checkout, tmp_path):
    source, pack, python = checkout(), tmp_path / "pack", PYTHONS[-1]
    versions = f"--torch={OLDEST_TORCH}", f"--python={python.name.removeprefix('python')}"
    with ThreadPoolExecutor() as pool:  # One mostly waits for the disk, and the other compiles.
        packing = pool.submit(shell, source / "dev", "pack", pack, *versions)
        packages = f"torch=={OLDEST_TORCH}", "transformers==5.*"
        node = new_venv(python, tmp_path / "node", *packages) / "python"
        packing.result()
    shutil.rmtree(source)
    wheels = "--no-index", "--find-links", pack / "wheels"
    shell(node, "-m", "pip", "install", *wheels, "decodelab", "pytest")
    offline = {"PATH": "/nowhere", "DECODELAB_CACHE": "cache", "HF_HUB_OFFLINE": "1"}
    check_rehearsal(shell(node, pack / "check.py", *REHEARSAL, **offline))
    shutil.rmtree(tmp_path / "node")
