"""Times whole processes of decodelab and its peers, interleaved, and prints their ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MODEL = "openai-community/gpt2"
PROGRAM = Path(os.environ["DECODELAB"])
SWEEP = ROOT / "experiments/headline.yaml"
PROMPTS = ROOT / "configs/prompts"


def seconds(command):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        taken = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command[:3]} failed:\n{done.stderr}")
    return taken


class Cases:
    """Each public method gives its processes by name, and the ratios to print, with targets."""

    def __init__(self, options, scratch):
        self._options, self._scratch = options, scratch
        self._texts = (PROMPTS / "headline.txt").read_text().splitlines()

    def _ours(self, *arguments, threads=None):
        return [PROGRAM, *arguments, "--quiet", f"--threads={threads or self._options.threads}"]

    def _sweep(self, prompts, *settings, threads=None):
        return self._ours(
            "run", SWEEP, f"limit={prompts}", *settings, "--no-report", threads=threads
        )

    def _one(self, strategy, width, tokens):
        sizes = f"beam_width={width}", f"max_new_tokens={tokens}", f"min_new_tokens={tokens}"
        return self._ours("generate", self._texts[0], f"strategy={strategy}", *sizes)

    def _peer(self, **job):
        job |= {"model": MODEL, "threads": self._options.threads}
        return [sys.executable, HERE / "peer.py", json.dumps(job)]

    def _ct2(self, work, texts, kind="float32", **job):
        folder = Path(os.environ["DECODELAB_CACHE"]) / f"ctranslate2-gpt2-{kind}"
        if not (folder / "tokenizer.json").exists():
            seconds(self._peer(engine="convert", folder=str(folder), type=kind))
        return self._peer(
            engine="ctranslate2", folder=str(folder), type=kind, work=work, texts=texts, **job
        )

    def _search(self, strategy, width, tokens, target):
        peer = self._ct2("search", self._texts[:1], width=width, tokens=tokens)
        return {"decodelab": self._one(strategy, width, tokens), "CT2": peer}, [target]

    def headline(self):
        count = self._options.prompts
        return {
            "sweep": self._sweep(count),
            "CT2": self._ct2("sample", self._texts[:count], tokens=16),
            "coupled": self._sweep(count, "strategy=coupled_ancestral,stochastic_beam"),
            "CT2 int8": self._ct2("sample", self._texts[:count], "int8", tokens=16),
        }, [("CT2", "sweep", ">= 1.7"), ("CT2", "coupled", ">= 3"), ("CT2 int8", "coupled", "> 1")]

    def transformers(self):
        peer = self._peer(engine="transformers", texts=self._texts[:2])
        return {"sweep": self._sweep(2), "transformers": peer}, [("transformers", "sweep", ">= 17")]

    def greedy(self):
        return self._search("greedy", 1, 256, ("CT2", "decodelab", ">= 1"))

    def beam(self):
        runs, ratios = self._search("beam", 8, 64, ("CT2", "decodelab", ">= 1"))
        runs["stochastic_beam"] = self._one("stochastic_beam", 8, 64)
        return runs, [*ratios, ("stochastic_beam", "decodelab", "<= 1.1")]

    def start(self):
        return self._search("greedy", 1, 1, ("decodelab", "CT2", "< 1.5"))

    def score(self):
        passages = map(json.loads, (PROMPTS / "passages.jsonl").read_text().splitlines())
        text = "\n\n".join(passage["prompt"] + passage["reference"] for passage in passages)
        wanted = 4 * 1024 + 1  # The first token is not scored.
        ids = subprocess.check_output([PROGRAM, "tokenize", text]).split()[:wanted]
        if len(ids) < wanted:
            sys.exit(f"passages.jsonl has {len(ids)} tokens, and four windows need {wanted}")
        path = self._scratch / "windows.txt"
        path.write_bytes(subprocess.check_output([PROGRAM, "tokenize", "--decode", b" ".join(ids)]))
        return {
            "decodelab": self._ours("perplexity", path, "--stride=1024"),
            "CT2": self._ct2("score", [path.read_text()]),
        }, [("CT2", "decodelab", ">= 1")]

    def threads(self):
        fma = [PROGRAM.with_name("decodelab_benchmarks"), "--benchmark_min_time=50x"]
        runs = {f"{n} threads": self._sweep(4, threads=n) for n in (1, 2)}
        runs |= {f"FMA x{n}": [*fma, f"--benchmark_filter=Peak.*threads:{n}"] for n in (1, 2)}
        # Each thread of the loop does the same work, so its gain is twice this ratio.
        return runs, [("1 threads", "2 threads", ">= 1.8 x the next"), ("FMA x1", "FMA x2", "")]

    def scaling(self):
        runs = {f"{n} prompts": self._sweep(n, "max_new_tokens=6") for n in (2, 20)}
        runs |= {f"width {n}": self._one("stochastic_beam", n, 8) for n in (64, 640)}
        return runs, [("20 prompts", "2 prompts", "<= 11"), ("width 640", "width 64", "<= 11")]


def main():
    names = [name for name in vars(Cases) if not name.startswith("_")]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=names, help="by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prompts", type=int, default=6, help="of the headline sweep")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    seconds([PROGRAM, "generate", "a", "max_new_tokens=1"])  # Downloads, and warms the disk cache.
    print(
        "Ratios of times: the median, and the lowest to highest of the rounds. CT2 is CTranslate2."
    )
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases or names:
            runs, ratios = getattr(Cases(options, Path(scratch)), case)()
            rounds = [
                {name: seconds(run) for name, run in runs.items()} for _ in range(options.rounds)
            ]
            medians = (
                f"{name} {statistics.median(r[name] for r in rounds):.2f} s" for name in runs
            )
            print(f"{case}: {', '.join(medians)}")
            for top, bottom, target in ratios:
                values = sorted(r[top] / r[bottom] for r in rounds)
                spread = f"{statistics.median(values):.2f} ({values[0]:.2f} to {values[-1]:.2f})"
                print(
                    f"  {f'{top} / {bottom}':<30}{spread:<26}{target and 'target'} {target}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
