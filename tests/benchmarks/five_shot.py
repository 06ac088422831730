"""Five-shot tasks of lm-evaluation-harness, on decodelab's model and on the harness's `hf`.

Both are in float32, in this process, and are loaded before their clocks start. A time is that of the
harness's whole evaluation of a task. `hf` runs at each of a few batch sizes, and the best counts.
"""

import argparse
import logging
import os
import statistics
import time
from pathlib import Path

import lm_eval
import yaml
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from decodelab.harness import HarnessModel

ROOT = Path(__file__).resolve().parents[2]
BATCH_SIZES = [8, 32]
# The harness draws other examples for each question, unless a task fixes them as MMLU does.
DRAWN_EXAMPLES = {"fewshot_split": "train", "fewshot_config": {"sampler": "default"}}
CASES = {
    "multiple choice, fixed examples": ("facts_choice", {}),
    "multiple choice, drawn examples": ("facts_choice", DRAWN_EXAMPLES),
    "greedy, fixed examples": ("word_problems", {}),
    "greedy, drawn examples": ("word_problems", DRAWN_EXAMPLES),
}


def evaluate(model, task, changes, limit):
    """Returns the seconds and the scores."""
    tasks = TaskManager(include_path="configs/harness", include_defaults=False)
    config = yaml.safe_load(Path(f"configs/harness/{task}.yaml").read_text()) | changes
    start = time.perf_counter()
    done = lm_eval.simple_evaluate(
        model, tasks=[config], task_manager=tasks, limit=limit, bootstrap_iters=0, log_samples=False
    )
    seconds = time.perf_counter() - start
    return seconds, {k: v for k, v in done["results"][task].items() if "," in k}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--limit", type=int, default=64, help="the number of questions")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.chdir(ROOT)
    logging.disable(logging.WARNING)

    ours = HarnessModel(options.model, quiet=True)
    peers = [HFLM(options.model, device="cpu", dtype="float32", batch_size=n) for n in BATCH_SIZES]
    for name, (task, changes) in CASES.items():
        job = task, changes, options.limit
        evaluate(ours, task, changes, 1)  # The harness reads its data, and imports the rest.
        rounds = []
        for _ in range(options.rounds):
            own, scores = evaluate(ours, *job)
            best, their_scores = min((evaluate(peer, *job) for peer in peers), key=lambda r: r[0])
            if scores != their_scores:
                raise SystemExit(f"{name}: the scores {scores} differ from hf's {their_scores}")
            rounds.append((own, best))
        ratios = sorted(best / own for own, best in rounds)
        own, best = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name}: decodelab {own:.1f} s, hf {best:.1f} s, {statistics.median(ratios):.1f} "
            f"times as long ({ratios[0]:.1f} to {ratios[-1]:.1f}); the scores are equal",
            flush=True,
        )


if __name__ == "__main__":
    main()
