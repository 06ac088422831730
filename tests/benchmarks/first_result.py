"""Times the README's first command from nothing, and measures the disk that it takes, beside the
first release's. Each side has a fresh clone and an empty home folder, with no cache of any kind."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIRST_RELEASE = "967008a"
CACHES = ("XDG_CACHE", "DECODELAB", "MAMBA", "CONDA", "HF_HOME", "HF_HUB_CACHE", "PYTHON", "CCACHE")


def first_result(commit):
    """Seconds and gigabytes."""
    with tempfile.TemporaryDirectory() as home:
        clone = Path(home, "decodelab")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "--quiet", commit], check=True)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(CACHES)}
        start = time.monotonic()
        subprocess.run(
            ["./decodelab", "run", "experiments/quickstart.yaml"],
            cwd=clone,
            env=variables | {"HOME": home},
            capture_output=True,
            check=True,
        )
        seconds = time.monotonic() - start
        assert (clone / "results/quickstart/report.html").exists()
        used = subprocess.check_output(["du", "-sB1", home], text=True)
    gigabytes = int(used.split()[0]) / 1e9
    print(f"{commit:.7}: {seconds:.0f} s, {gigabytes:.2f} GB", flush=True)
    return seconds, gigabytes


def main():
    head = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    then, now = first_result(FIRST_RELEASE), first_result(head)
    print(f"time {now[0] / then[0]:.2f}, target <= 0.6; disk {now[1] / then[1]:.2f}, target <= 0.5")


if __name__ == "__main__":
    main()
