"""Prints how far each narrower precision moves the log-probabilities of text: [MODEL...]."""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import GPT2, precision_errors

MODELS = [
    GPT2,
    "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "EleutherAI/pythia-160m",
]

SETTINGS = [
    "precision=int16",
    "precision=bfloat16",
    "kv_precision=float16",
    "precision=int16 kv_precision=float16",
]

if __name__ == "__main__":
    print("The mean and the largest error against float32, in nats a token.")
    for model in sys.argv[1:] or MODELS:
        for setting, errors in precision_errors(model, SETTINGS).items():
            figures = f"{statistics.mean(errors):.4f}  {max(errors):.3f}"
            print(f"{model:<38}{setting:<38}{figures}  over {len(errors)} tokens", flush=True)
