"""Times the README's first command from nothing, and then the rebuild after an edit to one file,
beside an earlier release. Each side has a fresh clone and an empty home folder, with no cache of any
kind."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "25628c5"
CACHES = ("XDG_CACHE", "DECODELAB", "MAMBA", "CONDA", "HF_HOME", "HF_HUB_CACHE", "PYTHON", "CCACHE")
# One of the engine, one of the results and one command. Both commits have one file of each name.
EDITED = ("running_job.cc", "findings.cc", "generate.cc")


def measure(commit):
    """By what was measured, its seconds or gigabytes."""
    with tempfile.TemporaryDirectory() as home:
        clone = Path(home, "decodelab")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "--quiet", commit], check=True)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(CACHES)}

        def seconds(*arguments):
            start = time.monotonic()
            subprocess.run(
                ["./decodelab", *arguments],
                cwd=clone,
                env=variables | {"HOME": home},
                capture_output=True,
                check=True,
            )
            return time.monotonic() - start

        figures = {"first result, s": seconds("run", "experiments/quickstart.yaml")}
        assert (clone / "results/quickstart/report.html").exists()
        used = subprocess.check_output(["du", "-sB1", home], text=True)
        figures["disk, GB"] = int(used.split()[0]) / 1e9
        for number, name in enumerate(EDITED):
            [file] = clone.glob(f"src/**/{name}")
            file.write_text(f"{file.read_text()}int edit_{number} = 1;\n")
            figures[f"rebuild after {name}, s"] = seconds("--version")
    return figures


def main():
    head = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    then, now = measure(RELEASE), measure(head)
    print(f"{'':32} {RELEASE:>8} {head:>8.7} {'ratio':>6}")
    for name in then:
        print(f"{name:32} {then[name]:8.1f} {now[name]:8.1f} {now[name] / then[name]:6.2f}")


if __name__ == "__main__":
    main()
