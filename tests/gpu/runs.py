"""Runs on $DECODELAB_DEVICE, and how far they are from the tuned backend's."""

import os
from pathlib import Path

import numpy as np
from support import call, json_lines

import decodelab as dl

DEVICE = os.environ["DECODELAB_DEVICE"]
FLAGS = {"device": DEVICE, "backend": "portable", "report": False, "quiet": True}


def run(experiment, model, out="out", **settings):
    dl.run(experiment, model=str(model), out=out, **FLAGS | settings)
    return json_lines(Path(out, "samples.jsonl").read_text())


def logprobs(samples):
    return np.concatenate([sample["token_model_logprobs"] for sample in samples])


def errors_against_tuned(samples, model, out="out"):
    scored = json_lines(call("score", out, f"model={model}", "--backend=tuned").out)
    return np.abs(logprobs(samples) - logprobs(scored))
