"""Writes transformers.json and families.json in tests/data.

Run it from tests/, with `python -m peers.make_expected`.
"""

import json
import tempfile
from pathlib import Path

import families
import torch
from peers import oracle
from support import ROOT

TEXTS = [
    "why ? ok .",
    "  two  spaces \n\n\n tabs\t\t \r\n end  ",
    "It's they'LL we've 'tis don’t ''s",
    "12,345.678 1e-3 ١٢٣ ½ ²Ⅷ",
    "naïve Zürich e\u0301 ﬁ İß 日本語のテキスト 한국어 Привет مرحبا हिन्दी ไทย",
    "😀👨‍👩‍👧 🇳🇿 ❤️ \U0010ffff \ufffd\ufeff",
    "a\u00a0b \u00a0 c\u2003\u2003d\u180e\u180e e\u200b f\u0085g\u2028 \u3000h",
    "\x00\x01 \x0b\x0c\x1c\x1d \x1f\x7f a",
    "<|endoftext| <<|endoftext|>> a <|endoftext|> b",
    "=" * 70 + " " * 30 + "a" * 50,
]


def searches(prompts, tokens, width, penalties):
    cells = [
        {"strategy": "greedy"},
        *({"strategy": "beam", "beam_width": width, "length_penalty": p} for p in penalties),
    ]
    samples = []
    for cell in cells:
        for prompt in prompts:
            options = {key: cell[key] for key in ["length_penalty"] if key in cell}
            for row in oracle.search(
                prompt, cell.get("beam_width", 1), max_new_tokens=tokens, **options
            ):
                samples.append(
                    {"tokens": row, "logprobs": [round(x, 6) for x in oracle.logprobs(prompt, row)]}
                )
    records = [{"prompt_tokens": prompt} for prompt in prompts]
    return {
        "experiment": {"prompts": records, "max_new_tokens": tokens, "sweep": cells},
        "samples": samples,
    }


def leaves(prompt, tokens, probability):
    if len(tokens) == 4 or 50256 in tokens:
        yield tokens, probability
        return
    top = oracle.model()(torch.tensor([prompt + tokens])).logits[0, -1].double().topk(3)
    for token, p in zip(top.indices.tolist(), top.values.softmax(0).tolist(), strict=True):
        yield from leaves(prompt, [*tokens, token], probability * p)


def write_families():
    prompt, expected = list(families.PROMPT.encode()), {}
    with tempfile.TemporaryDirectory() as scratch:
        for case, folder in families.write_cases(Path(scratch)).items():
            [tokens] = oracle.search(prompt, name=folder, max_new_tokens=families.NEW_TOKENS)
            logprobs = [round(x, 6) for x in oracle.logprobs(prompt, tokens, folder)]
            expected[case] = {"tokens": tokens, "logprobs": logprobs}
    lines = [f"{json.dumps(case)}: {json.dumps(values)}" for case, values in expected.items()]
    (ROOT / "tests/data/families.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    write_families()
    records = map(json.loads, (ROOT / "configs/prompts/passages.jsonl").read_text().splitlines())
    long = oracle.encode(" ".join(r["prompt"] + r["reference"] for r in records))[:900]
    assert len(long) == 900
    short = [oracle.encode(text) for text in ("The capital of France is", "Thanks for reading!")]
    opening = "The best way to learn is"
    expected = {
        "tokens": [[text, " ".join(map(str, oracle.encode(text)))] for text in TEXTS],
        "searches": [searches(short, 8, 4, [0.0, 1.0]), searches([long], 2, 2, [0.0])],
        "enumerated": {"prompt": opening, "leaves": list(leaves(oracle.encode(opening), [], 1))},
    }
    (ROOT / "tests/data/transformers.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
