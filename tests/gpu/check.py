"""Checks the portable backend on a device against the tuned one and transformers, and times it.

It needs decodelab, torch, transformers and pytest, and no network: its checkpoints are random.
"""

import argparse
import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda", help="cuda, cuda:N, or cpu for a rehearsal")
    add("--only", choices=["tests", "timing", "traces"])
    add("--models", nargs="+", default=["gpt2", "llama"], choices=["gpt2", "llama", "tiny"])
    add("--prompts", type=int, default=50, help="of the timed sweep")
    add("--rounds", type=int, default=5)
    add("--trace-model", default="qwen3", choices=["qwen3", "tiny_qwen3"])
    add("--samples", type=int, help="of the long traces; by default as many as fit, up to 192")
    add("--tokens", type=int, default=2048, help="of each long trace")
    options = parser.parse_args()
    os.environ["DECODELAB_DEVICE"] = options.device
    os.environ["DECODELAB"] = str(Path(sys.executable).with_name("decodelab"))

    status = 0
    if options.only in (None, "tests"):
        files = sorted(map(str, HERE.glob("test_*.py")))
        status = pytest.main(["-q", "-p", "no:cacheprovider", *files])
    if options.only in (None, "timing"):
        import timing

        for model in options.models:
            timing.compare(model, options.device, options.prompts, options.rounds)
    if options.only in (None, "traces"):
        import traces

        traces.compare(options.trace_model, options.device, options.samples, options.tokens)
    if status != 0:
        sys.exit("Some tests failed, as is shown above. Do not rely on this device.")


if __name__ == "__main__":
    main()
