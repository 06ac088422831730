"""Each way to install runs the quickstart with its report, away from the checkout that made it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from chat_model import write_chat_model
from support import ROOT, call, newest_glibc, write


def shell(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]


def build_example(*options):
    """The example as the first release had it, with its own CMakeLists.txt."""
    shutil.copytree(ROOT / "tests/data/release-1/example", "example")
    shell("cmake", "-S", "example", "-B", "example/build", *options)
    shell("cmake", "--build", "example/build", "--parallel", str(len(os.sched_getaffinity(0))))
    return Path("example/build/mylab").resolve()


def run_quickstart(program, *settings):
    bare = {"PATH": "/usr/bin:/bin"}
    call("init", "lab", program=program, env=bare)
    done = call(
        "run", "experiments/quickstart.yaml", *settings, program=program, cwd="lab", env=bare
    )
    assert "Report:" in done.out, done.err
    model = write_chat_model("chat-model", "{{ messages[0].content | upper }}")
    chat = call("tokenize", "a", f"model={model}", "chat=true", program=program, env=bare)
    assert chat.out == f"{ord('A')}\n"
    assert (
        "logprob"
        in call(
            "generate", "a", "max_new_tokens=1", "--backend=portable", program=program, env=bare
        ).out
    )


def run_plugin(program):
    write("mine.py", "import decodelab as dl\ndl.scorer(lambda sample: 1, name='one')")
    bare = {"PATH": "/usr/bin:/bin", "PYTHONPATH": ""}
    assert "\none\n" in call("list", "metrics", "plugins=mine.py", program=program, env=bare).out


def test_install_and_find_package():
    shell(ROOT / "dev", "install", "prefix")
    program = build_example(f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}")
    assert f"{ROOT}/" not in subprocess.check_output(
        ["ldd", program, "prefix/bin/decodelab"], text=True
    )
    Path("prefix/share/decodelab/configs/marker").touch()
    run_quickstart(program, "strategy=ancestral,best_of", "limit=2")
    assert Path("lab/configs/marker").exists()
    run_plugin(Path("prefix/bin/decodelab").resolve())


def test_fetch_content():
    shell("git", "clone", ROOT, "checkout")
    program = build_example(f"-DDECODELAB_GIT={Path('checkout').resolve().as_uri()}")
    shutil.rmtree("checkout")
    run_quickstart(program)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_conda_package():
    shell("git", "clone", ROOT, "checkout")
    shell("checkout/dev", "package", "channel", "--conda")
    shutil.rmtree("checkout")
    [record] = json.loads(Path("channel/linux-64/repodata.json").read_text())[
        "packages.conda"
    ].values()
    assert "__glibc >=2.28,<3" in record["depends"]
    assert [needed for needed in record["depends"] if " " not in needed] == []
    channel = Path("channel").resolve().as_uri()
    shell(
        "micromamba",
        "create",
        "-y",
        "-p",
        Path("env").resolve(),
        "-c",
        channel,
        "-c",
        "conda-forge",
        "decodelab",
    )
    run_quickstart(Path("env/bin/decodelab").resolve())
    run_plugin(Path("env/bin/decodelab").resolve())
    for binary in ("env/bin/decodelab", "env/lib/libdecodelab.so"):
        assert newest_glibc(binary) <= (2, 28)


def test_the_route_without_a_conda_tool_honours_conda_override_cuda():
    """py-rattler must see the GPU that the variable names, or LibTorch for CUDA has no solution."""
    shell(sys.executable, "-m", "pip", "install", "--target=rattler", "py-rattler==0.30.*")
    script = """
import asyncio, create_environment as module
async def solve(channels, specs, virtual_packages):
    print(*[package.into_generic() for package in virtual_packages])
    raise SystemExit
module.solve = solve
asyncio.run(module.create("prefix", []))
"""
    variables = {"PYTHONPATH": f"rattler:{ROOT / 'packaging'}", "CONDA_OVERRIDE_CUDA": "12.4"}
    assert "__cuda=12.4" in call("-c", script, program=sys.executable, env=variables).out
