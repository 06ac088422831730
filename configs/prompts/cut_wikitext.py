"""Cuts prompts and human continuations from evenly spaced long paragraphs of raw WikiText."""

import json
import re
import sys
from pathlib import Path

PARAGRAPHS = 30
PROMPT_WORDS = 30
FEWEST_WORDS = 205  # Enough for 200 tokens after the prompt.


def detokenize(text: str) -> str:
    text = re.sub(r" @([-,.])@ ", r"\1", text.strip())
    text = re.sub(r'" (.*?) "', r'"\1"', text)
    text = re.sub(r" ([,.;:!?%)\]]|'(?:s|t|re|ve|m|ll|d)?(?= ))", r"\1", text)
    return re.sub(r"([(\[$£]) ", r"\1", text)


def main() -> None:
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").split("\n")
    paragraphs = [(n, detokenize(line).split()) for n, line in enumerate(lines, 1)]
    long = [(n, words) for n, words in paragraphs if len(words) >= FEWEST_WORDS]
    for i in range(PARAGRAPHS):
        number, words = long[i * len(long) // PARAGRAPHS]
        record = {
            "id": f"line-{number}",
            "prompt": " ".join(words[:PROMPT_WORDS]),
            "reference": " " + " ".join(words[PROMPT_WORDS:]),
        }
        print(json.dumps(record, ensure_ascii=False))


if __name__ == "__main__":
    main()
