"""Writes docs/reference.md and the JSON Schema from what the program says of itself."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def ask(*arguments):
    return subprocess.check_output([os.environ["DECODELAB"], *arguments], text=True)


def markdown(rows):
    lines = [[key.capitalize() for key in rows[0]], ["---"] * len(rows[0])]
    lines += [[f"`{first}`", *rest] for first, *rest in (row.values() for row in rows)]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


def generated():
    overview = ask("--help")
    commands = re.findall(r"^  ([a-z]+) +(.*)", overview.split("Commands:")[1], re.MULTILINE)
    helps = {name: ask(name, "--help") for name, _ in commands}
    usages = [
        {"command": helps[name].split("\n")[0].removeprefix("Usage: decodelab "), "does": does}
        for name, does in commands
    ]
    flags = []
    for flag, meaning in re.findall(
        r"^  (--[\w-]+(?: [A-Z/]+(?= ))?) +(.*)", overview, re.MULTILINE
    ):
        takers = [name for name, text in helps.items() if f"  {flag} " in text]
        flags.append(
            {
                "flag": flag,
                "meaning": meaning,
                "for": "all" if len(takers) == len(helps) else ", ".join(takers),
            }
        )
    page = "# Reference\n\n`./dev docs` writes this page from `decodelab --help` and `decodelab list`.\n"
    page += "Exit status is 0, 2 for input that you can fix, 130 after SIGINT or SIGTERM, and 1 otherwise.\n"
    page += f"\n## Commands\n\n{markdown(usages)}\n## Flags\n\n{markdown(flags)}"
    for what in ("strategies", "settings", "metrics", "selectors"):
        page += f"\n## {what.capitalize()}\n\n{markdown(json.loads(ask('list', what, '--json')))}"
    return {
        ROOT / "docs/reference.md": page,
        ROOT / "configs/experiment.schema.json": ask("list", "schema"),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
