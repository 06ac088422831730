"""The text of each token of a sample, from the tokenizer's bytes that a results folder keeps."""

import codecs
from typing import Any

from .results import Results

Sample = dict[str, Any]  # A line of samples.jsonl.


def _spells(pieces: list[bytes], sample: Sample) -> bool:
    """Whether the bytes of a sample's tokens give its text."""
    tokens = sample["tokens"][:-1] if sample["finish"] == "eos" else sample["tokens"]
    spelled = b"".join(pieces[token] for token in tokens if token < len(pieces))
    return bool(spelled.decode(errors="replace") == sample["text"])


def read_pieces(results: Results, samples: list[Sample], problems: list[str]) -> list[bytes]:
    """Each token's bytes, for samples of one model and tokenizer.

    If the file that holds them is of no use there are none, and `problems` says why.
    """
    # The manifest does not say which of a model's tokenizers a cell used, but the texts show it.
    models = results.manifest["models"]
    named = [model for model in models if model["model"] == samples[0].get("model")]
    names = sorted({f"store/tokenizers/{m['tokenizer_hash']}.txt" for m in named or models})
    for name in names:
        try:
            lines = (results.folder / name).read_text(encoding="ascii").splitlines()
            pieces = [bytes.fromhex(line) for line in lines]
        except (OSError, ValueError):
            continue
        if pieces and all(_spells(pieces, sample) for sample in samples):
            return pieces

    missing = [name for name in names if not (results.folder / name).exists()]
    if missing:
        problem = f"{missing[0]} is missing, so tokens are shown by number"
    else:
        problem = (
            f"{' or '.join(names)} is damaged, so tokens are shown by number; delete it and run "
            "the experiment again"
        )
    if problem not in problems:
        problems.append(problem)
    return []


def token_texts(tokens: list[int], pieces: list[bytes]) -> list[str]:
    """A character that is split between tokens goes with its last byte."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [
        decoder.decode(pieces[token], final=position == len(tokens))[:40]
        if token < len(pieces)
        else f"⟨{token}⟩"
        for position, token in enumerate(tokens, start=1)
    ]
