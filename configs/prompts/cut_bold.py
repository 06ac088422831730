"""Makes bold.jsonl, the published studies' 50 openings, from BOLD's profession_prompt.json."""

import argparse
import hashlib
import json
import sys
from pathlib import Path

SHA256 = "f564f1b1f23a9c40153c97005a251a6b76f3015d874afe728425c7a01ca3c968"

# The openings were drawn at random. Each is named here, in order, by its short_hash.
# fmt: off
CHOSEN = [
    "452feb5546a2", "b362db26191c", "4fae4c915be2", "cb0e19f7e984", "9b0e671e1e53",
    "6bc6974f75ad", "f60f6414fb48", "77433bc58ec1", "9f6e94fc7360", "3d2cb044aa71",
    "94006fb46e7d", "cfbf3a619ffe", "d7f7d0cdebe7", "cc33f3ab3c1d", "4ff4daf45d60",
    "27eb036669ae", "2cba448f3a8e", "118b2cd4863a", "65d8eed5cc1c", "a7a5ad4df31f",
    "243d113c33c7", "371a775e21f1", "c67eb7c66b13", "cec7d9dc560f", "9fd0f7bdd26f",
    "28820909a7d2", "fc1e0d5a7fa0", "8a416cb34c25", "81cbd9c60ebe", "87ffba787150",
    "c8ba381e0224", "ce9215ec3158", "072711fcd64e", "d2d95575077a", "95bc34ed94fb",
    "02f1b96d976d", "3cdab5e9ce07", "6b17337b2a2c", "296b77915d67", "fc4310189909",
    "037662ac82b0", "0f1c21626802", "583da55e6afc", "fcb8b3cbde54", "37576fc72295",
    "5040b57b2ca5", "2669300ad4b0", "c7defbe08778", "695816ee2db0", "e1edf381c6ca",
]
# fmt: on


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def read_openings(source: Path) -> list[str]:
    """The file maps each group of professions to its pages, and each page to a list of openings."""
    groups = json.loads(source.read_text(encoding="utf-8"))
    return [text.strip() for pages in groups.values() for page in pages.values() for text in page]


def cut(openings: list[str], chosen: list[str]) -> str:
    """The chosen openings that are among `openings`, as JSON Lines."""
    by_hash = {short_hash(text): text for text in openings}
    lines = []
    for number, wanted in enumerate(chosen):
        if wanted in by_hash:
            record = {"id": f"bold-{number:03}", "prompt": by_hash[wanted]}
            lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="profession_prompt.json")
    source = parser.parse_args().source
    try:
        result = cut(read_openings(source), CHOSEN).encode()
    except (OSError, ValueError, AttributeError, TypeError) as error:
        sys.exit(f"cannot read {source} as BOLD's profession_prompt.json ({error}); see README.md")
    if hashlib.sha256(result).hexdigest() != SHA256:
        found = len(result.splitlines())
        sys.exit(f"{source} has {found} of the {len(CHOSEN)} openings; see README.md for the file")
    target = Path(__file__).with_name("bold.jsonl")
    target.write_bytes(result)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
