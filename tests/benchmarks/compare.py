"""Times decodelab and its peers in interleaved rounds, and prints their ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from questions import questions

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROGRAM = Path(os.environ["DECODELAB"]).resolve()
CACHE = Path(os.environ["DECODELAB_CACHE"]).resolve()
PROMPTS = ROOT / "configs/prompts"
GPT2 = "openai-community/gpt2"
INT16 = "precision=int16"

# By model; then by case and ratio.
TARGETS = {
    GPT2: {
        "headline: CT2 / decodelab": ">= 2",
        "headline: CT2 / coupled": ">= 3",
        "headline: CT2 / int16": ">= 2.8",
        "headline: CT2 / int16 coupled": ">= 4.8",
        "headline: CT2 int8 / int16 coupled": ">= 2",
        "headline: CT2 / portable": ">= 1",
        "transformers: transformers / decodelab": ">= 17",
        "greedy: CT2 / decodelab": ">= 1",
        "greedy: CT2 / int16": ">= 1.8",
        "beam: CT2 / decodelab": ">= 1",
        "beam: stochastic_beam / decodelab": "<= 1.1",
        "python: in Python / built in": "<= 1.3",
        "start: decodelab / CT2": "< 1.5",
        "score: CT2 / decodelab": ">= 1",
        "incremental: incremental / stochastic_beam": "<= 1.1",
        "mask: masked / plain": "< 1.1",
        "smc: smc / ancestral": "<= 1.15",
        "smc: genlm-control / smc": ">= 3",
        "threads: 1 threads / 2 threads": ">= 1.8 x the next",
        "scaling: 20 prompts / 2 prompts": "<= 11",
        "scaling: width 640 / width 64": "<= 11",
    },
    "HuggingFaceTB/SmolLM2-135M": {
        "task: CT2 / decodelab": ">= 6",
        "task: CT2 / int16": ">= 9",
        "greedy: CT2 / decodelab": ">= 1.4",
        "headline: CT2 / decodelab": ">= 1.7",
    },
}

# What --tune tries on CTranslate2, which takes oneDNN or MKL by the maker of the processor.
LIBRARIES = [
    {"CT2_USE_MKL": "0"},
    {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "0"},
    {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"},
]
BATCH_SIZES = [2, 4, 8, 16]


@dataclass
class Finished:
    seconds: float
    peak_bytes: int
    output: str


def run(command):
    """Runs it in an empty folder, so that no run resumes another."""
    with tempfile.TemporaryDirectory() as folder:
        output, errors = Path(folder, "stdout"), Path(folder, "stderr")
        with output.open("w") as out, errors.open("w") as err:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command[:3]))} failed:\n{errors.read_text()}")
        return Finished(seconds, usage.ru_maxrss * 1024, output.read_text(errors="replace"))


def seconds(work):
    """A list is a command, which is timed whole. A dict is a job for peer.py, which times itself."""
    if isinstance(work, list):
        return run(work).seconds
    if work["engine"] == "ctranslate2" and not Path(work["folder"], "tokenizer.json").exists():
        seconds(work | {"engine": "convert"})
    with tempfile.NamedTemporaryFile("w", suffix=".json") as job:
        json.dump(work, job)
        job.flush()
        return float(run([sys.executable, HERE / "peer.py", job.name]).output.split()[-1])


def tuned(job):
    """The quickest library for CTranslate2's products, and then the quickest batch size."""

    def attempt(changes):
        taken = seconds(job | changes)
        print(f"  CT2 {job['type']} with {changes}: {taken:.2f} s", flush=True)
        return taken, changes

    tried = [attempt({"environment": library}) for library in LIBRARIES]
    if "batch" in job:
        _, library = min(tried, key=lambda pair: pair[0])
        others = [size for size in BATCH_SIZES if size != job["batch"]]
        tried += [attempt(library | {"batch": size}) for size in others]
    return job | min(tried, key=lambda pair: pair[0])[1]


def read_prompts(path):
    if path.suffix not in (".txt", ".jsonl"):
        sys.exit(f"{path}: --prompt-file takes a .txt or a .jsonl file")
    try:
        lines = [line for line in path.read_text().split("\n") if line.strip()]
        texts = lines if path.suffix == ".txt" else [json.loads(line)["prompt"] for line in lines]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f'{path}: {error!r}; give a prompt, or a record with a "prompt", on each line')
    return texts or sys.exit(f"{path} has no prompts")


class Cases:
    """Each public method gives its runs by name, and the pairs of them to divide."""

    def __init__(self, options, scratch):
        self._options, self._scratch = options, scratch
        self._texts = read_prompts(options.prompt_file or PROMPTS / "headline.txt")

    def _ours(self, *arguments, threads=None):
        flags = "--quiet", f"--threads={threads or self._options.threads}"
        return [PROGRAM, *arguments, f"model={self._options.model}", *flags]

    def _run(self, experiment, texts, *settings, threads=None):
        with tempfile.NamedTemporaryFile(
            "w", suffix=".jsonl", dir=self._scratch, delete=False
        ) as file:
            file.writelines(json.dumps({"prompt": text}) + "\n" for text in texts)
        arguments = experiment, f"prompts={file.name}", *settings, "--no-report"
        return self._ours("run", *arguments, threads=threads)

    def _sweep(self, count, *settings, threads=None):
        experiment = ROOT / "experiments/headline.yaml"
        return self._run(experiment, self._texts[:count], *settings, threads=threads)

    def _one(self, strategy, width, tokens):
        sizes = f"beam_width={width}", f"max_new_tokens={tokens}", f"min_new_tokens={tokens}"
        return self._ours("generate", self._texts[0], f"strategy={strategy}", *sizes)

    def _peer(self, **job):
        return job | {"model": self._options.model, "threads": self._options.threads}

    def _ct2(self, work, texts, kind="float32", **job):
        folder = CACHE / f"ctranslate2-{self._options.model.replace('/', '--')}-{kind}"
        job |= {"folder": str(folder), "type": kind, "environment": {}}
        return self._peer(engine="ctranslate2", work=work, texts=texts, **job)

    def _search(self, strategy, width, tokens):
        peer = self._ct2("search", self._texts[:1], width=width, tokens=tokens)
        return {"decodelab": self._one(strategy, width, tokens), "CT2": peer}

    def headline(self):
        count = self._options.prompts or 6
        sizes = {"tokens": 16, "batch": self._options.batch}
        coupled = "strategy=coupled_ancestral,stochastic_beam"
        ours = {
            "decodelab": self._sweep(count),
            "coupled": self._sweep(count, coupled),
            "int16": self._sweep(count, INT16),
            "int16 coupled": self._sweep(count, INT16, coupled),
            "portable": self._sweep(count, "--backend=portable"),
        }
        peers = {
            "CT2": self._ct2("sample", self._texts[:count], **sizes),
            "CT2 int8": self._ct2("sample", self._texts[:count], "int8", **sizes),
        }
        return ours | peers, [*(("CT2", name) for name in ours), ("CT2 int8", "int16 coupled")]

    def task(self):
        texts = self._texts if self._options.prompt_file else questions()
        texts = texts[: self._options.prompts or 100]
        return {
            "decodelab": self._run(HERE / "task.yaml", texts),
            "int16": self._run(HERE / "task.yaml", texts, INT16),
            "CT2": self._ct2("answer", texts, batch=self._options.batch),
        }, [("CT2", "decodelab"), ("CT2", "int16")]

    def transformers(self):
        peer = self._peer(engine="transformers", texts=self._texts[:2])
        return {"decodelab": self._sweep(2), "transformers": peer}, [("transformers", "decodelab")]

    def greedy(self):
        runs = self._search("greedy", 1, self._options.tokens)
        runs["int16"] = [*runs["decodelab"], INT16]
        return runs, [("CT2", "decodelab"), ("CT2", "int16")]

    def beam(self):
        runs = self._search("beam", 8, 64)
        runs["stochastic_beam"] = self._one("stochastic_beam", 8, 64)
        return runs, [("CT2", "decodelab"), ("stochastic_beam", "decodelab")]

    def start(self):
        return self._search("greedy", 1, 1), [("decodelab", "CT2")]

    def score(self):
        if self._options.model != GPT2:
            print("score: left out, as its windows of 1,024 are GPT-2's context")
            return {}, []
        passages = map(json.loads, (PROMPTS / "passages.jsonl").read_text().splitlines())
        text = "\n\n".join(passage["prompt"] + passage["reference"] for passage in passages)
        wanted = 4 * 1024 + 1  # The first token is not scored.
        ids = run(self._ours("tokenize", text)).output.split()[:wanted]
        if len(ids) < wanted:
            sys.exit(f"passages.jsonl has {len(ids)} tokens, and four windows need {wanted}")
        path = self._scratch / "windows.txt"
        path.write_text(run(self._ours("tokenize", "--decode", " ".join(ids))).output)
        return {
            "decodelab": self._ours("perplexity", path, "--stride=1024"),
            "CT2": self._ct2("score", [path.read_text()]),
        }, [("CT2", "decodelab")]

    def incremental(self):
        count = self._options.prompts or 6
        names = "incremental", "stochastic_beam"
        return {name: self._sweep(count, f"strategy={name}") for name in names}, [names]

    def _draws(self, strategy, *settings):
        """64 sequences of up to 16 tokens for each prompt."""
        empty = self._scratch / "draws.yaml"
        empty.write_text("{samples: 64, max_new_tokens: 16}")
        texts = self._texts[: self._options.prompts or 4]
        return self._run(empty, texts, f"strategy={strategy}", *settings)

    def mask(self):
        """The pattern is so rare that both runs make the same sequences, and so the same rows."""
        runs = {"masked": self._draws("ancestral", "forbid=zqx"), "plain": self._draws("ancestral")}
        return runs, [("masked", "plain")]

    def smc(self):
        pattern = r"( [a-z]+){6,12}\."
        runs = {
            name: self._draws(name, f"constraint={pattern}", "stop=.")
            for name in ("smc", "ancestral")
        }
        texts = self._texts[: self._options.prompts or 4]
        job = {"texts": texts, "pattern": pattern, "stop": ".", "particles": 64, "tokens": 16}
        runs["genlm-control"] = self._peer(engine="genlm", **job)
        return runs, [("smc", "ancestral"), ("genlm-control", "smc")]

    def python(self):
        """Both make the same sequences. The time of the first includes starting Python."""
        plugins = f"plugins={ROOT / 'docs/python/stochastic_beam.py'}"
        runs = {
            "in Python": [*self._one("gumbel_beam", 16, 128), plugins],
            "built in": self._one("stochastic_beam", 16, 128),
        }
        return runs, [("in Python", "built in")]

    def threads(self):
        fma = [PROGRAM.with_name("decodelab_benchmarks"), "--benchmark_min_time=50x"]
        runs = {f"{n} threads": self._sweep(4, threads=n) for n in (1, 2)}
        runs |= {f"FMA x{n}": [*fma, f"--benchmark_filter=Peak.*threads:{n}"] for n in (1, 2)}
        # Each thread of the loop does the same work, so its gain is twice this ratio.
        return runs, [("1 threads", "2 threads"), ("FMA x1", "FMA x2")]

    def scaling(self):
        runs = {f"{n} prompts": self._sweep(n, "max_new_tokens=6") for n in (2, 20)}
        runs |= {f"width {n}": self._one("stochastic_beam", n, 8) for n in (64, 640)}
        return runs, [("20 prompts", "2 prompts"), ("width 640", "width 64")]


def compare(case, runs, ratios, options):
    if options.only_ct2:
        ratios = [pair for pair in ratios if set(pair) == {"decodelab", "CT2"}]
    if not ratios:
        return
    runs = {name: work for name, work in runs.items() if any(name in pair for pair in ratios)}
    if options.tune:
        runs |= {name: tuned(job) for name, job in runs.items() if name.startswith("CT2")}
    rounds = []
    for number in range(options.rounds):
        # Every other round goes backwards, so that a machine that drifts favours neither side.
        order = reversed(runs) if number % 2 else runs
        rounds.append({name: seconds(runs[name]) for name in order})
    medians = (f"{name} {statistics.median(r[name] for r in rounds):.2f} s" for name in runs)
    print(f"{case}: {', '.join(medians)}")
    for top, bottom in ratios:
        ratio = f"{top} / {bottom}"
        values = sorted(r[top] / r[bottom] for r in rounds)
        spread = f"{statistics.median(values):.2f} ({values[0]:.2f} to {values[-1]:.2f})"
        target = TARGETS.get(options.model, {}).get(f"{case}: {ratio}")
        print(f"  {ratio:<32}{spread:<26}{f'target {target}' if target else ''}", flush=True)


def billion(options):
    folder = CACHE / "random-llama-1b"
    if not (folder / "config.json").exists():
        # In a process of its own, since a child's peak memory includes that of its parent.
        run([sys.executable, HERE / "random_llama.py", folder])
    sweep = ROOT / "experiments/headline.yaml", f"model={folder}", f"limit={options.prompts or 2}"
    smaller = "temperature=0.5,1", "beam_width=2,4", "max_new_tokens=8"
    flags = "--memory=4G", f"--threads={options.threads}", "--no-report", "--quiet"
    done = run([PROGRAM, "run", *sweep, *smaller, *flags])
    weights = (folder / "model.safetensors").stat().st_size
    print(f"billion: decodelab {done.seconds:.2f} s, on {weights / 2**30:.2f} GiB of bfloat16")
    print(f"  {'peak resident memory':<30}{f'{done.peak_bytes / 2**30:.2f} GiB':<26}target <= 4")


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_options(names):
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", choices=[*names, "billion"], help="by default, all but billion")
    add("--model", default=GPT2, help="an id or a folder, with a tokenizer.json")
    add("--prompt-file", type=Path, help='.txt, or .jsonl with a "prompt" field; for every case')
    add("--prompts", type=positive, help="how many; by default 6 for headline and 100 for task")
    add("--tokens", type=positive, default=256, help="of the greedy sequence")
    add("--batch", type=positive, default=4, help="the prompts in one of CTranslate2's batches")
    add("--rounds", type=positive, default=3)
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--only-ct2", action="store_true", help="time only against CTranslate2 in float32")
    add("--tune", action="store_true", help="first find CTranslate2's quickest settings")
    add("--dry-run", action="store_true", help="only check the arguments")
    options = parser.parse_args()
    if Path(options.model).exists():
        options.model = str(Path(options.model).resolve())
    return options


def main():
    names = [name for name in vars(Cases) if not name.startswith("_")]
    options = parse_options(names)
    timed = [case for case in options.cases or names if case != "billion"]
    if options.dry_run:
        print(f"Would run on {options.model}: {', '.join(options.cases or names)}")
        return
    if timed:
        with tempfile.TemporaryDirectory() as scratch:
            cases = Cases(options, Path(scratch))
            # Downloads, and warms the disk cache.
            run([PROGRAM, "generate", "a", "max_new_tokens=1", f"model={options.model}"])
            print(f"{options.model} on {options.threads} threads. CT2 is CTranslate2.")
            print("Ratios of times: the median, and the lowest to highest of the rounds.")
            for case in timed:
                compare(case, *getattr(cases, case)(), options)
    if "billion" in options.cases:
        billion(options)


if __name__ == "__main__":
    main()
