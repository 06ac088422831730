"""Prints how far int16 and bfloat16 move the log-probabilities of text: [MODEL...]."""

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

if __name__ == "__main__":
    print("The mean and the largest error against float32, in nats a token.")
    for model in sys.argv[1:] or MODELS:
        for precision, errors in precision_errors(model, ["int16", "bfloat16"]).items():
            figures = f"{statistics.mean(errors):.4f}  {max(errors):.3f}"
            print(f"{model:<38}{precision:<10}{figures}  over {len(errors)} tokens", flush=True)
