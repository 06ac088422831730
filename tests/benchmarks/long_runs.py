"""What long sequences cost: generous limits, the work for each token, a kill, and a pilot."""

import json
import shutil
import statistics
import subprocess
import sys
import time

from cases import PROGRAM, PROMPTS, read_prompts
from timing import ROOT, run

sys.path.insert(0, str(ROOT / "tests"))

from families import write_family

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STRATEGIES = [
    *("greedy", "ancestral", "stochastic_beam", "incremental", "coupled_ancestral", "arithmetic"),
    *("mirostat", "beam", "diverse_beam", "contrastive", "smc", "mcmc", "best_first", "astar"),
    "astar_distinct",
]
PENALTIES = {
    "repetition_penalty": 1.1,
    "presence_penalty": 0.1,
    "frequency_penalty": 0.001,
    "dry_multiplier": 0.8,
    "no_repeat_ngram_size": 6,
}


def command(options, scratch, experiment, *arguments, verb="run"):
    file = scratch / "experiment.json"
    file.write_text(json.dumps(experiment))
    flags = "--no-report", "--quiet", f"--threads={options.threads}"
    return [PROGRAM, verb, file, *arguments, *flags]


def interleaved(first, second, rounds):
    """Gives each round's two results. They take turns to go first."""
    pairs = []
    for number in range(rounds):
        order = -1 if number % 2 else 1
        pairs.append([run(words) for words in (first, second)[::order]][::order])
    return pairs


def limits(options, scratch):
    print(
        "limits: replies of about ten tokens, with a limit of 8,000 over one of 64; target 0.9 to 1.1"
    )
    texts = read_prompts(options.prompt_file or PROMPTS / "headline.txt")[: options.prompts or 4]
    experiment = {"model": CHAT_MODEL, "chat": False, "prompts": texts, "stop": [".", ",", "\n"]}
    for strategy in STRATEGIES:
        keys = experiment | {"strategy": strategy, "samples": 8, "beam_width": 8}
        words = command(options, scratch, keys)
        pairs = interleaved(
            [*words, "max_new_tokens=64"], [*words, "max_new_tokens=8000"], options.rounds
        )
        seconds = statistics.median(large.seconds / small.seconds for small, large in pairs)
        memory = statistics.median(large.peak_bytes / small.peak_bytes for small, large in pairs)
        print(
            f"  {strategy:<20}{pairs[0][0].seconds:5.1f} s  time {seconds:.2f}  memory {memory:.2f}",
            flush=True,
        )


def window(options, scratch):
    print("window: 20,000 tokens over 2,000, on a tiny model with a window of 8; target <= 12")
    model = write_family(
        scratch / "window", "mistral", sliding_window=8, max_position_embeddings=32_768
    )
    experiment = {"model": str(model), "prompts": ["a"], "stop_at_eos": False, "samples": 4}
    variants = {
        "ancestral": {},
        "with all penalties": PENALTIES,
        "at top_k=3": PENALTIES | {"top_k": 3},
        "stochastic_beam": PENALTIES | {"strategy": "stochastic_beam"},
        "beam": PENALTIES | {"strategy": "beam"},
        "incremental": PENALTIES | {"strategy": "incremental"},
    }
    for name, keys in variants.items():
        words = command(options, scratch, experiment | keys)
        pairs = interleaved(
            [*words, "max_new_tokens=2000"], [*words, "max_new_tokens=20000"], options.rounds
        )
        ratio = statistics.median(long.seconds / short.seconds for short, long in pairs)
        print(f"  {name:<20}{pairs[0][1].seconds:5.1f} s  {ratio:.1f}", flush=True)


def work_in(folder):
    """That of the latest invocation."""
    return json.loads((folder / "manifest.json").read_text())["work"]


def survival(options, scratch):
    """The work done by a kill is taken to be in proportion to its time."""
    texts = read_prompts(options.prompt_file or PROMPTS / "requests.txt")[: options.prompts or 16]
    experiment = {"model": CHAT_MODEL, "chat": True, "prompts": texts, "samples": 8}
    experiment |= {"max_new_tokens": 160, "sweep": {"temperature": [0.4, 0.6, 0.8, 1.0]}}
    whole, part = scratch / "whole", scratch / "part"
    seconds = run(command(options, scratch, experiment, f"--out={whole}")).seconds
    print(f"survival: a chat on {len(texts)} prompts takes {seconds:.0f} s")

    for share in (0.25, 0.5):
        words = command(options, scratch, experiment, f"--out={part}")
        with subprocess.Popen(words) as process:
            time.sleep(share * seconds)
            process.kill()
        run(words)
        kept = 1 - work_in(part)["model_rows"] / work_in(whole)["model_rows"]
        is_same = (part / "samples.jsonl").read_bytes() == (whole / "samples.jsonl").read_bytes()
        outcome = (
            f"keeps {kept / share:.0%}, and resumes to {'the same' if is_same else 'OTHER'} bytes"
        )
        print(f"  killed at {share:.0%} of its time, it {outcome}; target >= 60%", flush=True)
        shutil.rmtree(part)

    flags = f"--out={part}", f"--pilot={max(1, round(len(texts) / 10))}", "--json"
    pilot = json.loads(run(command(options, scratch, experiment, *flags, verb="plan")).output)[
        "pilot"
    ]
    ratio = 3600 * pilot["hours"] / seconds
    print(
        f"  a pilot of {pilot['prompts']} predicts {ratio:.2f} times its time; target 0.67 to 1.5"
    )
