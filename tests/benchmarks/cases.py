"""The work that is timed, and the targets."""

import json
import os
import sys
import tempfile
from pathlib import Path

import peer_ctranslate2
from peer_ctranslate2 import CTranslate2
from peer_genlm import GenlmControl
from peer_llama_cpp import LlamaCpp
from peer_transformers import Transformers
from questions import questions
from release import Release
from timing import CACHE, HERE, ROOT, Command, Series, Trial, installed, run

PROGRAM = Path(os.environ["DECODELAB"]).resolve()
PROMPTS = ROOT / "configs/prompts"
GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
REASONER = "HuggingFaceTB/SmolLM2-360M-Instruct"
SECOND_MODELS = {GPT2: "distilbert/distilgpt2", SMOLLM2: f"{SMOLLM2}-Instruct"}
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
        "headline: release / decodelab": ">= 1",
        "task: release / decodelab": ">= 1",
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
        "mix: contrast / apart": "<= 1.15",
        "mix: guidance / twice": "<= 1.15",
        "threads: 1 threads / 2 threads": ">= 1.8 x the next",
        "scaling: 20 prompts / 2 prompts": "<= 11",
        "scaling: width 640 / width 64": "<= 11",
    },
    SMOLLM2: {
        "task: CT2 / decodelab": ">= 6",
        "task: CT2 / int16": ">= 9",
        "greedy: CT2 / decodelab": ">= 1.4",
        "headline: CT2 / decodelab": ">= 1.7",
        "headline: release / decodelab": ">= 1",
        "task: release / decodelab": ">= 1",
        "traces: release / decodelab": ">= 1.4",
        "traces: release / int16": ">= 2.1",
        "traces: portable / decodelab": "<= 1.5",
        "traces: CT2 / decodelab": ">= 5",
        "traces: llama.cpp / decodelab": ">= 5",
        "long_prompt: release / decodelab": ">= 1.4",
        "long_prompt: CT2 / decodelab": ">= 5",
        "long_prompt: llama.cpp / decodelab": ">= 5",
    },
    REASONER: {
        f"{case}: {peer} / decodelab": ">= 3"
        for case in ("budgets", "forks")
        for peer in ("CT2", "llama.cpp")
    },
}

# What --tune tries. The first of each list was the quickest on the manual's machine.
LONG_SETTINGS = {
    "traces": {
        "CT2": {
            "library": ["MKL", "oneDNN", "packed MKL"],
            "workers": [True, False],
            "sequences": [4, 8, 2, 1],
        },
        "llama.cpp": {
            "flash": ["on", "off"],
            "weights": ["f32", "f16", "bf16"],
            "cache": ["f16", "f32"],
            "workers": [True, False],
            "unified": [False],
            "batch": [512],
        },
    },
    "long_prompt": {
        "CT2": {
            "library": ["packed MKL", "oneDNN", "MKL"],
            "workers": [True, False],
            "sequences": [1, 4, 8],
        },
        "llama.cpp": {
            "flash": ["on", "off"],
            "weights": ["f32", "f16", "bf16"],
            "cache": ["f16", "f32"],
            "workers": [False, True],
            "unified": [True, False],
            "batch": [512, 128],
        },
    },
}
BRANCH_SETTINGS = {
    case: {
        "CT2": {"library": ["MKL", "oneDNN", "packed MKL"], "workers": [True, False]},
        "llama.cpp": LONG_SETTINGS[like]["llama.cpp"],
    }
    for case, like in (("budgets", "traces"), ("forks", "long_prompt"))
}


def best(choices):
    return {key: values[0] for key, values in choices.items()}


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

    def _ours(self, *arguments, threads=None, model=None):
        flags = "--quiet", f"--threads={threads or self._options.threads}"
        return Command([PROGRAM, *arguments, f"model={model or self._options.model}", *flags])

    def _tokenize(self, *arguments):
        return run(self._ours("tokenize", *arguments).words).output

    def _passages(self, tokens):
        """The text of the first so many tokens of the passages."""
        passages = map(json.loads, (PROMPTS / "passages.jsonl").read_text().splitlines())
        text = "\n\n".join(passage["prompt"] + passage["reference"] for passage in passages)
        ids = self._tokenize(text).split()[:tokens]
        if len(ids) < tokens:
            sys.exit(f"passages.jsonl has {len(ids)} tokens, and this case needs {tokens}")
        return self._tokenize("--decode", " ".join(ids))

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

    def _one(self, strategy, width, tokens, *settings):
        sizes = f"beam_width={width}", f"max_new_tokens={tokens}", f"min_new_tokens={tokens}"
        return self._ours("generate", self._texts[0], f"strategy={strategy}", *sizes, *settings)

    def _job(self, **job):
        return job | {"model": self._options.model, "threads": self._options.threads}

    def _ct2(self, work, texts, kind="float32", **job):
        # Independent workers are quickest wherever there is more than one batch.
        job |= {"type": kind, "library": "default", "workers": work != "search"}
        choices = peer_ctranslate2.CHOICES | ({"batch": [2, 4, 8, 16]} if "batch" in job else {})
        return CTranslate2(self._job(work=work, texts=texts, **job), choices)

    def _search(self, strategy, width, tokens):
        peer = self._ct2("search", self._texts[:1], width=width, tokens=tokens)
        return {"decodelab": self._one(strategy, width, tokens), "CT2": peer}

    def headline(self):
        """experiments/headline.yaml takes about 1,460 model rows a prompt for 3,840 tokens. The
        manual's figure for GPT-2 on a Zen 3 gives CTranslate2 oneDNN and `--batch 8`."""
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
            "release": Release(ours["decodelab"]),
            "CT2": self._ct2("sample", self._texts[:count], **sizes),
            "CT2 int8": self._ct2("sample", self._texts[:count], "int8", **sizes),
        }
        others = ("CT2 int8", "int16 coupled"), ("release", "decodelab"), ("portable", "decodelab")
        return ours | peers, [*(("CT2", name) for name in ours), *others]

    def task(self):
        """The manual's figure is for questions from BIG-bench's qa_wikidata, whose 3,971 prompt
        tokens take 556 rows. On its Zen 3, `--tune` gave CTranslate2 packed MKL and `--batch 4`.
        """
        texts = self._texts if self._options.prompt_file else questions()
        texts = texts[: self._options.prompts or 100]
        ours = self._run(HERE / "task.yaml", texts)
        return {
            "decodelab": ours,
            "int16": self._run(HERE / "task.yaml", texts, INT16),
            "release": Release(ours),
            "CT2": self._ct2("answer", texts, batch=self._options.batch),
        }, [("CT2", "decodelab"), ("CT2", "int16"), ("release", "decodelab")]

    def _long(self, case, work, trial):
        """Ancestral samples that no end token stops. `work` has the texts and the sizes."""
        if self._options.model == GPT2:
            print(f"{case}: left out, as it does not fit GPT-2's context; try --model {SMOLLM2}")
            return {}, []
        sizes = f"samples={work['samples']}", f"max_new_tokens={work['tokens']}"
        arguments = HERE / "long.yaml", work["texts"], *sizes
        job = self._job(**work)
        ct2, llama = LONG_SETTINGS[case]["CT2"], LONG_SETTINGS[case]["llama.cpp"]
        runs = {
            "decodelab": self._run(*arguments),
            "int16": self._run(*arguments, INT16, "kv_precision=float16"),
            "portable": self._run(*arguments, "--backend=portable"),
            "release": Release(self._run(*arguments)),
            "CT2": CTranslate2(job | {"work": "draw", "type": "float32"} | best(ct2), ct2, trial),
            "llama.cpp": LlamaCpp(job | best(llama), llama, trial),
        }
        ratios = [("release", "decodelab"), ("release", "int16"), ("portable", "decodelab")]
        return runs, [*ratios, ("CT2", "decodelab"), ("llama.cpp", "decodelab")]

    def traces(self):
        texts = self._texts[: self._options.prompts or 2]
        shortest = min(len(self._tokenize(text).split()) for text in texts)
        work = {"texts": texts, "prompt_tokens": shortest, "samples": 8, "tokens": 1024}
        # The trial takes a few steps at half the length, where a step costs the average.
        halfway = {"texts": [self._passages(512)] * len(texts), "prompt_tokens": 512, "tokens": 16}
        return self._long("traces", work, Trial(halfway, (0, 1024 / 16)))

    def long_prompt(self):
        work = {"texts": [self._passages(1900)], "prompt_tokens": 1900, "samples": 64, "tokens": 32}
        return self._long("long_prompt", work, Trial({"tokens": 2}, (1, 32 / 2)))

    def _branches(self, work, settings, llama_work):
        """No end token stops a sequence, so each engine makes the same number of tokens."""
        if self._options.model == GPT2:
            print(
                f"{work['work']}: left out, as llama.cpp gets only Llamas; try --model {REASONER}"
            )
            return {}, []
        texts = self._texts[: self._options.prompts or 2]
        job = self._job(texts=texts, samples=8, type="float32", **work)
        ct2, llama = (
            BRANCH_SETTINGS[work["work"]]["CT2"],
            BRANCH_SETTINGS[work["work"]]["llama.cpp"],
        )
        runs = {
            "decodelab": self._run(HERE / "long.yaml", texts, "samples=8", *settings),
            "CT2": CTranslate2(job | best(ct2), ct2),
            "llama.cpp": LlamaCpp(job | llama_work | best(llama), llama),
        }
        return runs, [("CT2", "decodelab"), ("llama.cpp", "decodelab")]

    def budgets(self):
        """llama.cpp makes the traces alone, and is charged nothing for the answers."""
        budgets, force, answer = list(range(32, 257, 32)), "\nAnswer:", 6
        work = {"work": "budgets", "budgets": budgets, "force": force, "answer": answer}
        swept = f"thinking_budget={','.join(map(str, budgets))}"
        settings = swept, f"force={force}", f"answer_budget={answer}", "max_new_tokens=512"
        return self._branches(work, settings, {"prompt_tokens": 1, "tokens": budgets[-1]})

    def forks(self):
        """llama.cpp makes as many endings, of the mean length, and is charged for one prefix."""
        tokens, stride = 128, 16
        work = {"work": "forks", "tokens": tokens, "stride": stride}
        settings = "strategy=fork", f"fork_at={stride}", f"max_new_tokens={tokens}"
        mean_place = (tokens - stride) // 2
        endings = {
            "samples": 8 * tokens // stride,
            "prompt_tokens": mean_place,
            "tokens": tokens - mean_place,
        }
        return self._branches(work, settings, endings)

    def transformers(self):
        peer = Transformers(self._job(texts=self._texts[:2]))
        return {"decodelab": self._sweep(2), "transformers": peer}, [("transformers", "decodelab")]

    def greedy(self):
        runs = self._search("greedy", 1, self._options.tokens)
        runs["int16"] = self._one("greedy", 1, self._options.tokens, INT16)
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
        path = self._scratch / "windows.txt"
        path.write_text(self._passages(4 * 1024 + 1))  # The first token is not scored.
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
        """genlm-control's estimates of log Z were within 0.13 of ours on each prompt."""
        pattern = r"( [a-z]+){6,12}\."
        runs = {
            name: self._draws(name, f"constraint={pattern}", "stop=.")
            for name in ("smc", "ancestral")
        }
        texts = self._texts[: self._options.prompts or 4]
        job = {"texts": texts, "pattern": pattern, "stop": ".", "particles": 64, "tokens": 16}
        runs["genlm-control"] = GenlmControl(self._job(**job))
        return runs, [("smc", "ancestral"), ("genlm-control", "smc")]

    def mix(self):
        """Each side has the same rows, since no two samples share a prefix or end early."""
        small = SECOND_MODELS.get(self._options.model, SMOLLM2)

        def draws(*settings, model=None):
            sizes = "samples=32", "max_new_tokens=96", "stop_at_eos=false", "temperature=3"
            return self._ours("generate", self._texts[0], *sizes, *settings, model=model)

        runs = {
            "contrast": draws(f"others.small.model={small}", "mix.small=-0.5"),
            "compared": draws(f"others.small.model={small}", "compare_with=small"),
            "apart": Series([draws(), draws(model=small)]),
            "guidance": draws("others.blank.template=Answer:", "mix.blank=-0.5"),
            "twice": Series([draws(), draws("template=Answer:")]),
        }
        return runs, [("contrast", "apart"), ("compared", "apart"), ("guidance", "twice")]

    def python(self):
        """Both make the same sequences. The time of the first includes starting Python."""
        plugins = f"plugins={ROOT / 'docs/python/stochastic_beam.py'}"
        runs = {
            "in Python": self._one("gumbel_beam", 16, 128, plugins),
            "built in": self._one("stochastic_beam", 16, 128),
        }
        return runs, [("in Python", "built in")]

    def threads(self):
        fma = [PROGRAM.with_name("decodelab_benchmarks"), "--benchmark_min_time=50x"]
        runs = {f"{n} threads": self._sweep(4, threads=n) for n in (1, 2)}
        runs |= {
            f"FMA x{n}": Command([*fma, f"--benchmark_filter=Peak.*threads:{n}"]) for n in (1, 2)
        }
        # Each thread of the loop does the same work, so its gain is twice this ratio.
        return runs, [("1 threads", "2 threads"), ("FMA x1", "FMA x2")]

    def scaling(self):
        runs = {f"{n} prompts": self._sweep(n, "max_new_tokens=6") for n in (2, 20)}
        runs |= {f"width {n}": self._one("stochastic_beam", n, 8) for n in (64, 640)}
        return runs, [("20 prompts", "2 prompts"), ("width 640", "width 64")]


def billion(options, _scratch):
    folder = CACHE / "random-llama-1b"
    if not (folder / "config.json").exists():
        # In a process of its own, since a child's peak memory includes that of its parent.
        run([installed("peers") / "python", HERE / "random_llama.py", folder])
    sweep = ROOT / "experiments/headline.yaml", f"model={folder}", f"limit={options.prompts or 2}"
    smaller = "temperature=0.5,1", "beam_width=2,4", "max_new_tokens=8"
    flags = "--memory=4G", f"--threads={options.threads}", "--no-report", "--quiet"
    done = run([PROGRAM, "run", *sweep, *smaller, *flags])
    weights = (folder / "model.safetensors").stat().st_size
    print(f"billion: decodelab {done.seconds:.2f} s, on {weights / 2**30:.2f} GiB of bfloat16")
    print(f"  {'peak resident memory':<30}{f'{done.peak_bytes / 2**30:.2f} GiB':<26}target <= 4")
