"""Each way to install runs the quickstart with its report, away from the checkout that made it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from chat_model import write_chat_model
from support import ROOT, call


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


def test_install_and_find_package():
    shell(ROOT / "dev", "install", "prefix")
    program = build_example(f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}")
    assert str(ROOT) not in subprocess.check_output(
        ["ldd", program, "prefix/bin/decodelab"], text=True
    )
    Path("prefix/share/decodelab/configs/marker").touch()
    run_quickstart(program, "strategy=ancestral,best_of", "limit=2")
    assert Path("lab/configs/marker").exists()


def test_fetch_content():
    shell("git", "clone", ROOT, "checkout")
    program = build_example(f"-DDECODELAB_GIT={Path('checkout').resolve().as_uri()}")
    shutil.rmtree("checkout")
    run_quickstart(program)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_conda_package():
    shell("git", "clone", ROOT, "checkout")
    shell("checkout/dev", "package", "channel")
    shutil.rmtree("checkout")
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
