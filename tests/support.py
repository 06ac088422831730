"""Runs the program as a user would, and makes a GPT-2 small enough to run in milliseconds."""

import csv
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = os.environ.get("DECODELAB", str(ROOT / "build/bin/decodelab"))
GPT2 = "openai-community/gpt2"
HOSTILE = "</script><script>window.hacked=1</script><img src=x onerror=hacked=1> $x$ $(touch pwned) \x1b[31m"


def call(*arguments, status=0, env=None, program=PROGRAM, **options):
    """`status` is the exit status that is expected, or a tuple of them."""
    done = subprocess.run(
        [program, *map(str, arguments)],
        capture_output=True,
        env=os.environ | (env or {}),
        check=False,
        **options,
    )
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
    assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.err
    return done


def refused(*arguments, saying, **options):
    message = call(*arguments, status=2, **options).err
    for words in [saying] if isinstance(saying, str) else saying:
        assert words in message, message


measures_memory = pytest.mark.skipif(
    "SANITIZED" in os.environ, reason="the sanitizers take memory of their own"
)

# A child's peak includes that of the process that it was forked from, so a small one starts it.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(*arguments, program=(PROGRAM,)):
    """The exit status, the peak memory in MiB and the messages."""
    command = [sys.executable, "-S", "-c", LAUNCHER, *program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    status, kibibytes = map(int, done.stdout.split())
    return status, kibibytes / 1024, done.stderr


def least_mebibytes(*arguments):
    return int(re.search(r"needs (\d+)M", call("plan", *arguments, "--memory=1M", status=2).err)[1])


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def generate(prompt, *arguments, **options):
    return json_lines(call("generate", prompt, *arguments, "--json", **options).out)


def precision_errors(model, settings, passages=None):
    """By setting, how far each token of the shipped passages moves from its float32 score."""
    lines = json_lines((ROOT / "configs/prompts/passages.jsonl").read_text())[:passages]
    pairs = ({"prompt": line["prompt"], "continuation": line["reference"]} for line in lines)
    with tempfile.TemporaryDirectory() as folder:
        file = write(f"{folder}/pairs.jsonl", "\n".join(map(json.dumps, pairs)))

        def scores(setting):
            done = call("score", file, f"model={model}", *setting.split())
            return np.concatenate([line["token_model_logprobs"] for line in json_lines(done.out)])

        exact = scores("precision=float32")
        return {setting: np.abs(scores(setting) - exact) for setting in settings}


def write(name, content):
    """Bytes and text as they are; anything else as JSON, which is YAML too."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


class Run:
    """The results of `run`, by default without a report."""

    def __init__(self, file, *arguments, out="out", report=False, **options):
        flags = [] if report else ["--no-report"]
        self.done = call("run", file, *arguments, "--out", out, *flags, **options)
        self.folder = Path(out)
        self.samples = json_lines((self.folder / "samples.jsonl").read_text())
        self.prompts = json_lines((self.folder / "prompts.jsonl").read_text())
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.rows = self.manifest["work"]["model_rows"]
        self.bytes = outputs(out)


def tokens_of(samples):
    return [sample["tokens"] for sample in samples]


def outputs(folder):
    return [(Path(folder) / name).read_bytes() for name in ("samples.jsonl", "summary.csv")]


def without_marks(path):
    """The bytes of a samples.jsonl, as they would be if no answer had been read."""
    marks = rb',"answer":(null|"([^"\\]|\\.)*"),"correct":\w+}$'
    return re.sub(marks, b"}", Path(path).read_bytes(), flags=re.MULTILINE)


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def means(folder="out"):
    """The means of summary.csv, by cell and then by metric."""
    cells = {}
    for row in table(f"{folder}/summary.csv"):
        if row["mean"]:
            cells.setdefault(row["cell"], {})[row["metric"]] = float(row["mean"])
    return cells


def tiny_tensors(seed=0, width=24, layers=2, vocabulary=260, context=64):
    """The values are multiples of 1/64, so that every float type holds them exactly."""
    random = np.random.default_rng(seed)
    shapes = {"wte.weight": (vocabulary, width), "wpe.weight": (context, width)}
    parts = {
        "ln_1": (width,),
        "ln_2": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
    }
    parts |= {"mlp.c_fc": (width, 4 * width), "mlp.c_proj": (4 * width, width)}
    named = {f"h.{i}.{part}": shape for i in range(layers) for part, shape in parts.items()}
    for name, shape in (named | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    tensors = {name: random.integers(-40, 41, shape) / 64 for name, shape in shapes.items()}
    return tensors | {"ln_f.weight": np.full(width, 2.0)}


def write_safetensors(path, tensors, dtype="F32"):
    header, data = {}, b""
    for name, tensor in tensors.items():
        raw = tensor.astype("<f2" if dtype == "F16" else "<f4")
        raw = (raw.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else raw
        offsets = [len(data), len(data) + raw.nbytes]
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += raw.tobytes()
    text = json.dumps(header).encode()
    write(path, struct.pack("<Q", len(text)) + text + data)


def write_tiny_model(folder, tensors=None, **config):
    """Its tokens 0 to 255 are the bytes; then come "th", "the", " the" and end-of-text."""
    folder, tensors = Path(folder), tensors or tiny_tensors()
    spare = iter(range(256, 400))
    letters = [
        chr(b if 32 < b < 127 or (b > 160 and b != 173) else next(spare)) for b in range(256)
    ]
    pieces = [*letters, "th", "the", "Ġthe", "<|endoftext|>"]
    write(folder / "vocab.json", {piece: i for i, piece in enumerate(pieces)})
    write(folder / "merges.txt", "#version: 0.2\nt h\nth e\nĠ the\n")
    (vocabulary, width), context = tensors["wte.weight"].shape, len(tensors["wpe.weight"])
    sizes = {
        "n_layer": 2,
        "n_head": 2,
        "n_embd": width,
        "n_positions": context,
        "vocab_size": vocabulary,
    }
    write(folder / "config.json", {"model_type": "gpt2", "eos_token_id": 259} | sizes | config)
    write_safetensors(folder / "model.safetensors", tensors)
    return folder.resolve()


def long_experiment(model):
    """About a second of work on a tiny model, in many small sets."""
    sweep = {"strategy": ["ancestral", "stochastic_beam"], "temperature": [0.5, 1]}
    prompts = [f"prompt {i}" for i in range(60)]
    return {
        "model": str(model),
        "prompts": prompts,
        "repeats": 3,
        "max_new_tokens": 16,
        "sweep": sweep,
    }


def count_prefixes(sequences):
    """How many distinct prefixes the sequences have, not counting the empty one."""
    return len({tuple(tokens[:n]) for tokens in sequences for n in range(1, len(tokens) + 1)})


def normal_deviate(pearson, degrees):
    """Of a chi-squared statistic, after Wilson and Hilferty. 4.75 is passed with a chance of 1e-6."""
    variance = 2 / 9 / degrees
    return ((pearson / degrees) ** (1 / 3) - (1 - variance)) / variance**0.5


def misfit(counts, exact):
    """Pearson's statistic of counts against their exact probabilities, as a normal deviate."""
    assert counts.keys() <= exact.keys()
    draws = counts.total()
    bins = [(counts[y], draws * p) for y, p in exact.items() if draws * p > 10]
    rare = draws - sum(b[0] for b in bins), draws - sum(b[1] for b in bins)
    if rare[1] < 10:
        rare = tuple(map(sum, zip(rare, bins.pop(), strict=True)))
    bins.append(rare)
    pearson = sum((observed - expected) ** 2 / expected for observed, expected in bins)
    return normal_deviate(pearson, len(bins) - 1)


def newest_glibc(binary):
    """The latest version of glibc that a program or library asks for."""
    versions = re.findall(rb"GLIBC_(\d+)\.(\d+)", Path(binary).read_bytes())
    return max((int(major), int(minor)) for major, minor in versions)
