"""Times decodelab, its earlier release and its peers in interleaved rounds, and prints their ratios."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from cases import GPT2, PROGRAM, TARGETS, Cases, billion
from first_result import RELEASE
from long_runs import limits, survival, window
from timing import Peer, run, tuned

RIVALS = ["release", "CT2", "CT2 int8", "llama.cpp", "transformers", "genlm-control", "portable"]
# These compare decodelab with itself, on models of their own, and run only when they are named.
CHECKS = {check.__name__: check for check in (billion, limits, window, survival)}
# A peer that takes this many seconds in the first round is not run again.
MINUTES = 120


def time_rounds(runs, count):
    """Gives each round's seconds by name, and the names whose first time stands for every round."""
    first = {name: contender.seconds() for name, contender in runs.items()}
    once = [name for name in runs if isinstance(runs[name], Peer) and first[name] >= MINUTES]
    order = [name for name in runs if name not in once]
    rounds = [first]
    while len(rounds) < count:
        # Every other round goes backwards, so that a machine that drifts favours neither side.
        order.reverse()
        rounds.append(first | {name: runs[name].seconds() for name in order})
    return rounds, once


def compare(case, runs, ratios, options):
    if options.against:
        ratios = [pair for pair in ratios if set(pair) & set(options.against)]
    if not ratios:
        return
    runs = {name: work for name, work in runs.items() if any(name in pair for pair in ratios)}
    for name, contender in runs.items():
        contender.prepare()
        if options.tune and isinstance(contender, Peer) and contender.choices:
            runs[name] = tuned(name, contender)
    rounds, once = time_rounds(runs, options.rounds)
    medians = (f"{name} {statistics.median(r[name] for r in rounds):.2f} s" for name in runs)
    print(f"{case}: {', '.join(medians)}")
    for name in once:
        print(
            f"  {name} takes minutes, so it was timed in one round, and that time stands for all."
        )
    for top, bottom in ratios:
        ratio = f"{top} / {bottom}"
        values = sorted(r[top] / r[bottom] for r in rounds)
        spread = f"{statistics.median(values):.2f} ({values[0]:.2f} to {values[-1]:.2f})"
        target = TARGETS.get(options.model, {}).get(f"{case}: {ratio}")
        print(f"  {ratio:<32}{spread:<26}{f'target {target}' if target else ''}", flush=True)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_options(names):
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        choices=[*names, *CHECKS],
        help=f"by default, all but {', '.join(CHECKS)}",
    )
    add("--model", default=GPT2, help="an id or a folder, with a tokenizer.json")
    add("--prompt-file", type=Path, help='.txt, or .jsonl with a "prompt" field; for every case')
    add(
        "--prompts",
        type=positive,
        help="how many; by default 6 for headline, 100 for task and 2 for traces",
    )
    add("--tokens", type=positive, default=256, help="of the greedy sequence")
    add(
        "--batch",
        type=positive,
        default=4,
        help="the prompts in one of CTranslate2's batches of a sweep",
    )
    add("--rounds", type=positive, default=3)
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add(
        "--against",
        action="append",
        choices=RIVALS,
        help="time only the ratios with this one; it may be repeated",
    )
    add("--tune", action="store_true", help="first find the peers' quickest settings")
    add("--dry-run", action="store_true", help="only check the arguments")
    options = parser.parse_args()
    if Path(options.model).exists():
        options.model = str(Path(options.model).resolve())
    return options


def main():
    names = [name for name in vars(Cases) if not name.startswith("_")]
    options = parse_options(names)
    timed = [case for case in options.cases or names if case not in CHECKS]
    if options.dry_run:
        print(f"Would run on {options.model}: {', '.join(options.cases or names)}")
        return
    if timed:
        with tempfile.TemporaryDirectory() as scratch:
            cases = Cases(options, Path(scratch))
            # Downloads, and warms the disk cache.
            run([PROGRAM, "generate", "a", "max_new_tokens=1", f"model={options.model}"])
            print(f"{options.model} on {options.threads} threads.")
            print(f"CT2 is CTranslate2, and the release is decodelab at commit {RELEASE}.")
            print("Ratios of times: the median, and the lowest to highest of the rounds.")
            for case in timed:
                compare(case, *getattr(cases, case)(), options)
    for name in options.cases:
        if name in CHECKS:
            with tempfile.TemporaryDirectory() as scratch:
                CHECKS[name](options, Path(scratch))


if __name__ == "__main__":
    main()
