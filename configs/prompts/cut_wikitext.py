"""Makes wikitext.jsonl, the published studies' 30 paragraphs, from WikiText-2's wiki.test.raw."""

import argparse
import hashlib
import json
import re
import sys
from pathlib import Path

SHA256 = "4145f294c24c6033a8792f68da76be38b2794f71732bbeab4082b6ae490a51c3"
PARAGRAPHS = 30
PROMPT_WORDS = 30
FEWEST_WORDS = 205  # Enough for 200 tokens after the prompt.


def detokenize(text: str) -> str:
    """Undoes WikiText's @-@ and the spaces that it puts around punctuation."""
    text = re.sub(r" @([-,.])@ ", r"\1", text.strip())
    text = re.sub(r'" (.*?) "', r'"\1"', text)
    text = re.sub(r" ([,.;:!?%)\]]|'(?:s|t|re|ve|m|ll|d)?(?= ))", r"\1", text)
    return re.sub(r"([(\[$£]) ", r"\1", text)


def cut(raw: str) -> str:
    """Evenly spaced long paragraphs, each as a prompt and its continuation, as JSON Lines."""
    paragraphs = [(n, detokenize(line).split()) for n, line in enumerate(raw.split("\n"), 1)]
    long = [(n, words) for n, words in paragraphs if len(words) >= FEWEST_WORDS]
    if len(long) < PARAGRAPHS:
        raise ValueError(f"it has only {len(long)} long paragraphs")
    lines = []
    for i in range(PARAGRAPHS):
        number, words = long[i * len(long) // PARAGRAPHS]
        record = {
            "id": f"line-{number}",
            "prompt": " ".join(words[:PROMPT_WORDS]),
            "reference": " " + " ".join(words[PROMPT_WORDS:]),
        }
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="wiki.test.raw")
    source = parser.parse_args().source
    try:
        result = cut(source.read_text(encoding="utf-8")).encode()
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {source} as WikiText-2's wiki.test.raw ({error}); see README.md")
    if hashlib.sha256(result).hexdigest() != SHA256:
        sys.exit(f"{source} gives other paragraphs than the study's; see README.md for the file")
    target = Path(__file__).with_name("wikitext.jsonl")
    target.write_bytes(result)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
